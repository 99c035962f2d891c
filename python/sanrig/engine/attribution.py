"""Traces the findings of a process to the tests that cause them."""

from collections.abc import Sequence

from sanrig.core.model import Finding, Status
from sanrig.engine import recheck, reported_cases
from sanrig.engine.accounting import Symptom, symptoms_of
from sanrig.engine.attempt import Attempt, Outcome
from sanrig.engine.job import RunOptions, Step
from sanrig.engine.narrowing import smallest_sequence
from sanrig.engine.suite_run import SuiteRun
from sanrig.frameworks.suite import Test

NEEDS_SEVERAL = "It needs these tests in one process, in this order."


def own_findings(run: SuiteRun, attempt: Attempt) -> Step[list[Finding]]:
    """Return the attempt's findings, without those that the program shows when it runs no test at all."""
    may_be_outside = (
        attempt.findings and run.suite.framework and not attempt.framework_was_silent and not attempt.interrupted
    )
    if may_be_outside and run.outside is None:
        run.outside = yield from _run_no_test(run, attempt.tests)
    return [finding for finding in attempt.findings if finding.id not in (run.outside or ())]


def _run_no_test(run: SuiteRun, tests: Sequence[Test]) -> Step[set[str]]:
    attempt = yield from run.attempt([], "to see what the program shows without any test", RunOptions(may_fork=True))
    recheck.excuse_empty_run(run, attempt)
    if attempt.framework_was_silent:
        return set()
    findings = yield from recheck.clarified(run, attempt, attempt.findings)
    for finding in findings:
        run.accounts.report_outside_tests(run.suite, finding, tests)
    return {finding.id for finding in (*attempt.findings, *findings)}


def blame_one(run: SuiteRun, attempt: Attempt) -> Step[tuple[Attempt, list[Finding]]]:
    """Blame the findings of a process on its first test, the only one it reached.

    Returns the attempt that counts, and the findings that were blamed.
    """
    test = attempt.tests[0]
    findings = yield from own_findings(run, attempt)
    if findings and attempt.evidence.is_death_test:
        attempt, findings = yield from recheck.without_expected_deaths(run, attempt, findings)
    if not findings:
        return attempt, []
    outcome = attempt.alone()
    for finding in (yield from recheck.clarified(run, attempt, findings, [test])):
        if finding.id in (run.outside or ()):
            continue
        case = reported_cases.case_of(finding, attempt)
        run.accounts.report(run.suite, finding, [case or test], outcome, to_reproduce=run.to_reproduce(test))
        if case:
            run.results.record(test, Outcome(Status.FINDING, outcome.seconds))
    if outcome.from_exit:
        yield from recheck.find_own_verdict(run, attempt, findings)
    return attempt, findings


def blame_several(run: SuiteRun, attempt: Attempt, explained: set[str]) -> Step[None]:
    """Find the tests behind each finding that no subset has shown yet. One that does not come back stays open."""
    reached = [test for test in attempt.tests if test in attempt.verdicts] or attempt.tests
    for finding in (yield from own_findings(run, attempt)):
        if finding.id in explained or finding.id in run.remedying.cured:
            continue
        shown = yield from smallest_showing(run, reached, finding.id, RunOptions(may_fork=True))
        if shown is None:
            continue
        again = [seen for seen in shown.findings if seen.id == finding.id]
        for clear in (yield from recheck.clarified(run, shown, again)):
            note = NEEDS_SEVERAL if len(shown.tests) > 1 else ""
            run.accounts.report(run.suite, clear, shown.tests, note=note)


def smallest_showing(
    run: SuiteRun, tests: Sequence[Test], symptom: Symptom, options: RunOptions
) -> Step[Attempt | None]:
    """Search for the fewest of these tests that show the symptom, and return their process. None if it never recurs."""
    search, shown = smallest_sequence(tests), None
    trial = next(search)
    try:
        while True:
            attempt = yield from run.attempt(run.fitting(trial), "to find the tests that something needs", options)
            run.searched(attempt)
            shows = symptom in symptoms_of(attempt)
            if shows:
                shown = attempt
            trial = search.send(shows)
    except StopIteration:
        return shown
