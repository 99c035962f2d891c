"""Decides whose fault it is when a trial goes wrong.

Tests take success for granted, so most of what follows a refusal is theirs. What happens inside the call that met the
refusal is the project's. After that call, only what the test cannot have caused is.
"""

import re
import signal
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum

from sanrig.checkers.logs.sanitizer_reports import parse
from sanrig.core.frozen import frozen
from sanrig.core.kinds import FindingKind, SetAsideKind, StackKind
from sanrig.core.model import Frame, Stack
from sanrig.findings.reports import EvidenceLevel, Report
from sanrig.findings.sources import Sources
from sanrig.trials.allocations.trial_log import CallEnd, Trial
from sanrig.trials.calls import Call, CallFinder, address, without_own_frames
from sanrig.trials.protocol import frames_at

_LEAK_START = re.compile(r"(?m)^(?=(?:Direct|Indirect) leak of )")
_LEAKED_BLOCK = re.compile(r"(?m)^0x([0-9a-f]+) \(\d+ bytes\)")
# As in `list->items = realloc(list->items, size)`.
_OVERWRITES_MEMBER = re.compile(r"(\*?[\w.>\[\]-]+)=(?:\([\w*]+\))?\w*realloc\w*\((?:\w+,)?\1,", re.IGNORECASE)


class TrialOutcome(Enum):
    """How a trial ended. The values of those that are set aside are their kinds in the report."""

    FINDING = "finding"
    HANDLED = "handled"
    TEST_FAILED = SetAsideKind.REFUSAL_FAILED_TEST
    TEST_TRIPPED = SetAsideKind.REFUSAL_TRIPPED_TEST
    GAVE_UP = SetAsideKind.REFUSAL_ABORT
    OUTSIDE = SetAsideKind.REFUSAL_OUTSIDE_PROJECT
    UNFINISHED = "unfinished"


@frozen
class Verdict:
    outcome: TrialOutcome
    reports: tuple[tuple[Report, str], ...] = ()  # each with the function that let the failure do harm
    what: str = ""  # the report that is set aside, such as "SEGV at test.c:12"


@frozen
class Judge:
    trial: Trial
    refusal: Call
    finder: CallFinder
    sources: Sources
    modules: Mapping[int, str]
    is_pytest: bool

    def verdict(self) -> Verdict:
        errors = [self._error(report, has_returned=False) for report in _errors(self.trial.in_call)]
        later = [self._error(report, has_returned=True) for report in _errors(self.trial.after_call)]
        verdicts = [*errors, *self._leaks(), *later]
        if found := [pair for verdict in verdicts for pair in verdict.reports]:
            return Verdict(TrialOutcome.FINDING, tuple(found))
        return verdicts[0] if verdicts else Verdict(self._quiet_end())

    def _quiet_end(self) -> TrialOutcome:
        trial = self.trial
        was_killed = trial.signal == signal.SIGKILL  # by its time limit
        if trial.has_checked_leaks:
            has_failed = trial.has_passed is False or (trial.signal and not was_killed)
            return TrialOutcome.TEST_FAILED if has_failed else TrialOutcome.HANDLED
        if trial.call_end or not trial.is_watching or trial.signal not in (0, signal.SIGABRT):
            return TrialOutcome.UNFINISHED
        return TrialOutcome.TEST_FAILED if self.refusal.is_inlined else TrialOutcome.GAVE_UP

    def _error(self, report: Report, has_returned: bool) -> Verdict:
        if report.kind is FindingKind.ABRT:
            return Verdict(TrialOutcome.TEST_FAILED if has_returned else TrialOutcome.GAVE_UP)
        frames = report.stacks[0].frames if report.stacks else ()
        call, freed = self.finder.call(frames), self._freed_in_refused_call(report)
        if call is None and self.is_pytest and freed and not self.refusal.is_in_same_library_call(freed):
            return self._finding(report, freed)  # the interpreter used what the extension released
        if call is None:
            is_tests = self.finder.innermost_own(frames) is not None
            return self._aside(TrialOutcome.TEST_TRIPPED if is_tests else TrialOutcome.OUTSIDE, report)
        if self.refusal.is_in_same_library_call(call) and not has_returned:
            return self._aside(TrialOutcome.OUTSIDE, report)
        may_be_in_call = not has_returned or self.refusal.is_inlined
        is_in_call = may_be_in_call and (self.refusal.is_same(call) or not call.test)
        was_told_nothing = self.trial.call_end is CallEnd.RETURNED_BLOCK and not self.refusal.is_inlined
        # Python code cannot hand an extension a bad pointer.
        if is_in_call or was_told_nothing or self.is_pytest or (freed and report.kind is FindingKind.DOUBLE_FREE):
            return self._finding(report, freed or call)
        return self._aside(TrialOutcome.TEST_TRIPPED, report)

    def _freed_in_refused_call(self, report: Report) -> Call | None:
        calls = (self.finder.call(stack.frames) for stack in report.stacks if stack.kind is StackKind.FREED)
        return next((call for call in calls if call and self.refusal.is_same(call)), None)

    def _leaks(self) -> list[Verdict]:
        reports = self._python_leaks() if self.is_pytest else _reports(self.trial.leaks)
        leaks = [report for report in reports if report.leak]
        direct = [report for report in leaks if report.evidence is not EvidenceLevel.INDIRECT]
        if direct:
            return [self._leak(report) for report in direct]
        # The blocks point to each other. If the test has lost one of them, it has lost them all.
        verdicts = [self._leak(replace(report, evidence=EvidenceLevel.CERTAIN)) for report in leaks]
        return [verdict for verdict in verdicts if not verdict.reports][:1] or verdicts[-1:]

    def _leak(self, report: Report) -> Verdict:
        call = self.finder.call(report.stacks[0].frames)
        if call and self.refusal.is_in_same_library_call(call):
            return self._aside(TrialOutcome.OUTSIDE, report)
        if call and self._realloc_overwrote_member():  # the fault is there, wherever the block came from
            lost_at = _up_to(Stack("lost at", frames_at(self.trial.places, self.modules)), self.refusal.project[0])
            return self._finding(replace(report, stacks=(lost_at, *report.stacks)), self.refusal)
        if call and self.refusal.is_same(call):
            stack = _up_to(report.stacks[0], call.parting(self.refusal))
            return self._finding(replace(report, stacks=(stack,)), call)
        return self._aside(TrialOutcome.TEST_TRIPPED, report)

    def _realloc_overwrote_member(self) -> bool:
        """Return whether the refused call is like `s->items = realloc(s->items, n)`.

        A block from an earlier call may be the test's to keep, unless its only pointer was in a structure.
        """
        if "realloc" not in self.trial.function.lower():
            return False
        for frame in self.refusal.project[:2]:
            text = "".join("".join(self.sources.lines(frame.file)[max(frame.line - 2, 0) : frame.line + 1]).split())
            if any(not match[1].isidentifier() for match in _OVERWRITES_MEMBER.finditer(text)):
                return True
        return False

    def _python_leaks(self) -> list[Report]:
        """Return the leaks of blocks that the extension allocated in this test, with the stacks that were logged."""
        found = []
        for section in _LEAK_START.split(self.trial.leaks):
            addresses = (int(number, 16) for number in _LEAKED_BLOCK.findall(section))
            places = next(filter(None, map(self.trial.blocks.get, addresses)), None)
            if places:
                stack = Stack.of(StackKind.ALLOCATED, frames_at(places, self.modules))
                found += [replace(report, stacks=(stack,)) for report in parse(section)]
        return found

    def _finding(self, report: Report, call: Call) -> Verdict:
        return Verdict(TrialOutcome.FINDING, ((report, call.parting(self.refusal).function),))

    def _aside(self, outcome: TrialOutcome, report: Report) -> Verdict:
        frames: Sequence[Frame] = report.stacks[0].frames if report.stacks else ()
        frame = self.finder.innermost_own(frames)
        if not frame:
            return Verdict(outcome, what=report.kind)
        return Verdict(outcome, what=f"{report.kind} at {frame.file}:{frame.line}")


def _up_to(stack: Stack, last: Frame) -> Stack:
    """Cut a stack after `last`, the function that lost a block. Its callers have nothing to do with the bug."""
    return stack.with_frames(stack.frames[: [address(frame) for frame in stack.frames].index(address(last)) + 1])


def _reports(text: str) -> list[Report]:
    return [
        replace(report, stacks=tuple(stack.with_frames(without_own_frames(stack.frames)) for stack in report.stacks))
        for report in parse(text)
    ]


def _errors(text: str) -> list[Report]:
    return [report for report in _reports(text) if not report.leak and report.evidence is not EvidenceLevel.SUMMARY]
