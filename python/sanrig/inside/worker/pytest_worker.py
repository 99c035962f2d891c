"""Runs pytest for sanrig. `sanrig.pytests.framework` reads what it prints.

With no job it lists the tests and waits for one, which it runs itself or in a forked child. Tests run in pytest's own
loop, except when the leak check repeats them.
"""

from __future__ import annotations

import gc
import os
import sys
import time
import traceback
from collections.abc import Generator, Sequence
from functools import partial
from typing import Any

import pytest

from .. import bootstrap
from ..leaks.counts import code_of, nearby
from ..leaks.ownership import tests_installed_packages
from ..protocol import ModeName, RunResult, StatusName, TopicName
from . import naming, pytest_compat, python_stack
from .collecting import ProjectFiles, UnittestTests
from .jobs import TEXT_LIMIT, BaseWorker, read_job

NOT_COLLECTED = "pytest listed it, but did not collect it in the process that was to run it"
GIL_ENABLED = "Running without the GIL: a module or a setting has turned it on. PYTHON_GIL=0 keeps it off."
NOT_STARTED = "pytest collected it, and its session ran no test"


class Worker(BaseWorker):
    def __init__(self, job_file: str | None) -> None:
        super().__init__()
        self.job = read_job(job_file) if job_file else None
        self.has_failures = False
        self._is_rerun = bool(os.environ.pop("SANRIG_RERUN", None))
        self._is_fork = self._uses_xdist = self._has_started = self._was_interrupted = False
        self._items: dict[str, pytest.Item] = {}
        self._names: dict[pytest.Item, str] = {}  # of the tests that pytest's own loop is to run
        self._reports: list[pytest.TestReport] = []
        self._server = None
        if descriptor := os.environ.pop("SANRIG_FORK_SERVER", None):
            from .forking import ForkServer

            self._server = ForkServer(int(descriptor))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, parser: pytest.Parser
    ) -> Generator[None, Any, None]:
        pytest_compat.accept_cache_dir(early_config, parser)
        if self._is_rerun:
            pytest_compat.measure_no_coverage(early_config)
        if not tests_installed_packages():
            pytest_compat.ignore_failing_conftests(early_config, partial(self.say, "unchecked", ""))
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        self._uses_xdist = pytest_compat.uses_xdist(config)
        pytest_compat.disable_own_scheduling(config)
        if self._is_rerun:
            config.option.xmlpath = None  # the session's JUnit file stays
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        pytest_compat.relax_deadlines()
        pytest_compat.keep_referrers_visible()
        pytest_compat.stay_out_of_coverage(session.config)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.has_failures |= report.failed
        if self.job is None and not report.passed:
            topic: TopicName = "collection-failed" if report.failed else "collection-skipped"
            self.say(topic, report.nodeid, _explain(report))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None, Any, None]:
        """Select the job's tests before any plugin takes note of what is going to run."""
        if sys.exc_info()[0] is None:  # pytest also calls this as it gives up
            self._items = naming.by_name(session.items, self.settings.listing)
            self.leak_check.settle()
            if self.job is None:
                self._await_job(session.config)
            self._select(session)
        yield

    def _await_job(self, config: pytest.Config) -> None:
        is_split = self.settings.split or self._uses_xdist
        for name in () if self._is_rerun else self._items:
            self.say("collected", name)
        if is_split and not pytest_compat.judges_its_session(config):
            self.say("may-split")
        self.say("ready")
        pid = os.getpid()
        arguments = self._server.serve(may_fork=is_split or self._is_rerun) if self._server else None
        if arguments:
            self.job, self._is_fork = read_job(arguments[0]), os.getpid() != pid
        if self._is_fork:
            pytest_compat.begin_child(config)

    def _select(self, session: pytest.Session) -> None:
        wanted = self.job.tests if self.job else ()
        selected = {self._items[name]: name for name in wanted if name in self._items}
        if self.job and self.job.mode == "run":
            self._names = selected
        others = [item for item in session.items if item not in selected]
        session.items[:] = selected
        if others and not self._is_fork:  # only the end of a session has a use for them
            session.config.hook.pytest_deselected(items=others)

    @pytest.hookimpl(hookwrapper=True, specname="pytest_runtestloop")
    def pytest_runtestloop_watched(self, session: pytest.Session) -> Generator[None, Any, None]:
        if self.job:
            self.say("running")
        outcome = yield
        if self.job and self.job.mode == "run" and not self._was_interrupted:
            self._end_run(self.job.tests)
        if self._is_fork:
            from .forking import leave

            if outcome.excinfo:
                traceback.print_exception(*outcome.excinfo)
            pytest_compat.end_child(session.config)
            bootstrap.log_loaded()
            leave(int(bool(outcome.excinfo)))
        if self.job:
            gc.unfreeze()  # frozen cycles would outlive the interpreter, with the device memory that they hold

    def _end_run(self, wanted: Sequence[str]) -> None:
        for name in () if self._has_started else wanted:  # otherwise sanrig would start a process for each
            self.say_started(name)
            why = NOT_STARTED if name in self._items else NOT_COLLECTED
            self.say_finished(name, RunResult("not-run", 0.0, why))
        if "t" in getattr(sys, "abiflags", "") and getattr(sys, "_is_gil_enabled", bool)():
            self.say("unchecked", "", GIL_ENABLED)
        self.conclude([], "run")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool | None:
        """Replace pytest's loop in a job that repeats its tests."""
        if not self.job or self.job.mode == "run":
            return None
        self.run_job([name for name in self.job.tests if name in self._items], self.job)
        return True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        name = self._names.get(item)
        if name is None:
            yield
            return
        self._has_started = True
        self.say_started(name)
        started = time.perf_counter()
        with self.leak_check.watching(name, "run", False):
            self._was_interrupted = bool((yield).excinfo)
        if not self._was_interrupted:
            self.say_finished(name, self._take_outcome(item, started))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        """Tag a shared fixture's teardown with the test that set it up, since it runs in whichever test comes last."""
        if fixturedef.scope == "function":
            yield
            return
        begin, end = self.leak_check.lend_tag()
        fixturedef.addfinalizer(end)  # finalizers run in reverse
        yield
        fixturedef.addfinalizer(begin)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        """Wrap the test's own code, so that counts are read close to it. pytest changes them too."""
        runtest = item.runtest

        def find_nearby() -> list[Any]:
            return nearby(getattr(item, "obj", None), (getattr(item, "funcargs", None) or {}).values())

        vars(item)["runtest"] = partial(self.leak_check.call, runtest, find_nearby, code_of(getattr(item, "obj", None)))
        yield
        vars(item).pop("runtest", None)

    def run_test(self, name: str, following: str | None, mode: ModeName, traced: bool) -> RunResult:
        item = self._items[name]
        stop: Any = item.parent if following == name else self._items.get(following or "")
        started = time.perf_counter()
        with self.leak_check.watching(name, mode, traced):
            item.ihook.pytest_runtest_protocol(item=item, nextitem=stop)
        outcome = self._take_outcome(item, started)
        pytest_compat.forget_results(item)
        return outcome

    def _take_outcome(self, item: pytest.Item, started: float) -> RunResult:
        seconds = time.perf_counter() - started
        status, text = _outcome(self._reports)
        self._reports.clear()
        if status == "failed":
            self.has_failures = True
            self.leak_check.note_failure()
        pytest_compat.release_objects(item)
        return RunResult(status, seconds, text)

    def leave_test(self, name: str, following: str | None) -> str:
        try:
            self._items[name].session._setupstate.teardown_exact(self._items.get(following or ""))
        except (Exception, pytest.fail.Exception, pytest.skip.Exception):
            self.has_failures = True
            return traceback.format_exc()[-TEXT_LIMIT:]
        return ""


def _outcome(reports: list[pytest.TestReport]) -> tuple[StatusName, str]:
    if failed := [report for report in reports if report.failed]:
        return "failed", "\n".join(map(_explain, failed))[-TEXT_LIMIT:]
    # An expected failure has run. A skipped subtest leaves the rest of its test to pass.
    ran = any(r.when == "call" and (r.passed or hasattr(r, "wasxfail")) for r in reports)
    skipped = [report for report in reports if report.skipped]
    if ran:
        return "passed", ""
    return "skipped", _explain(skipped[0]) if skipped else ""


def _explain(report: pytest.TestReport | pytest.CollectReport) -> str:
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2])
    return "\n".join([report.longreprtext, *(f"--- {title}\n{text}" for title, text in report.sections)])[-TEXT_LIMIT:]


def main() -> int:
    sys.dont_write_bytecode = tests_installed_packages()  # otherwise bytecode goes to sanrig's own folder
    logs = os.environ.get("SANRIG_LOGS")
    if os.name == "posix" and logs:
        from .forking import redirect_reports

        redirect_reports(os.path.join(logs, "sanitizer"))
    python_stack.offer()
    worker = Worker(sys.argv[1] if len(sys.argv) > 1 else None)
    sys.argv[1:] = worker.settings.arguments
    plugins: list[object] = [worker, UnittestTests()]
    if not tests_installed_packages():  # otherwise it is the user's own command
        plugins.append(ProjectFiles(worker.settings.ignore, partial(worker.say, "vendored")))
    if os.environ.get("SANRIG_TRIALS"):
        from .trials import TrialBoundaries

        plugins.append(TrialBoundaries(worker.job.tests if worker.job else ()))
    code = pytest.main(plugins=plugins)
    # sanrig has heard of the tests that failed or did not run. What is left is the verdict of the session's hooks.
    if code == pytest.ExitCode.TESTS_FAILED and worker.has_failures:
        return 0
    return 0 if code == pytest.ExitCode.NO_TESTS_COLLECTED and worker.job else int(code)
