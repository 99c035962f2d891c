"""Keeps each test's result so far, and queues the events for it. Only a worse result replaces an earlier one."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sanrig.core.events import Event, Unchecked
from sanrig.core.kinds import FindingKind
from sanrig.core.model import Finding, Loss, SetAside, Status, TestResult
from sanrig.engine.attempt import Evidence, Outcome
from sanrig.findings.fingerprint import for_test
from sanrig.frameworks.suite import Suite, Test

OUTPUT_LIMIT = 16_000
MOST_NAMED = 50  # tests in a reproduce command; for more, it runs them all
OUTSIDE_TESTS = "It happens outside any test, as the program starts or ends, or as a module is imported."

Reproduce = Callable[[Sequence[str], Sequence[str]], str]  # the command for these tests together, with these options


class Doubt(NamedTuple):
    """A finding that a remedy has cured. It counts after all, unless its tests pass in a plain build."""

    finding: Finding
    tests: tuple[Test, ...]


class Results:
    def __init__(self, profile: str, reproduce: Reproduce, is_known: Callable[[Finding], bool]) -> None:
        """`reproduce` and `is_known` must be pure. `is_known` tells whether a finding is in the baseline."""
        self.by_id: dict[str, TestResult] = {}
        self.events: list[Event] = []  # not yet published
        self.fails_run = False  # a test has failed, or a finding is new
        self.is_known = is_known
        self.doubts: list[Doubt] = []
        # What stands in the report for a finding's id, or for the bad exit of the process with this log folder.
        self.successors: dict[str | Path, set[str | SetAside]] = defaultdict(set)
        self._profile, self._reproduce = profile, reproduce
        self._broken: set[str] = set()  # tests that did not get to do their work

    def take_events(self) -> list[Event]:
        events, self.events = self.events, []
        return events

    def record(self, test: Test, outcome: Outcome, flaky: bool = False) -> None:
        status = outcome.status
        output = outcome.output[-OUTPUT_LIMIT:] if status.is_bad else ""
        result = TestResult(test.id, self._profile, status, outcome.seconds, outcome.note, output, flaky)
        earlier = self.by_id.get(test.id)
        if earlier:
            result = _worse(earlier, result, outcome.from_exit)
        if result != earlier:
            self.by_id[test.id] = result
            self.events.append(result)
        if status.is_failure and not (outcome.from_exit and result.status is Status.FINDING):
            self._broken.add(test.id)
            self.fails_run = True

    def blame(
        self,
        finding: Finding,
        tests: Sequence[Test],
        outcome: Outcome | None = None,
        note: str = "",
        to_reproduce: Sequence[Test] | None = None,
    ) -> None:
        """Publish a finding that needs all these tests, and record it as their result."""
        if tests:
            function = tests[-1].id.partition("[")[0].rpartition("::")[2]
            successors = self.successors[finding.id]
            finding = replace(for_test(finding, function), tests=tuple(test.id for test in tests))
            successors.add(finding.id)
            # A process's leaks may be blamed on one of the cases that it names, and are counted for the whole.
            counted = to_reproduce if to_reproduce and len(to_reproduce) == 1 else tests
            finding = _with_loss(finding, counted[-1].id)
        self.announce(finding, tests if to_reproduce is None else to_reproduce, note)
        for test in tests:
            earlier = outcome or self.by_id.get(test.id) or Outcome(Status.FINDING)
            self.record(test, Outcome(Status.FINDING, earlier.seconds, note, earlier.output))
            if outcome and outcome.from_exit and not finding.leak:
                self._broken.add(test.id)

    def announce(self, finding: Finding, to_reproduce: Sequence[Test], note: str = "") -> None:
        names = [test.id for test in to_reproduce] if len(to_reproduce) <= MOST_NAMED else []
        command = self._reproduce(names, _trial_options(finding))
        notes = " ".join(filter(None, (note, finding.note)))
        self.events.append(replace(finding, profiles=(self._profile,), reproduce=command, note=notes))
        self.successors[finding.id].add(finding.id)
        self.fails_run |= not self.is_known(finding)

    def has_accounted_for(self, finding: Finding) -> bool:
        """Whether it has been published, superseded or set aside, for any process."""
        return bool(self.successors.get(finding.id))

    def announce_outside_tests(self, finding: Finding, tests: Sequence[Test]) -> None:
        """Publish a finding that belongs to no test. Any of the tests starts the process that has it."""
        self.announce(_with_loss(replace(finding, tests=()), ""), tests[:1], OUTSIDE_TESTS)

    def annotate(self, test: Test, note: str) -> None:
        result = self.by_id[test.id]
        self.by_id[test.id] = replace(result, note=f"{result.note}. {note}" if result.note else note)
        self.events.append(self.by_id[test.id])

    def take_statements(self, evidence: Evidence) -> None:
        """Queue everything in the evidence but its findings."""
        for text in evidence.unchecked:
            self.unchecked(text)
        for entry in evidence.set_aside:
            self.set_aside(entry)
        self.events += evidence.problems

    def set_aside(self, entry: SetAside) -> SetAside:
        published = replace(entry, profile=self._profile)
        self.events.append(published)
        return published

    def unchecked(self, text: str) -> None:
        self.events.append(Unchecked(self._profile, text))

    def status(self, test: Test) -> Status:
        return self.by_id[test.id].status if test.id in self.by_id else Status.NOT_RUN

    def seconds(self, tests: Sequence[Test]) -> float:
        return sum(self.by_id[test.id].seconds for test in tests if test.id in self.by_id)

    def is_broken(self, suite: Suite) -> bool:
        return any(test.id in self._broken or self.status(test) is Status.NOT_RUN for test in suite.tests)


def _trial_options(finding: Finding) -> list[str]:
    if finding.delay:
        return ["--delay", finding.delay]
    return ["--allocation", finding.allocation] if finding.allocation else []


def _with_loss(finding: Finding, test: str) -> Finding:
    """Add the number of blocks that this test leaks. A leaked reference counts as one block.

    Growth gets none, since it has no fixed size. Nor does a trial's leak, whose site any test may reach.
    """
    if finding.kind not in (FindingKind.LEAK, FindingKind.REFERENCE_LEAK) or finding.is_from_trial:
        return finding
    blocks = finding.leak.blocks + finding.leak.unassigned if finding.leak else 1
    return replace(finding, losses=(Loss(test, blocks),))


def _worse(earlier: TestResult, later: TestResult, from_exit: bool) -> TestResult:
    """Merge two results of one test. One with a finding keeps the test's own verdict too, in case it is baselined."""
    worse = later if later.status.rank > earlier.status.rank else earlier
    if worse.status is not Status.FINDING:
        return worse
    seen = (earlier.own_status or earlier.status, *([] if from_exit else [later.status]))
    own = [status for status in seen if status.ran and status is not Status.FINDING]
    merged = replace(worse, own_status=max(own, key=lambda status: status.rank, default=None))
    return replace(merged, seconds=merged.seconds or later.seconds, output=merged.output or later.output)
