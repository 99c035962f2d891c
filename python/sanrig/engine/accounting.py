"""Keeps each report, failure and bad exit of any process open until it has a successor.

A successor is a finding (`report`), a test's bad result (its own, or by `attribute_exit`), a clearer finding
(`supersede`) or an entry under `set_aside` (`excuse`). Nothing else closes an item, and `close` counts what is left.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from sanrig.core.frozen import frozen
from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import Finding, Problem, SetAside, Status
from sanrig.engine.attempt import Attempt, Outcome
from sanrig.engine.results import Results
from sanrig.frameworks.suite import Suite, Test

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


def failures_of(attempt: Attempt) -> set[Symptom]:
    """Return the attempt's failed tests and bad exit, without its findings."""
    return {symptom for symptom in symptoms_of(attempt) if not isinstance(symptom, str)}


def _symptom_key(attempt: Attempt, symptom: Symptom) -> Hashable:
    """Return a key that is equal for two processes in which the same thing went wrong in the same way."""
    if isinstance(symptom, Test):
        return attempt.suite, symptom, attempt.outcome_of(symptom).status
    if isinstance(symptom, BadExit):
        return attempt.suite, attempt.tests, attempt.exit
    return attempt.suite, symptom


class Accounts:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._seen: dict[tuple[Suite, Symptom], list[Attempt]] = defaultdict(list)
        self._suspected: dict[tuple[Suite, str], tuple[Attempt, Finding]] = {}
        self._reported: set[tuple[Suite, str]] = set()
        self._excused: set[tuple[Attempt, Symptom]] = set()
        self._excused_alike: dict[Hashable, SetAside] = {}  # by `_symptom_key`
        self._superseded: dict[Hashable, str] = {}  # the id of the finding that replaces each, by the same key
        self._causes: dict[Attempt, Test] = {}  # of bad exits
        self._passed: set[Test] = set()
        self._curable: dict[Attempt, tuple[Problem, ...]] = {}  # problems that wait for a remedy to be tried

    def enter(self, attempt: Attempt) -> None:
        """Open an item for each symptom. Every process passes through here, whatever it was started for."""
        evidence = attempt.evidence
        if attempt.remedies and evidence.problems:
            self._curable[attempt] = evidence.problems
            evidence = replace(evidence, problems=())
        self._results.take_statements(evidence)
        self._take_placed(attempt)
        self._suspected |= {(attempt.suite, finding.id): (attempt, finding) for finding in attempt.evidence.suspected}
        self._passed.update(test for test, outcome in attempt.outcomes.items() if outcome.status is Status.PASSED)
        # A process that could not load the instrumented code has said nothing about its tests.
        symptoms = {finding.id for finding in attempt.findings} if attempt.lacked_runtime else symptoms_of(attempt)
        for symptom in symptoms:
            self._seen[attempt.suite, symptom].append(attempt)
        if attempt.job.options.repeats_tests:
            self._excuse_repeats(attempt)

    def report(
        self,
        suite: Suite,
        finding: Finding,
        tests: Sequence[Test],
        outcome: Outcome | None = None,
        note: str = "",
        to_reproduce: Sequence[Test] | None = None,
    ) -> None:
        """Publish a finding that needs all these tests. They need not have been listed beforehand."""
        self._reported.add((suite, finding.id))
        self._results.blame(finding, tests, outcome, note, to_reproduce)

    def report_outside_tests(self, suite: Suite, finding: Finding, tests: Sequence[Test]) -> None:
        """Publish a finding that belongs to no test. Any of these tests starts the process that has it."""
        self._reported.add((suite, finding.id))
        self._results.announce_outside_tests(finding, tests)

    def attribute_exit(self, attempt: Attempt, test: Test, findings: Iterable[Finding] = ()) -> None:
        """Blame a test for a process's bad exit, or a runner's failure.

        The item closes once that test has a bad result.
        """
        self._causes[attempt] = test
        self._results.successors[attempt.folder].update(finding.id for finding in findings)

    def supersede(self, attempt: Attempt, symptom: Symptom, by: Finding) -> None:
        """Let a finding stand for this symptom. The symptom stays open for as long as that finding does."""
        if symptom != by.id:
            self._superseded[_symptom_key(attempt, symptom)] = by.id
            self._results.successors[symptom if isinstance(symptom, str) else attempt.folder].add(by.id)

    def excuse(self, attempt: Attempt, symptoms: Iterable[Symptom], entry: SetAside) -> None:
        """Set these symptoms of this process aside. In any other process they still count."""
        published = self._results.set_aside(entry)
        for symptom in symptoms:
            self._excused.add((attempt, symptom))
            key = symptom if isinstance(symptom, str) else attempt.folder
            self._results.successors[key].add(published)

    def excuse_alike(self, attempt: Attempt, symptom: Symptom, entry: SetAside) -> None:
        """Set a symptom aside, here and in each process where it shows in the same way."""
        self.excuse(attempt, [symptom], entry)
        self._excused_alike[_symptom_key(attempt, symptom)] = entry

    def excuse_problems(self, attempt: Attempt, entry: SetAside) -> None:
        """Set aside the problems of a process for which a remedy was tried."""
        if self._curable.pop(attempt, None):
            self.excuse(attempt, [BadExit()], entry)

    def showing(self, suite: Suite, symptom: Symptom) -> list[Attempt]:
        """List the processes so far in which this symptom is open."""
        return [attempt for attempt in self._seen.get((suite, symptom), ()) if self.is_open(attempt, symptom)]

    def is_open(self, attempt: Attempt, symptom: Symptom) -> bool:
        test = symptom if isinstance(symptom, str) else self._causes.get(attempt, symptom)
        if isinstance(test, Test) and self._results.status(test).is_bad:
            return False
        if self._is_closed(attempt, symptom):
            return False
        successor = self._superseded.get(_symptom_key(attempt, symptom))
        return successor is None or not self._is_closed(attempt, successor)

    def close(self, planned: Sequence[Test], was_stopped: bool) -> None:
        """Count each item that is still open against the run."""
        self._results.events += [problem for problems in self._curable.values() for problem in problems]
        for attempt, finding in self._suspected.values():
            if self.is_open(attempt, finding.id):
                tests = [test for test in attempt.suite.tests if test.id in finding.tests]
                self.report(attempt.suite, finding, tests, note=SEEN_ONCE, to_reproduce=())
        for (suite, symptom), seen in self._seen.items():
            if isinstance(symptom, BadExit):  # the sweep asks about each process
                for attempt in seen:
                    if entry := self._excused_alike.get(_symptom_key(attempt, symptom)):
                        self._results.successors[attempt.folder].add(entry)
            if attempts := self.showing(suite, symptom):
                self._count(symptom, min(attempts, key=lambda attempt: len(attempt.tests)))
        missing = [test for test in planned if test.id not in self._results.by_id]
        if missing and not was_stopped:
            message = f"{len(missing):,} of the tests gave no result, such as {missing[0].id}."
            self._results.events.append(Problem(message, "Run again with -v, and read their logs."))
        for test in self._passed.intersection(missing):
            self._results.record(test, Outcome(Status.NOT_RUN, note=_UNFINISHED))

    def _is_closed(self, attempt: Attempt, symptom: Symptom) -> bool:
        if (attempt.suite, symptom) in self._reported or (attempt, symptom) in self._excused:
            return True
        return _symptom_key(attempt, symptom) in self._excused_alike

    def _excuse_repeats(self, attempt: Attempt) -> None:
        """Set aside the failures of repeated tests, since a test need not pass twice.

        This holds even if the run stops.
        """
        for test, outcome in attempt.outcomes.items():
            if outcome.status is Status.FAILED and test != attempt.culprit:
                reason = "It failed when it was repeated to look for leaks."
                self.excuse(attempt, [test], SetAside(SetAsideKind.FAILED_WHEN_REPEATED, reason, (test.id,)))
        if attempt.has_bad_exit and not attempt.exit.is_abnormal:
            reason = f"pytest {attempt.exit} after it had repeated some tests."
            self.excuse(attempt, [BadExit()], SetAside(SetAsideKind.FAILED_WHEN_REPEATED, reason))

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
            test = by_name.get(finding.tests[0])
            if test is None:
                self.report_outside_tests(attempt.suite, finding, attempt.tests)
            else:
                to_reproduce = attempt.tests if attempt.job.options.needs_all else None
                self.report(attempt.suite, finding, [test], to_reproduce=to_reproduce)


def _named_in_stacks(finding: Finding, tests: Sequence[Test]) -> list[Test]:
    """Return the GoogleTest cases whose own function is on one of the finding's stacks."""
    functions = {frame.function for stack in finding.stacks for frame in stack.frames}
    bodies = {part for name in functions if name.endswith("::TestBody") for part in name.split("::")}
    return [test for test in tests if f"{test.name.replace('.', '_')}_Test" in bodies]
