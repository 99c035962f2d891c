"""Resolves what shards left in doubt, by running the tests in the project's own order."""

from abc import abstractmethod
from collections.abc import Sequence

from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import SetAside, Status
from sanrig.engine import attribution, failures, recheck
from sanrig.engine.accounting import BadExit, symptoms_of
from sanrig.engine.attempt import Attempt, Outcome
from sanrig.engine.job import RunOptions, Step
from sanrig.engine.order import Order
from sanrig.engine.suite_run import SuiteRun
from sanrig.frameworks.suite import Test

REPLAY_SECONDS = 30.0  # beyond this, a test that also fails with only its own file or suite is not replayed in full
MOST_DIAGNOSED = 5
FAILS_ALONE = "Order-dependent: it fails alone, and passes after the tests before it, as the project runs it."
FAILS_IN_SHARD = "It failed in a process that sanrig had started for some of the tests, and passes in the project's."
_OWN_GROUP_ONLY = "It was replayed only with its own file or suite. -j 1 runs it after all the tests before it."


class OrderedRun(SuiteRun):
    """The run of a suite whose verdict is what its tests do in one process, in their order."""

    order: Order
    exit_cause: Test | None = None  # the test that its bad exits have been traced to

    @abstractmethod
    def replay(self, tests: Sequence[Test], reason: str) -> Step[Attempt]:
        """Run the tests in one process, without tracing again the findings that have been traced."""

    @abstractmethod
    def commit(self, tests: Sequence[Test]) -> None:
        """Publish the outcomes that will not change. A failure waits for its replay, and for its retries."""


def conclude(run: OrderedRun) -> Step[None]:
    order = run.order
    yield from _replay_doubts(run)
    failed = [test for test, outcome in order.outcomes.items() if outcome.status.is_failure]
    failed = yield from _retry(run, [test for test in failed if run.results.status(test) is not Status.FINDING])
    for test in failed:
        run.results.record(test, order.outcomes[test])
    for test in failed[:MOST_DIAGNOSED]:
        yield from _diagnose(run, test)
    for attempt in list(order.deviations):
        _attribute_exits(run)
        yield from _explain(run, attempt)
    _attribute_exits(run)


def _attribute_exits(run: OrderedRun) -> None:
    """Blame the shards' bad exits on the test that causes the bad exit of the project's own process."""
    if run.exit_cause:
        for attempt in run.accounts.showing(run.suite, BadExit()):
            run.accounts.attribute_exit(attempt, run.exit_cause)


def _replay_doubts(run: OrderedRun) -> Step[None]:
    order = run.order
    yield from _accept_failures(run, [test for test in order.doubts if _needs_no_replay(run, test)])
    if order.doubts and (run.size_limit or order.seconds(order.up_to(order.doubts)) > REPLAY_SECONDS):
        yield from _replay_own_groups(run)
    while order.doubts:
        before = set(order.doubts), len(order.tests)
        yield from run.replay(order.up_to(order.doubts), "a test failed in a shard, and may need those before it")
        is_stuck = before == (set(order.doubts), len(order.tests))
        yield from _accept_failures(run, [test for test in order.doubts if is_stuck or _needs_no_replay(run, test)])


def _needs_no_replay(run: OrderedRun, test: Test) -> bool:
    """Whether the test ended its process with a bug that is known to be real."""
    attempt = run.order.doubts[test]
    if attempt.culprit != test or not attempt.findings:
        return False
    return attempt not in run.order.held or all(finding.id in run.order.proven for finding in attempt.findings)


def _replay_own_groups(run: OrderedRun) -> Step[None]:
    order = run.order
    doubts = list(order.doubts)
    groups = {test.group for test in doubts}
    tests = [test for test in order.up_to(doubts) if test.group in groups]
    attempt = yield from run.replay(tests, "a test failed in a shard, and may need those of its own file or suite")
    for test in [test for test in doubts if test in order.doubts]:
        outcome = attempt.verdicts.get(test)
        if outcome and outcome.status is Status.FAILED:
            order.judge(test, outcome._replace(note=outcome.note or _OWN_GROUP_ONLY))
        elif run.size_limit and outcome and not outcome.status.is_failure:
            order.judge(test, outcome)
            run.commit([test])
        elif run.size_limit or (order.has_gaps and outcome and outcome.status.is_failure):
            yield from _accept_failures(run, [test])


def _accept_failures(run: OrderedRun, tests: Sequence[Test]) -> Step[None]:
    order = run.order
    for test in tests:
        attempt = order.doubts.get(test)
        if attempt is None:
            continue
        order.judge(test, attempt.verdicts[test])
        if attempt.culprit != test:
            continue
        order.leave_out(test)
        if attempt in order.held:
            order.proven.update(finding.id for finding in attempt.findings)
            yield from run.settle([test], "to find the test that a report belongs to")


def _retry(run: OrderedRun, failed: list[Test]) -> Step[list[Test]]:
    """Retry failed tests, and return those that still fail.

    They run in order, or a test that only fails after another would pass for flaky.
    """
    for _ in range(run.policy.retries):
        if not failed:
            break
        attempt = yield from run.attempt(run.fitting(run.order.up_to(failed)), "--retries", RunOptions(may_fork=True))
        run.searched(attempt)
        passed = [
            test for test in failed if test in attempt.outcomes and attempt.outcomes[test].status is Status.PASSED
        ]
        for test in passed:
            run.order.judge(test, attempt.outcomes[test])
            failures.pass_on_retry(run, test, attempt.outcomes[test])
        failed = [test for test in failed if test not in passed]
    return failed


def _diagnose(run: OrderedRun, test: Test) -> Step[None]:
    """Tell the user if the failure needs other tests."""
    tests, outcome = run.order.up_to([test]), run.order.outcomes[test]
    if len(tests) == 1 or outcome.status is Status.TIMEOUT or outcome.seconds > failures.SHORT_SECONDS:
        return
    options = RunOptions(may_fork=True)
    alone = yield from run.attempt([test], "to see whether it fails alone", options)
    run.searched(alone)
    if alone.alone().status is not Status.PASSED:
        return
    cause = "the tests before it"
    if run.order.seconds(tests) < failures.SHORT_SECONDS:
        shown = yield from attribution.smallest_showing(run, tests, test, options)
        if shown is None:
            run.results.annotate(test, "It passed when it ran again, so it may be flaky.")
            return
        cause = _names(shown.tests[:-1]) or cause
    run.results.annotate(test, f"Order-dependent: it passes alone, and fails after {cause}.")


def _explain(run: OrderedRun, attempt: Attempt) -> Step[None]:
    """Set aside what a process showed only out of order.

    All but a failed assertion must recur, or it is a flaky bug.
    """
    suite, order = run.suite, run.order
    symptoms = [symptom for symptom in symptoms_of(attempt) if run.accounts.is_open(attempt, symptom)]
    tests = [test for test in attempt.verdicts if test in symptoms and test in order.outcomes]
    tests = [test for test in tests if not order.outcomes[test].status.is_failure]
    held = [finding for finding in attempt.findings if finding.id in symptoms and attempt in order.held]
    if held or BadExit() in symptoms or any(attempt.verdicts[test].status is not Status.FAILED for test in tests):
        again = yield from failures.repeat(attempt.job)
        run.searched(again)
        shown = symptoms_of(again)
        held = [finding for finding in held if finding.id in shown and finding.id not in order.proven]
        tests = [test for test in tests if test in shown or attempt.verdicts[test].status is Status.FAILED]
        if BadExit() in symptoms and BadExit() in shown:
            reason = f"{suite.name} {attempt.exit} when it runs only some of its tests."
            run.accounts.excuse_alike(attempt, BadExit(), SetAside(SetAsideKind.ORDER_DEPENDENT, reason))
    for finding in held:
        recheck.excuse_split(run, attempt, finding)
    for test in tests:
        reason = FAILS_ALONE if len(attempt.verdicts) == 1 else FAILS_IN_SHARD
        run.accounts.excuse_alike(attempt, test, SetAside(SetAsideKind.ORDER_DEPENDENT, reason, (test.id,)))
        if test.id in run.results.by_id:
            run.results.annotate(test, reason)


def blame_exit(run: OrderedRun, attempt: Attempt) -> Step[None]:
    """Find the test behind a bad exit of the project's own process, which its runner would count as a failure."""
    suite = run.suite
    if run.exit_cause:
        return
    failed = [test for test, outcome in run.order.outcomes.items() if outcome.status.is_failure]
    if attempt.framework_was_silent and failed:
        run.exit_cause = failed[0]
        return
    run.exit_cause = Test(suite.name)
    if suite.is_python and not attempt.exit.is_abnormal:  # a hook's verdict on all the tests
        note = f"its session {attempt.exit} after the tests"
        run.results.record(Test(suite.name), Outcome(Status.FAILED, 0.0, note, attempt.output))
        return
    options = RunOptions(may_fork=attempt.was_forked)
    empty = yield from run.attempt([], "to see how the program ends without any test", options)
    shown = None
    if empty.exit != attempt.exit:
        tests = attempt.tests[: len(attempt.outcomes) + 1] if attempt.outcomes else attempt.tests
        shown = yield from attribution.smallest_showing(run, tests, BadExit(), options)
    status = attempt.by_exit().status
    if shown is None:
        note = f"its process {attempt.exit} outside its tests"
        run.results.record(Test(suite.name), Outcome(status, attempt.seconds, note, attempt.output))
        return
    *before, test = shown.tests
    run.exit_cause = test
    note = f"its process {shown.exit} outside the test"
    if before:
        note += f", after {_names(before)}"
    run.results.record(test, Outcome(status, shown.seconds, note, shown.output))
    if attempt.exit.is_abnormal:
        yield from run.settle(
            [other for other in attempt.outcomes if other != test], "a crash hid their checks at exit"
        )


def _names(tests: Sequence[Test], limit: int = 8) -> str:
    return ", ".join(test.id for test in tests[-limit:]) + (" and others" if len(tests) > limit else "")
