"""What one test process did, and what that says about its tests."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from sanrig.checkers.logs.crash_log import without_runner_frames
from sanrig.checkers.logs.runtime_errors import RuntimeFault
from sanrig.core.exits import Exit, Stop
from sanrig.core.frozen import frozen
from sanrig.core.model import Finding, Problem, SetAside, Status
from sanrig.engine.job import Job
from sanrig.frameworks.ctest import judge
from sanrig.frameworks.suite import ReportedCase, Suite, Test
from sanrig.remedies.table import Remedy


class Outcome(NamedTuple):
    status: Status
    seconds: float = 0.0
    note: str = ""
    output: str = ""
    from_exit: bool = False  # known only from an exit code, which a sanitizer may have set


class StateRecord(NamedTuple):
    unchanged: int  # how many cases in a row left the process as they found it
    change: str = ""  # what the next one changed
    has_stopped: bool = False  # for that reason, without the checks at exit


@frozen
class Evidence:
    """What the process's logs hold."""

    findings: tuple[Finding, ...] = ()  # from any of the tests
    placed: tuple[Finding, ...] = ()  # the process named their tests itself
    suspected: tuple[Finding, ...] = ()  # the same, for leaks that have yet to be confirmed
    faults: frozenset[RuntimeFault] = frozenset()
    set_aside: tuple[SetAside, ...] = ()
    unchecked: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    unclear: frozenset[str] = frozenset()  # the ids of findings whose stacks another run could improve
    set_exit_code: bool = False  # a sanitizer did, so it says nothing about the tests
    ended_process: bool = False
    is_death_test: bool = False  # every report came from the child of one


@dataclass(frozen=True, eq=False)
class Attempt:
    job: Job
    exit: Exit
    seconds: float = 0.0
    outcomes: dict[Test, Outcome] = field(default_factory=dict)  # as the framework reported them
    interrupted: Test | None = None  # it started and never finished
    framework_was_silent: bool = False  # no framework reported a case, so only the exit code and the text count
    output: str = ""  # all of it if a pattern needs that, else its end
    evidence: Evidence = Evidence()
    state: StateRecord | None = None  # None unless the process was watched
    suspects: tuple[Test, ...] = ()  # may have leaked
    to_repeat: tuple[Test, ...] = ()  # may keep more with each run
    drifts: Mapping[str, str] = field(default_factory=dict)  # by name; equal for one function's tests that drift alike
    crash_stack: str = ""  # where a signal that no sanitizer reports ended it, or its threads were at its timeout
    start_error: str = ""
    was_forked: bool = False
    folder: Path = Path()
    cases: tuple[ReportedCase, ...] = ()  # that a program with no framework named in its output
    neighbours: tuple[Job, ...] = ()  # some of those that ran at the same time
    parts: tuple["Attempt", ...] = ()  # of a runner: one for each test that it started, and last its own
    has_skipped_programs: bool = False  # the runner started some that were not selected
    verdict: Outcome | None = None  # its runner's, or what is known in place of an exit code
    is_tolerated: bool = False  # the recipe or script that started it passed, however it ended
    remedies: tuple[Remedy, ...] = ()  # those that its symptoms suggest

    @property
    def suite(self) -> Suite:
        return self.job.suite

    @property
    def tests(self) -> tuple[Test, ...]:
        return self.job.tests

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.evidence.findings

    @property
    def ran_out_of_memory(self) -> bool:
        return self.exit.stop is Stop.MEMORY or RuntimeFault.OUT_OF_MEMORY in self.evidence.faults

    @property
    def lacked_runtime(self) -> bool:
        return RuntimeFault.NOT_PRELOADED in self.evidence.faults and not self.job.options.preload_runtime

    @property
    def was_stopped(self) -> bool:
        """Whether sanrig stopped the process, through no fault of its own."""
        return self.exit.stop is Stop.CANCELLED or bool(self.state and self.state.has_stopped)

    @property
    def was_watched(self) -> bool:
        """Whether the process's state was compared after each case that finished."""
        compared = self.state.unchanged + bool(self.state.change) if self.state else 0
        return not self.framework_was_silent and compared == len(self.outcomes)

    @property
    def is_cut_short(self) -> bool:
        """Whether the process ended early, so that the tests that finished never got their checks at exit."""
        return self.was_stopped or self.interrupted is not None

    @property
    def culprit(self) -> Test | None:
        """The test that the process's exit is blamed on: the one that it ended in, or the first if none ran."""
        if self.was_stopped:
            return None
        if self.interrupted or self.outcomes or not self.tests:
            return self.interrupted
        return None if self.framework_was_silent and len(self.tests) > 1 else self.tests[0]

    @property
    def has_bad_exit(self) -> bool:
        """Whether the process went wrong outside its tests, and neither a failure nor a finding explains it."""
        if self.culprit or self.was_stopped or self._has_sanitizers_exit:
            return False
        if self.exit.is_abnormal:
            return True
        if self.exit.code in (0, self.suite.rules.skip_code) or self._is_skipped_by_pattern:
            return False
        return not any(outcome.status.is_failure for outcome in self.outcomes.values())

    @cached_property
    def verdicts(self) -> dict[Test, Outcome]:
        """The outcome of each test that was reached, in their order."""
        if self.culprit:
            return {**self.outcomes, self.culprit: self.by_exit()}
        if self.framework_was_silent and not (self.was_stopped or self.has_bad_exit or self.findings):
            shared = self.by_exit()
            return dict.fromkeys(self.tests, shared._replace(seconds=self.seconds / max(1, len(self.tests))))
        return self.outcomes

    def outcome_of(self, test: Test) -> Outcome:
        return self.alone() if len(self.tests) == 1 else self.verdicts[test]

    def alone(self) -> Outcome:
        """Return the outcome of a process with one test, whose exit counts as that test's own."""
        reported = self.verdicts.get(self.tests[0])
        if reported is None or (self.has_bad_exit and not reported.status.is_failure):
            return self.by_exit()
        is_skipped = self.exit.code == self.suite.rules.skip_code or self._is_skipped_by_pattern
        if is_skipped and reported.status is Status.PASSED:
            return reported._replace(status=Status.SKIPPED)
        return reported

    def by_exit(self) -> Outcome:
        status, note = self._ending()
        from_exit = status is not Status.TIMEOUT and self.exit.code != 0 and self._has_sanitizers_exit
        output = self.output
        if self.crash_stack:
            output = f"{without_runner_frames(output).rstrip()}\n{self.crash_stack}"
        return Outcome(status, self.seconds, note, output, from_exit)

    @property
    def _has_sanitizers_exit(self) -> bool:
        return self.evidence.ended_process or (self.evidence.set_exit_code and not self.exit.is_abnormal)

    @property
    def _is_skipped_by_pattern(self) -> bool:
        rules = self.suite.rules
        is_alone = len(self.tests) == 1 and not self.exit.is_abnormal
        return is_alone and bool(rules.skip_patterns) and judge(rules, 0, self.output)[0] is Status.SKIPPED

    def _ending(self) -> tuple[Status, str]:
        suite, ending = self.suite, self.exit
        subject = "its process " if self.outcomes and not self.interrupted else ""
        if self.start_error:
            return Status.NOT_RUN, self.start_error
        if ending.stop is Stop.TIMEOUT:
            return Status.TIMEOUT, f"{subject}{ending}"
        if RuntimeFault.OUT_OF_MEMORY in self.evidence.faults and ending.code:
            return Status.CRASHED, f"{subject}ran out of memory"
        if self.verdict and not ending.stop:
            return self.verdict.status, self.verdict.note
        if suite.judge and self.framework_was_silent and not ending.stop:
            return suite.judge(ending.code, self.output)
        if ending.is_abnormal:
            return self._abnormal_ending(subject)
        if self.framework_was_silent or ending.code == suite.rules.skip_code:
            return judge(suite.rules, ending.code, self.output)
        if self.interrupted:
            return Status.CRASHED, f"its process {ending} before the test had finished"
        if ending.code:
            return Status.FAILED, f"its process {ending} outside the test"
        if suite.together:
            return Status.NOT_RUN, "its program did not run it when asked to"
        return Status.SKIPPED, "its program has no such case"

    def _abnormal_ending(self, subject: str) -> tuple[Status, str]:
        if self.suite.rules.signal_is_failure and not self.exit.stop:
            status, note = judge(self.suite.rules, 1, self.output)
            if not status.is_failure:
                return status, note
        return Status.CRASHED, f"{subject}{self.exit}"
