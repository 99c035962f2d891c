"""Runs the tests that a framework suspects of leaks again, with whole stacks. docs/leaks.md explains the method."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import SetAside, Status
from sanrig.engine.attempt import Attempt
from sanrig.engine.job import Parallel, RunOptions, Step
from sanrig.engine.suite_run import SuiteRun
from sanrig.frameworks.suite import Repeat, Test

TIMEOUT_FACTOR = 10  # a whole stack for each allocation is slow
WORTH_A_PROCESS = 50  # suspects
SAMPLE = 3  # of the tests that drift alike
_SAME_DRIFT = (
    "Reference counts moved exactly as in other tests of the same function, which were repeated and are clean."
)
_WHEN_REPEATED = "It shows when the test runs again in one process, as the check for leaks makes it."
_NOT_AGAIN = "A block was lost while the test ran, and none when it ran again, alone or with the tests around it."


def confirm(run: SuiteRun, first: Attempt, suspects: Sequence[Test]) -> Step[None]:
    """Repeat the suspects to confirm their leaks. Of tests whose counts drift alike, a clean sample clears the rest.

    pytest, unittest and Python itself move counts, in the same way for all the tests of one function.
    """
    seen = Counter[str]()
    sample, waiting = list[Test](), list[Test]()
    for test in suspects:
        drift = first.drifts.get(test.name, "")
        seen[drift] += 1
        (waiting if drift and seen[drift] > SAMPLE else sample).append(test)
    cleared = yield from _confirm(run, first, sample)
    in_doubt = {first.drifts.get(test.name) for test in sample if test not in cleared}
    yield from _confirm(run, first, [test for test in waiting if first.drifts[test.name] in in_doubt])
    if spared := tuple(test.id for test in waiting if first.drifts[test.name] not in in_doubt):
        run.results.set_aside(SetAside(SetAsideKind.SAME_DRIFT, _SAME_DRIFT, spared))


def _confirm(run: SuiteRun, first: Attempt, suspects: Sequence[Test]) -> Step[set[Test]]:
    """Repeat the suspects, and return those that proved clean.

    Each report names its test, and is blamed as it comes.
    """
    if not suspects:
        return set()
    ordered = _quickest_first(suspects, first)
    processes = 1 if run.suite.rules.locks else run.policy.workers  # parts that take turns would gain nothing
    size = max(WORTH_A_PROCESS, -(-len(ordered) // processes))
    parts = [ordered[start : start + size] for start in range(0, len(ordered), size)]
    answers = yield Parallel([_repeat(run, Repeat.CONFIRM, part, part) for part in parts])
    attempts: list[Attempt] = [attempt for answer in answers for attempt in answer]
    unsettled = _unsettled(run, first, set(first.suspects).intersection(suspects), attempts)
    groups = {test.group for test in unsettled}
    own_files = [test for test in first.outcomes if test.group in groups]
    if unsettled:
        attempts += yield from _repeat(run, Repeat.TRACE, own_files, unsettled)
        unsettled = _unsettled(
            run, first, set(unsettled) - _named(attempts, first, SetAsideKind.ONE_TIME_ALLOCATION), attempts
        )
    if unsettled and len(own_files) < len(first.outcomes):
        attempts += yield from _repeat(run, Repeat.TRACE, list(first.outcomes), unsettled)
        unsettled = _unsettled(run, first, set(unsettled), attempts)
    _close(run, [test for test in suspects if first.outcomes[test].status is Status.PASSED], unsettled, attempts)
    return _cleared(first, attempts)


def _cleared(first: Attempt, attempts: Sequence[Attempt]) -> set[Test]:
    """Return the tests that ended as before when they were repeated, and that no report names."""
    blamed = {name for attempt in attempts for finding in attempt.evidence.placed for name in finding.tests}
    finished = (attempt for attempt in attempts if not attempt.is_cut_short)
    outcomes = (entry for attempt in finished for entry in attempt.outcomes.items())
    return {test for test, again in outcomes if again.status is first.outcomes[test].status and test.name not in blamed}


def _quickest_first(suspects: Sequence[Test], first: Attempt) -> list[Test]:
    """Order the suspects by duration. A file's tests stay together, since they share fixtures."""

    def seconds(test: Test) -> float:
        return round(first.outcomes[test].seconds, 1)

    wanted = set(suspects)
    in_order = [test for test in first.outcomes if test in wanted]
    files = [sorted(tests, key=seconds) for _, tests in groupby(in_order, key=lambda test: test.group)]
    return [test for tests in sorted(files, key=lambda tests: seconds(tests[0])) for test in tests]


def _repeat(run: SuiteRun, mode: Repeat, tests: Sequence[Test], traced: Sequence[Test]) -> Step[list[Attempt]]:
    reason = "they may have leaked" if mode is Repeat.CONFIRM else "a leak did not come back alone"
    options = RunOptions(
        may_fork=True,
        needs_all=mode is Repeat.TRACE,
        repeats_tests=True,
        framework=run.suite.framework and run.suite.framework.repeating(mode, traced),
        timeout_factor=TIMEOUT_FACTOR,
    )
    attempts = []
    while not set(traced).isdisjoint(tests):
        attempt = yield from run.attempt(tests, reason, options)
        attempts.append(attempt)
        if not attempt.culprit:
            break
        _judge_crash(run, attempt, attempt.culprit)
        tests = [test for test in tests if test != attempt.culprit]
    return attempts


def _judge_crash(run: SuiteRun, attempt: Attempt, test: Test) -> None:
    outcome = attempt.verdicts[test]
    to_reproduce = attempt.tests if attempt.job.options.needs_all else None
    if attempt.evidence.ended_process:
        for finding in attempt.findings:
            if run.accounts.is_open(attempt, finding.id):
                run.accounts.report(run.suite, finding, [test], note=_WHEN_REPEATED, to_reproduce=to_reproduce)
            run.accounts.supersede(attempt, test, by=finding)
    elif attempt.exit.is_abnormal and not attempt.exit.stop:
        run.results.record(test, outcome._replace(note=f"{outcome.note}. {_WHEN_REPEATED}"))
    else:
        reason = f"Its process {attempt.exit} when it was repeated to look for leaks."
        run.accounts.excuse(attempt, [test], SetAside(SetAsideKind.FAILED_WHEN_REPEATED, reason, (test.id,)))
    run.results.unchecked(f"Leaks in {test.id}: its process {attempt.exit} when the test is repeated.")


def _unsettled(run: SuiteRun, first: Attempt, suspects: set[Test], attempts: Sequence[Attempt]) -> list[Test]:
    """Return the suspects whose leaked blocks have not all been seen again."""
    placed = [finding for attempt in attempts for finding in attempt.evidence.placed]
    places = {finding.location: finding for finding in placed}
    lost: set[str] = set()
    for finding in first.evidence.suspected:
        if finding.location in places:
            run.accounts.supersede(first, finding.id, by=places[finding.location])
        elif run.accounts.is_open(first, finding.id):
            lost.update(finding.tests)
    reported = {name for finding in placed for name in finding.tests}
    discounted = _named(attempts, first, SetAsideKind.LIBRARY_ALLOCATION, SetAsideKind.SUPPRESSED) - _named(
        attempts, first, SetAsideKind.ONE_TIME_ALLOCATION
    )
    dead = {attempt.culprit for attempt in attempts}
    return [
        test
        for test in first.outcomes
        if test in suspects
        and test not in dead
        and (test.name in lost or not (test.name in reported or test in discounted))
    ]


def _named(attempts: Sequence[Attempt], first: Attempt, *kinds: SetAsideKind) -> set[Test]:
    entries = (entry for attempt in attempts for entry in attempt.evidence.set_aside if entry.kind in kinds)
    names = {name for entry in entries for name in entry.tests}
    return {test for test in first.outcomes if test.name in names}


def _close(run: SuiteRun, suspects: Sequence[Test], unsettled: Sequence[Test], attempts: Sequence[Attempt]) -> None:
    failed = {test for attempt in attempts for test, outcome in attempt.outcomes.items() if outcome.status.is_failure}
    for test in suspects:
        if test in failed and not run.results.status(test).is_bad:
            run.results.unchecked(f"Leaks in {test.id}: it fails when it is repeated.")
    if unsettled:
        run.results.set_aside(
            SetAside(SetAsideKind.DID_NOT_LEAK_AGAIN, _NOT_AGAIN, tuple(test.id for test in unsettled))
        )
