"""Decides whether a failure counts, for a test that the project's runner gives a process of its own."""

from dataclasses import replace

from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import SetAside, Status
from sanrig.engine.accounting import Symptom, symptoms_of
from sanrig.engine.attempt import Attempt, Outcome
from sanrig.engine.attribution import blame_one
from sanrig.engine.job import Job, Parallel, RunOptions, Step
from sanrig.engine.suite_run import SuiteRun
from sanrig.frameworks.suite import Suite, Test

SHORT_SECONDS = 10.0
TRIES = 3
_NOT_REPEATABLE = "It passed when it ran again, so it may be flaky. If tests share a file, pass -j 1."


def judge_failure(run: SuiteRun, test: Test, first: Attempt) -> Step[set[str]]:
    """Judge a test that failed with no finding. Return the ids of the findings that its reruns show.

    The failure is blamed on sanrig's way of running it only if the test passes when it runs as the project runs it, and
    fails again when it runs as before.
    """
    outcome = first.outcome_of(test)
    needs_exclusive_run = _may_have_clashed(run, first, outcome)
    is_projects_way = len(first.tests) == 1 and not first.was_forked and not needs_exclusive_run
    if not is_projects_way and outcome.status is not Status.TIMEOUT:
        second = yield from run.attempt(
            [test], "it failed beside other tests", RunOptions(is_exclusive=needs_exclusive_run)
        )
        second, findings = yield from blame_one(run, second)
        if findings:
            run.results.record(test, second.alone())
            return {finding.id for finding in findings}
        if second.alone().status.is_failure:
            outcome = second.alone()
        elif (yield from shows_again(run, first, test, with_neighbours=needs_exclusive_run)):
            _excuse(run, test, second.alone(), first)
            return set()
        else:
            outcome = outcome._replace(note=". ".join(filter(None, [outcome.note, _NOT_REPEATABLE])))
    return (yield from _retry(run, test, outcome))


def _may_have_clashed(run: SuiteRun, attempt: Attempt, outcome: Outcome) -> bool:
    """Whether a parallel test may have caused the failure, and there is time left to rerun it alone.

    Plain ctest runs one test at a time, so a project may not know that two of its tests write one file.
    """
    is_affordable = outcome.seconds < min(SHORT_SECONDS, run.state.exclusive_seconds) and not run.policy.fail_fast
    if not (attempt.neighbours and is_affordable and _stands_alone(run.suite)):
        return False
    run.state.exclusive_seconds -= outcome.seconds
    return True


def _stands_alone(suite: Suite) -> bool:
    """Whether the suite has no dependencies or fixtures, so that it can run again at any time."""
    rules = suite.rules
    return not (rules.after or rules.fixtures_required or rules.fixtures_served)


def shows_again(run: SuiteRun, first: Attempt, symptom: Symptom, with_neighbours: bool = False) -> Step[bool]:
    """Repeat a process as it was, and tell whether the symptom recurs.

    It starts last, since of two tests that clash the later one mostly fails. If a neighbour fails instead, that counts
    only where nothing else can have caused it.
    """
    neighbours = [job for job in first.neighbours if with_neighbours and _may_repeat(run, job)]
    for _ in range(TRIES if neighbours else 1):
        *others, own = yield Parallel([repeat(job) for job in (*neighbours, first.job)])
        run.searched(own)
        victims = [(other, test) for other in others for test in other.tests if _fails_only_here(run, other, test)]
        for other, test in victims:
            run.accounts.excuse_alike(other, test, SetAside(SetAsideKind.CLASH, _clash(first), (test.id,)))
        has_victim = any({job.suite for job in other.neighbours} == {first.suite} for other, _ in victims)
        if has_victim or symptom in symptoms_of(own):
            return True
        neighbours = [other.job for other, _ in victims[:1]] or neighbours
    return False


def _may_repeat(run: SuiteRun, job: Job) -> bool:
    return _stands_alone(job.suite) and run.results.seconds(job.tests) < SHORT_SECONDS


def repeat(job: Job) -> Step[Attempt]:
    attempt: Attempt = yield replace(job, reason="to see whether it goes wrong in the same way again")
    return attempt


def _fails_only_here(run: SuiteRun, attempt: Attempt, test: Test) -> bool:
    outcome = attempt.verdicts.get(test)
    return bool(outcome and outcome.status.is_failure) and run.results.status(test) is Status.PASSED


def _clash(first: Attempt) -> str:
    names = sorted({first.suite.name, *(job.suite.name for job in first.neighbours)})
    return f"Tests of {', '.join(names)} pass one at a time, and fail side by side. Give them a RESOURCE_LOCK."


def _excuse(run: SuiteRun, test: Test, alone: Outcome, first: Attempt) -> None:
    if len(first.tests) > 1 or first.was_forked:
        kind = SetAsideKind.SHARED_PROCESS
        reason = "It fails in a process that it shares, and passes alone, as CTest runs it."
        run.distrust_sharing()
    else:
        kind, reason = SetAsideKind.CLASH, _clash(first)
    run.results.record(test, alone._replace(note=reason))
    for attempt in run.accounts.showing(run.suite, test):  # a clash need not end in the same way each time
        run.accounts.excuse_alike(attempt, test, SetAside(kind, reason, (test.id,)))


def _retry(run: SuiteRun, test: Test, outcome: Outcome) -> Step[set[str]]:
    found: set[str] = set()
    for _ in range(run.policy.retries):
        retry, findings = yield from blame_one(run, (yield from run.attempt([test], "--retries")))
        found = {finding.id for finding in findings}
        if found:
            break
        if retry.alone().status is Status.PASSED:
            pass_on_retry(run, test, retry.alone())
            return found
    run.results.record(test, outcome)
    return found


def pass_on_retry(run: SuiteRun, test: Test, outcome: Outcome) -> None:
    note = "It failed, and passed on a retry."
    run.results.record(test, outcome._replace(note=note), flaky=True)
    for attempt in run.accounts.showing(run.suite, test):
        run.accounts.excuse_alike(attempt, test, SetAside(SetAsideKind.FLAKY, note, (test.id,)))
