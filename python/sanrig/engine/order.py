"""Which outcomes of a suite were seen in the project's own order, and which are still in doubt."""

from collections.abc import Collection
from typing import NamedTuple

from sanrig.core.kinds import FindingKind
from sanrig.engine.attempt import Attempt, Outcome
from sanrig.frameworks.suite import Suite, Test


class Standing(NamedTuple):
    """How far one process followed the project's order."""

    is_whole: bool  # it had every test, in order
    is_doubtful: bool  # its findings may only come from a test's missing set-up


class Order:
    def __init__(self, suite: Suite, doubts_any_kind: bool) -> None:
        """Track the order of a suite's tests. `doubts_any_kind` doubts every finding that is seen out of order.

        A test that lacks its set-up usually follows a null pointer. If the set-up is on another machine, it may do
        worse.
        """
        self.tests = [
            test for test in suite.whole or suite.tests if not test.disabled
        ]  # without those that end the process
        self.outcomes: dict[Test, Outcome] = {}  # in order if it has been judged, else the first that was seen
        self.doubts: dict[Test, Attempt] = {}  # it failed there, out of order, and has not been judged
        self.deviations: list[Attempt] = []  # out of order, with something wrong
        self.held: list[Attempt] = []  # their findings wait for the project's order
        self.proven: set[str] = set()  # the ids of findings that need no more proof
        self._everything = tuple(self.tests)
        self._positions = {test: number for number, test in enumerate(self.tests)}
        self._judged: set[Test] = set()
        self._doubts_any_kind = doubts_any_kind

    @property
    def has_gaps(self) -> bool:
        """Whether a test ends the process, so that the project's own runner gives no verdict on those after it."""
        return len(self.tests) < len(self._everything)

    def position(self, test: Test) -> int:
        return self._positions[test]

    def is_judged(self, test: Test) -> bool:
        return test in self._judged

    def up_to(self, tests: Collection[Test]) -> list[Test]:
        """Return these tests, and all that run before the last of them."""
        wanted = {*self.tests, *tests}
        return [test for test in self._everything[: max(map(self.position, tests)) + 1] if test in wanted]

    def seconds(self, tests: Collection[Test]) -> float:
        return sum(self.outcomes[test].seconds for test in tests if test in self.outcomes)

    def enter(self, attempt: Attempt) -> Standing:
        last = self._last_in_order(attempt)
        is_whole = len(attempt.tests) == len(self.tests) and attempt.tests[-1:] == self._everything[last : last + 1]
        deviates = attempt.has_bad_exit
        for test, outcome in attempt.verdicts.items():
            if self.position(test) <= last and (test not in self._judged or test == attempt.culprit):
                self.judge(test, outcome)
                continue
            self.outcomes.setdefault(test, outcome)
            deviates |= outcome.status.is_failure
            if outcome.status.is_failure and test not in self._judged:
                self.doubts.setdefault(test, attempt)
        if attempt.culprit and self.position(attempt.culprit) <= last:
            self.proven.update(finding.id for finding in attempt.findings)
            self.leave_out(attempt.culprit)
        is_doubtful = self._doubts_findings(attempt)
        if is_doubtful:
            self.held.append(attempt)
        if deviates:
            self.deviations.append(attempt)
        return Standing(is_whole, is_doubtful)

    def judge(self, test: Test, outcome: Outcome) -> None:
        self.outcomes[test] = outcome
        self._judged.add(test)
        self.doubts.pop(test, None)

    def leave_out(self, test: Test) -> None:
        self.tests = [other for other in self.tests if other != test]

    def discard(self, attempts: list[Attempt]) -> None:
        """Drop the results of shards that turned out not to be equivalent to one run of all the tests."""
        self.deviations += attempts
        self.held += attempts

    def _last_in_order(self, attempt: Attempt) -> int:
        """Return the position of the last test that had all the earlier ones before it, or -1."""
        last = -1
        for given, expected in zip(attempt.tests, self.tests, strict=False):
            if given != expected:
                break
            last = self.position(given)
        return last

    def _doubts_findings(self, attempt: Attempt) -> bool:
        if not attempt.interrupted or not attempt.evidence.ended_process:
            return False
        if all(finding.id in self.proven for finding in attempt.findings):
            return False
        return self._doubts_any_kind or all(
            finding.kind in (FindingKind.SEGV, FindingKind.ACCESS_VIOLATION) for finding in attempt.findings
        )
