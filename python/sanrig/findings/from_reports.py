"""Turns one process's reports into findings: located, identified, and each once."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import PurePath
from typing import TypeVar

from sanrig.core.frozen import frozen
from sanrig.core.kinds import FindingKind, SetAsideKind, StackKind
from sanrig.core.model import Finding, Frame, Leak, Location, Problem, SetAside, Stack
from sanrig.findings import stack_scan
from sanrig.findings.blame import Blamer
from sanrig.findings.fingerprint import code_digests, fingerprint
from sanrig.findings.fingerprint_v1 import v1_id
from sanrig.findings.library_set_up import is_cythons_own, is_set_up, set_up_entry
from sanrig.findings.pool_frames import slot_taker, without_pool_frames
from sanrig.findings.reports import UNKNOWN_MODULE, EvidenceLevel, Report
from sanrig.findings.sources import Sources, is_runtime
from sanrig.findings.suppressions import Rule
from sanrig.findings.symbols.symbolizer import Symbolizer, find_symbolizer

T = TypeVar("T")
FRAME_LIMIT = 256  # as many as the sanitizers print
KEPT_FRAMES = 64  # of each stack, or as many as lead to the outermost of the project's
_STANDARD_LIBRARY = re.compile(r"lib(c|stdc\+\+|c\+\+)[.-]")
_ONE_TIME = "A block that a library allocated was lost only once, which is how one-time set-up looks."
_OUTSIDE = "A {} report has no frame of the code that was built, so it belongs to another program or library."
_CYTHONS_OWN = "An object of Cython's own runtime does not release its type. That loses no memory."
_RUN_LONGER = "It may be a cache that is still filling. Let it run for longer, or give it more rounds."
_ADVICE = {
    FindingKind.ODR_VIOLATION: "One static library may be linked into two shared ones. Link it once, or set "
    "ASAN_OPTIONS=detect_odr_violation=1 to report only globals whose sizes differ.",
    FindingKind.CONTAINER_OVERFLOW: "This is false if code built without ASan changed the container. "
    "Build that code with sanrig too, or set ASAN_OPTIONS=detect_container_overflow=0.",
    FindingKind.LIBRARY_ASSERTION: "The C++ library checks its preconditions in sanitizer builds. "
    "To turn that off, add -U_GLIBCXX_ASSERTIONS to the profile's compile-flags.",
    FindingKind("stack-buffer-underflow"): "If this function scans the stack on purpose, as a garbage collector does, "
    "give it __attribute__((no_sanitize_address)).",
    FindingKind.STACK_OVERFLOW: "Frames are larger under ASan. If this recursion has an end, raise 'ulimit -s'.",
}


@frozen
class Analysis:
    """What became of each report."""

    findings: tuple[Finding, ...] = ()  # each names a test only where its report did
    suspected: tuple[Finding, ...] = ()  # leaks of the project's code that have yet to be confirmed
    set_aside: tuple[SetAside, ...] = ()
    unchecked: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()


class FindingBuilder:
    def __init__(self, symbolizer: Symbolizer, sources: Sources, rules: Sequence[Rule] = ()) -> None:
        self.sources = sources
        self.repeat_hint = ""  # how to settle a leak that was seen in only one run
        self._symbolizer, self._rules = symbolizer, rules
        self._blamer = Blamer(sources)
        self._placed: dict[Frame, Frame] = {}

    def analyze(self, reports: Sequence[Report]) -> Analysis:
        if not reports:
            return Analysis()
        stacks = {stack for report in reports for stack in report.stacks}
        frames = {frame for stack in stacks for frame in stack.frames[:FRAME_LIMIT]}
        symbols, failure = self._symbolizer.try_symbolize(frames)
        problems = [Problem(failure, "Check that it runs, or take it off PATH.")] if failure else []
        counted, suspected, undecided, set_aside, unchecked = [], [], [], [], []
        for report in map(_once_for_all_tests(partial(self._resolve, symbols=symbols), _with_test), reports):
            tests = (report.test,) if report.test else ()
            rule = next((rule for rule in self._rules if rule.matches(report.kind, report.stacks)), None)
            if rule:
                unchecked.append(f"Reports that match {rule.type}:{rule.pattern} in {rule.source} were suppressed.")
                set_aside.append(SetAside(SetAsideKind.SUPPRESSED, unchecked[-1], tests))
            elif report.evidence is EvidenceLevel.UNDECIDED:
                undecided.append(report)
            elif report.evidence is EvidenceLevel.SUSPECT:
                suspected += [report] if self._was_allocated_by_project(report) else []
            elif report.evidence is EvidenceLevel.SEEN_ONCE and not self._was_allocated_by_project(report):
                set_aside.append(SetAside(SetAsideKind.ONE_TIME_ALLOCATION, _ONE_TIME, tests))
            elif report.evidence is EvidenceLevel.UNSCREENED and not self._involves_build(report):
                set_aside.append(SetAside(SetAsideKind.OUTSIDE_PROJECT, _OUTSIDE.format(report.kind), tests))
            elif report.kind is FindingKind.REFERENCE_LEAK and is_cythons_own(report.stacks):
                set_aside.append(SetAside(SetAsideKind.OUTSIDE_PROJECT, _CYTHONS_OWN, tests))
            elif scanner := stack_scan.scanner_in(report, self.sources):
                set_aside.append(SetAside(SetAsideKind.STACK_SCAN, stack_scan.REASON, tests))
                problems.append(stack_scan.scan_problem(scanner))
            elif self._is_library_set_up(report):
                set_aside.append(set_up_entry(report.stacks[0].frames))
            else:
                counted.append(report)
        if not find_symbolizer():
            unchecked.append("Stacks have no functions or lines: install llvm (llvm-symbolizer) or binutils.")
        findings = self._findings(counted)
        found = {finding.id for finding in findings}
        problems += [self._undecided_problem(each) for each in self._findings(undecided) if each.id not in found]
        return Analysis(
            findings,
            self._findings(suspected),
            tuple(set_aside),
            tuple(unchecked),
            tuple(problems),
        )

    def symbolized(self, frames: Sequence[Frame]) -> list[Frame]:
        """Symbolize a stack that belongs to no report."""
        symbols, _ = self._symbolizer.try_symbolize(set(frames))
        return [self._place(inlined) for frame in frames for inlined in symbols[frame]]

    def _undecided_problem(self, suspect: Finding) -> Problem:
        place, where = suspect.location, ""
        if place:
            where = f" at {place.file}:{place.line}".removesuffix(":0") + f" in {place.function}".removesuffix(" in ")
        hint = _RUN_LONGER if suspect.kind.is_growth else self.repeat_hint
        return Problem(f"Possible {suspect.kind}{where}: {suspect.summary}.", hint)

    def _findings(self, reports: list[Report]) -> tuple[Finding, ...]:
        findings = []
        indirect = (report for report in reports if report.evidence is EvidenceLevel.INDIRECT)
        held = set(filter(None, map(self._blamer.held_by_leak, indirect)))
        finding_of = _once_for_all_tests(self._finding, _with_tests)
        for report in _fold_indirect(reports):
            finding = finding_of(report)
            if report.leak and report.test is None:
                finding = replace(finding, calls=tuple(sorted(held.union(finding.calls or ()))))
            findings.append(finding)
        return added_up(findings)

    def is_unclear(self, finding: Finding) -> bool:
        """Return whether another run could show more: a module was unloaded, or the fast unwinder skipped frames."""
        frames = [frame for stack in finding.stacks for frame in stack.frames]
        before = frames[: next((i for i, frame in enumerate(frames) if frame.in_project), len(frames))]
        if finding.kind.is_growth or (finding.leak and any(s.kind is StackKind.PYTHON for s in finding.stacks)):
            return False  # the tracer and the check inside Python take whole stacks
        if finding.leak:
            strangers = [f for f in before if not is_runtime(f) and not self.sources.is_built(f.module)]
            return finding.location is None or bool(strangers)
        return any(frame.module == UNKNOWN_MODULE for stack in finding.stacks for frame in stack.frames[:2])

    def _resolve(self, report: Report, symbols: dict[Frame, tuple[Frame, ...]]) -> Report:
        def resolve(stack: Stack) -> Stack:
            frames = [self._place(inlined) for frame in stack.frames[:FRAME_LIMIT] for inlined in symbols[frame]]
            frames = without_pool_frames(frames)
            if stack.kind.is_function_entry:  # a call that is inlined there has nothing to do with it
                frames = frames[-1:]
            return stack.with_frames(_from_interceptor(frames) if report.leak else tuple(frames))

        return replace(report, stacks=tuple(map(resolve, report.stacks)))

    def _place(self, frame: Frame) -> Frame:
        if frame not in self._placed:
            self._placed[frame] = self.sources.place(frame)
        return self._placed[frame]

    def _was_allocated_by_project(self, report: Report) -> bool:
        """Return whether the project's own code allocated the block. Without symbols, the module decides."""
        caller = next((frame for frame in report.stacks[0].frames if not _is_standard(frame)), Frame())
        return caller.in_project or (not caller.file and self.sources.is_built(caller.module))

    def _is_library_set_up(self, report: Report) -> bool:
        """Return whether a leak is a library's one-time set-up.

        Python's leak check finds that out by repeating tests.
        """
        is_native_leak = report.leak is not None and report.test is None and bool(report.stacks)
        return is_native_leak and is_set_up(report.stacks[0].frames, self.sources)

    def _involves_build(self, report: Report) -> bool:
        frames = (frame for stack in report.stacks for frame in stack.frames)
        return any(frame.in_project or self.sources.is_built(frame.module) for frame in frames)

    def _finding(self, report: Report) -> Finding:
        blame = self._blamer.blame(report)
        frame = blame.place
        name = fingerprint(report, blame, self.sources)
        sites = tuple[str, ...]()
        if cause := blame.cause:
            frame, sites = cause.place, (name,)
            name = fingerprint(report, replace(blame, anchors=cause.anchors), self.sources)
        if report.leak:
            frame = slot_taker(report.stacks) or frame
        location = Location(self.sources.source_of(frame.file), frame.line, frame.function) if frame else None
        # UBSan's own note of the place is only needed when it printed no stack.
        stacks = tuple(s for s in report.stacks if s.kind is not StackKind.REPORTED) or report.stacks
        return Finding(
            id=name,
            kind=report.kind,
            summary=report.summary,
            location=location,
            stacks=tuple(map(_shortened, stacks)),
            excerpt=self.sources.excerpt(location) if location else None,
            leak=report.leak,
            tests=() if report.test is None else (report.test,),
            note=report.note or (cause and cause.note) or _ADVICE.get(report.kind, ""),
            invocation=report.invocation,
            calls=blame.calls,
            v1_ids=(v1_id(report.kind, report.stacks, report.leak, self.sources),),
            sites=sites,
            digests=code_digests(blame.involved, self.sources),
        )


def _once_for_all_tests(work: Callable[[Report], T], rename: Callable[[T, str], T]) -> Callable[[Report], T]:
    """Do the work once for reports that differ only in their test. Hundreds of tests may share one leak."""
    cached = cache(work)
    return lambda report: rename(cached(replace(report, test="any")), report.test) if report.test else work(report)


def _with_test(report: Report, test: str) -> Report:
    return replace(report, test=test)


def _with_tests(finding: Finding, test: str) -> Finding:
    return replace(finding, tests=(test,))


def _from_interceptor(frames: list[Frame]) -> tuple[Frame, ...]:
    """Drop the runtime's own frames, with which a stack starts if it was taken in an allocation hook."""
    inside = next((number for number, frame in enumerate(frames) if not is_runtime(frame)), 1)
    return tuple(frames[max(inside - 1, 0) :])


def _shortened(stack: Stack) -> Stack:
    own = [number for number, frame in enumerate(stack.frames, 1) if frame.in_project]
    return stack.with_frames(stack.frames[: max([KEPT_FRAMES, *own])])


def _is_standard(frame: Frame) -> bool:
    return is_runtime(frame) or bool(_STANDARD_LIBRARY.match(PurePath(frame.module).name)) or "/c++/" in frame.file


def _fold_indirect(reports: list[Report]) -> list[Report]:
    """Merge indirect leaks into the direct leak that points to them. With no direct leak, they form a cycle."""
    indirect = [report for report in reports if report.evidence is EvidenceLevel.INDIRECT]
    others = [report for report in reports if report.evidence is not EvidenceLevel.INDIRECT]
    direct = [report for report in others if report.leak and report.test is None]
    if not indirect:
        return others
    if len(direct) > 1:
        blocks = sum(report.leak.blocks for report in indirect if report.leak)
        return [replace(r, leak=replace(r.leak, unassigned=blocks)) if r.leak and r.test is None else r for r in others]
    owner = direct[0] if direct else min(indirect, key=_source_order)
    parts = [report.leak for report in (*direct, *indirect) if report.leak]
    whole = replace(owner, leak=Leak(sum(part.bytes for part in parts), sum(part.blocks for part in parts)))
    return [*(report for report in others if report is not owner), whole]


def _source_order(report: Report) -> tuple[bool, str, int]:
    frame = next((frame for frame in report.stacks[0].frames if frame.in_project), Frame())
    return not frame.in_project, frame.file, frame.line


def added_up(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Return one finding for each bug and test, with the sum of its leaks."""
    merged: dict[tuple[str, tuple[str, ...]], Finding] = {}
    for finding in findings:
        earlier = merged.get((finding.id, finding.tests))
        merged[finding.id, finding.tests] = _add(earlier, finding) if earlier else finding
    return tuple(map(_with_leak_summary, merged.values()))


def _with_leak_summary(finding: Finding) -> Finding:
    if not finding.leak:
        return finding
    return replace(finding, summary=f"{describe_leak(finding.kind, finding.leak)} {finding.leak.period}")


def _add(finding: Finding, other: Finding) -> Finding:
    """Merge two reports of one bug, from one process."""
    leak, more = finding.leak, other.leak
    if leak and more:
        leak = replace(leak, bytes=leak.bytes + more.bytes, blocks=leak.blocks + more.blocks)
    return replace(
        finding,
        leak=leak,
        calls=tuple(sorted({*(finding.calls or ()), *(other.calls or ())})),
        sites=tuple(sorted({*finding.sites, *other.sites})),
        v1_ids=tuple(dict.fromkeys(finding.v1_ids + other.v1_ids)),
    )


def describe_leak(kind: FindingKind, leak: Leak) -> str:
    amount = f"{leak.bytes:,} byte{'s' * (leak.bytes != 1)}"
    if leak.blocks:  # none if one block gets larger
        amount += f" in {leak.blocks:,} block{'s' * (leak.blocks != 1)}"
    what = f" (Python type {leak.python_type})" if leak.python_type else ""
    fate = "more kept" if kind is FindingKind.GROWTH else "lost"
    return f"{amount}{what} {fate}"
