"""Keeps everything that went wrong in any process until it is explained. What nothing explains counts in the end."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sanrig.frameworks.suite import Suite, Test
from sanrig.frozen import frozen
from sanrig.model import Finding, Problem, SetAside, Status
from sanrig.run.attempt import Attempt, Outcome
from sanrig.run.results import Results

SEEN_ONCE = "It was seen in a shard, and did not come back when the tests were run again."
_UNFINISHED = "It passed, but the run was stopped before the checks that follow it."


@frozen
class BadExit:
    """See `Attempt.has_bad_exit`."""


Symptom = str | Test | BadExit  # a finding's id, a test that failed, or a bad exit


def symptoms_of(attempt: Attempt) -> set[Symptom]:
    symptoms: set[Symptom] = {finding.id for finding in attempt.findings}
    symptoms.update(test for test, outcome in attempt.verdicts.items() if outcome.status.is_failure)
    if attempt.has_bad_exit:
        is_the_tests_own = len(attempt.tests) == 1 and not attempt.suite.together
        symptoms.add(attempt.tests[0] if is_the_tests_own else BadExit())
    return symptoms


class Accounts:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._seen: dict[tuple[Suite, Symptom], list[Attempt]] = defaultdict(list)
        self._explained: set[tuple[Suite, Symptom]] = set()
        self._suspected: dict[tuple[Suite, str], Finding] = {}
        self._passed: set[Test] = set()

    def enter(self, attempt: Attempt) -> None:
        """Every process passes through here, whatever it was started for."""
        self._results.take_statements(attempt.evidence)
        self._take_placed(attempt)
        self._suspected |= {(attempt.suite, finding.id): finding for finding in attempt.evidence.suspected}
        self._passed.update(test for test, outcome in attempt.outcomes.items() if outcome.status is Status.PASSED)
        # A process that could not load the instrumented code has said nothing about its tests.
        for symptom in {finding.id for finding in attempt.findings} if attempt.lacked_runtime else symptoms_of(attempt):
            self._seen[attempt.suite, symptom].append(attempt)
        if attempt.job.options.repeats_tests:
            self._excuse_repeats(attempt)

    def settle(self, suite: Suite, *symptoms: Symptom) -> None:
        """They have become a result or a finding."""
        self._explained.update((suite, symptom) for symptom in symptoms)

    def excuse(self, suite: Suite, symptom: Symptom, kind: str, reason: str, tests: Sequence[Test] = ()) -> None:
        self.settle(suite, symptom)
        self._results.set_aside(SetAside(kind, reason, tuple(test.id for test in tests)))

    def excuse_process(self, attempt: Attempt, kind: str, reason: str) -> None:
        """For its failures and its exit. Its findings stay open."""
        self.forget(attempt, *(symptom for symptom in symptoms_of(attempt) if not isinstance(symptom, str)))
        self._results.set_aside(SetAside(kind, reason))

    def forget(self, attempt: Attempt, *symptoms: Symptom) -> None:
        """For a caller that has set them aside. In any other process they still count."""
        for symptom in symptoms:
            seen = self._seen[attempt.suite, symptom]
            seen[:] = [other for other in seen if other is not attempt]

    def is_open(self, suite: Suite, symptom: Symptom) -> bool:
        if isinstance(symptom, Test) and self._results.status(symptom).is_bad:
            return False
        return (suite, symptom) not in self._explained

    def close(self, planned: Sequence[Test], was_stopped: bool) -> None:
        for suite, finding in self._open_suspicions():
            tests = [test for test in suite.tests if test.id in finding.tests]
            self._results.blame(finding, tests, note=SEEN_ONCE, to_reproduce=())
        for (suite, symptom), attempts in self._seen.items():
            if attempts and self.is_open(suite, symptom):
                self._count(symptom, min(attempts, key=lambda attempt: len(attempt.tests)))
        missing = [test for test in planned if test.id not in self._results.by_id]
        if missing and not was_stopped:
            message = f"{len(missing):,} of the tests gave no result, such as {missing[0].id}."
            self._results.events.append(Problem(message, "Run again with -v, and read their logs."))
        for test in self._passed.intersection(missing):
            self._results.record(test, Outcome(Status.NOT_RUN, note=_UNFINISHED))

    def _excuse_repeats(self, attempt: Attempt) -> None:
        """No test has promised that it can run twice. This holds even if the run is stopped now."""
        for test, outcome in attempt.outcomes.items():
            if outcome.status is Status.FAILED and test != attempt.culprit:
                reason = "It failed when it was repeated to look for leaks."
                self._results.set_aside(SetAside("failed-when-repeated", reason, (test.id,)))
                self.forget(attempt, test)
        if attempt.has_bad_exit and not attempt.exit.is_abnormal:
            reason = f"pytest {attempt.exit} after it had repeated some tests."
            self._results.set_aside(SetAside("failed-when-repeated", reason))
            self.forget(attempt, BadExit())

    def _open_suspicions(self) -> Iterator[tuple[Suite, Finding]]:
        return ((suite, finding) for (suite, name), finding in self._suspected.items() if self.is_open(suite, name))

    def _count(self, symptom: Symptom, attempt: Attempt) -> None:
        if isinstance(symptom, Test):
            self._results.record(symptom, attempt.outcome_of(symptom))
        elif isinstance(symptom, BadExit):
            message = f"A process of {attempt.suite.name} {attempt.exit} outside its tests, and nothing explains it."
            self._results.events.append(Problem(message, f"Read {attempt.folder}. --repeat may bring it back."))
        else:
            self._report_untraced(next(finding for finding in attempt.findings if finding.id == symptom), attempt)

    def _report_untraced(self, finding: Finding, attempt: Attempt) -> None:
        if len(attempt.tests) == 1:
            self._results.blame(finding, attempt.tests)
        elif attempt.interrupted and attempt.evidence.ended_process and len(attempt.findings) == 1:
            self._results.blame(finding, [attempt.interrupted], note=SEEN_ONCE, to_reproduce=attempt.tests)
        elif named := _named_in_stacks(finding, attempt.tests):
            self._results.blame(finding, named, note=SEEN_ONCE, to_reproduce=attempt.tests)
        else:
            self._results.announce(finding, attempt.tests, SEEN_ONCE)

    def _take_placed(self, attempt: Attempt) -> None:
        by_name = {test.name: test for test in attempt.tests} if attempt.evidence.placed else {}
        for finding in attempt.evidence.placed:
            self.settle(attempt.suite, finding.id)
            test = by_name.get(finding.tests[0])
            if test is None:
                self._results.announce_outside_tests(finding, attempt.tests)
            else:
                self._results.blame(
                    finding, [test], to_reproduce=attempt.tests if attempt.job.options.needs_all else None
                )


def _named_in_stacks(finding: Finding, tests: Sequence[Test]) -> list[Test]:
    """The GoogleTest cases whose own function is on one of the finding's stacks."""
    functions = {frame.function for stack in finding.stacks for frame in stack.frames}
    bodies = {part for name in functions if name.endswith("::TestBody") for part in name.split("::")}
    return [test for test in tests if f"{test.name.replace('.', '_')}_Test" in bodies]
