"""pytest's session, from the collection of a package's tests to its exit."""

import re
from collections.abc import Iterable

from sanrig.core.events import Event, Remark, StageStarted
from sanrig.core.frozen import frozen
from sanrig.core.model import Status
from sanrig.engine.attempt import Outcome
from sanrig.engine.planning.selection import matches_name
from sanrig.engine.results import Results
from sanrig.execute.context import RunContext
from sanrig.execute.executor import Executor
from sanrig.frameworks.suite import Suite, Test
from sanrig.proof import reached
from sanrig.pytests.collection import PYTEST_NO_TESTS, Collection, collect_python

_COVERAGE_TABLE = re.compile(r"(?ms)^Name +Stmts .*?^TOTAL .*?$")  # pytest-cov's
_MISSING = re.compile(r"(?m)^E +(?:ModuleNotFoundError: No module named '([\w.]+)'|fixture '(\w+)' not found)")


def open_session(executor: Executor) -> "PytestSession | None":
    """Collect the tests, if the build is a package that pytest tests."""
    context, build = executor.context, executor.context.build
    if not build.installed or not build.interpreter or context.request.settings.test_command:
        return None
    context.emit(StageStarted(build.profile.name, "Collecting the Python tests"))
    return PytestSession(collect_python(context, executor.launcher, build.installed, build.interpreter))


@frozen
class PytestSession:
    """The `Resident` of a package: the pytest process that has collected its tests."""

    collection: Collection

    @property
    def suite(self) -> Suite:
        return self.collection.suite

    def begin(self, executor: Executor, results: Results) -> None:
        executor.launcher.python = self.collection.server
        _record_uncollected(self.collection, executor.context, results)

    def end(self, executor: Executor, results: Results) -> None:
        _finish(self.collection, executor, results)
        _name_missing_dependencies(executor.context, results)

    def close(self) -> None:
        self.collection.server.close()

    def proof(self, executor: Executor, results: Results) -> Iterable[Event]:
        if any(results.status(test) in (Status.PASSED, Status.FAILED) for test in self.suite.tests):
            return reached.verify_imports(executor.context.logs, executor.context.build)
        return ()


def _finish(python: Collection, executor: Executor, results: Results) -> None:
    """Close the process that collected the tests.

    Unless it ran them itself, that ends the session for all its forks.
    """
    context, server = executor.context, python.server
    server.close(2 if context.cancelled.is_set() else 60)
    evidence = python.evidence(context)
    results.take_statements(evidence)
    for finding in (*evidence.findings, *evidence.placed):
        results.announce_outside_tests(finding, python.suite.tests)
    has_run = any(results.status(test).ran for test in python.suite.tests)
    if has_run and server.exit and not (server.has_run_job or context.cancelled.is_set() or evidence.set_exit_code):
        # Where a fresh pytest ran the tests, this session saw none of them, and its hooks' verdict means nothing.
        has_failed = server.exit.code not in (0, PYTEST_NO_TESTS) and executor.python_session is None
        if has_failed or server.exit.is_abnormal:
            status = Status.CRASHED if server.exit.is_abnormal else Status.FAILED
            note = f"its session {server.exit} after the tests"
            results.record(Test(python.suite.name), Outcome(status, 0.0, note, server.transcript.recent()))
    if table := _COVERAGE_TABLE.search(executor.python_session or server.transcript.recent()):
        results.events.append(Remark(table[0]))


def _record_uncollected(python: Collection, context: RunContext, results: Results) -> None:
    for test, outcome in python.uncollected.items():
        if outcome.status.is_failure:
            context.unchecked(f"The tests in {test.id}, which pytest could not collect.")
        if matches_name(test, context.request):
            results.record(test, outcome)


def _name_missing_dependencies(context: RunContext, results: Results) -> None:
    failures = (result.output for result in results.by_id.values() if result.status is Status.FAILED)
    if names := sorted({"".join(match) for output in failures for match in _MISSING.findall(output)}):
        text = f"The tests lack these modules or fixtures: {', '.join(names[:8])}."
        context.emit(Remark(f"{text} If packages provide them, add each with --with PACKAGE."))
