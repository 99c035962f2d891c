"""Chooses the tests that get trials, from their results in the usual run."""

from collections.abc import Iterator, Sequence

from sanrig.core.model import Status
from sanrig.engine.results import Results
from sanrig.execute.context import RunContext
from sanrig.execute.executor import Executor
from sanrig.frameworks.suite import Suite, Test

TestProcess = tuple[Suite, tuple[Test, ...]]


class Candidates:
    def __init__(self, suites: Sequence[Suite], executor: Executor, results: Results) -> None:
        self._suites, context = suites, executor.context
        statuses = {test: results.status(test) for suite in suites for test in suite.tests}
        self.leaky = [test for test in statuses if _only_leaks(test, results, context)]
        for goal, programs in _goals_with_programs(suites, executor):
            statuses[goal] = max(map(results.status, [goal, *programs]), key=lambda status: status.rank)
            bad = [test for test in (goal, *programs) if results.status(test).is_bad]
            if bad and all(_only_leaks(test, results, context) for test in bad):
                self.leaky.append(goal)
        self._passed = {test for test, status in statuses.items() if status is Status.PASSED} | set(self.leaky)
        self.left_out = [test for test, status in statuses.items() if status.is_bad and test not in self._passed]
        whole = sum(result.seconds for result in results.by_id.values())
        self.seconds = {test: whole if test.is_goal else results.seconds([test]) for test in self._passed}

    @property
    def passing_suites(self) -> list[Suite]:
        return [suite for suite in self._suites if self._passed.issuperset(suite.tests)]

    def processes(self) -> Iterator[TestProcess]:
        """Group the passing tests into processes.

        Only pytest tells the library which test is running, so a native test gets a process of its own.
        """
        for suite in self._suites:
            tests = tuple(test for test in suite.tests if test in self._passed)
            if suite.rules.fixtures_served or not tests:
                continue
            if suite.is_python:
                yield suite, tests
            else:
                yield from ((suite, (test,)) for test in tests)


def _goals_with_programs(suites: Sequence[Suite], executor: Executor) -> Iterator[tuple[Test, set[Test]]]:
    """Yield each Make goal with the programs that it ran.

    A trial runs the whole goal, because each run of a Makefile links its programs again.
    """
    for suite in (suite for suite in suites if suite.runner):
        programs = {job.tests[0] for job in executor.jobs.values() if job.suite is suite} - set(suite.tests)
        yield from ((goal, programs) for goal in suite.tests if goal.is_goal and programs)


def _only_leaks(test: Test, results: Results, context: RunContext) -> bool:
    """Return whether the test passed, and its only findings can be leaks.

    ASan ends a test at any other finding. UBSan does not, and its usual reports would come again.
    """
    has_passed = results.status(test) is Status.FINDING and results.by_id[test.id].own_status is Status.PASSED
    return has_passed and "undefined" not in context.build.profile.sanitizers
