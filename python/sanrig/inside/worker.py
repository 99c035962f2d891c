"""Runs pytest for sanrig: collects once, then runs the tests of a job, here or in a forked child.

With no job it lists the tests. `sanrig.frameworks.pytest` reads what it prints.
"""

from __future__ import annotations

import gc
import os
import sys
import time
import traceback
from collections.abc import Generator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pytest

from . import bootstrap, config, pytest_compat, python_stack
from .counts import code_of, nearby
from .jobs import TEXT_LIMIT, Outcome, Runner, read_job
from .ownership import tests_installed_packages

UNITTEST_FILES = ("test.py", "tests.py")
# Without 'testpaths', pytest would look in these too.
NOT_OWN_TESTS = {
    *("3rdparty", "third_party", "third-party", "thirdparty", "deps", "extern", "external", "subprojects", "vendor"),
    *("vendored", "_vendor", "_vendored", "vendors", "externals", "submodules", "3rd_party", "3rd-party"),
    *("bench", "benches", "benchmark", "benchmarks", "doc", "docs", "examples", "pybind11", "nanobind"),
}
NOT_COLLECTED = "pytest listed it, but did not collect it in the process that was to run it"
_real = lru_cache(maxsize=None)(Path.resolve)


class Worker(Runner):
    def __init__(self, job_file: str | None) -> None:
        super().__init__()
        self.job = read_job(job_file) if job_file else None
        self._items: dict[str, pytest.Item] = {}
        self._reports: list[pytest.TestReport] = []
        self.has_failures = self.has_run_job = False
        self._server = None
        if descriptor := os.environ.pop("SANRIG_FORK_SERVER", None):
            from .forking import ForkServer

            self._server = ForkServer(int(descriptor))

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> None:
        if not tests_installed_packages():
            pytest_compat.forgive_stray_conftests(early_config, partial(self.say, "unchecked", ""))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        pytest_compat.take_charge(config)
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        pytest_compat.make_patient()
        pytest_compat.keep_referrers_visible()
        pytest_compat.stay_out_of_coverage(session.config)

    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        if tests_installed_packages():  # the user's own command
            return None
        if str(collection_path) in self.settings["ignore"]:
            return True
        is_guess = config.args_source.name in ("INVOCATION_DIR", "INCOVATION_DIR")  # as pytest 7 spells it
        if is_guess and collection_path.name in NOT_OWN_TESTS and "test" not in collection_path.parent.name:
            if self.job is None and any(any(collection_path.rglob(name)) for name in config.getini("python_files")):
                self.say("unchecked", "", f"Tests under {collection_path.name}/ were left out; name it after --.")
            return True
        return None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Module | None:
        """A project that does not name its test files may leave one that only unittest would find."""
        is_usual = parent.config.getini("python_files") == ["test_*.py", "*_test.py"]
        is_passed_over = is_usual and file_path.name in UNITTEST_FILES and not parent.session.isinitpath(file_path)
        if is_passed_over and b"TestCase)" in file_path.read_bytes():
            return pytest.Module.from_parent(parent, path=file_path)
        return None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.has_failures |= report.failed
        if self.job is None and not report.passed:
            self.say(f"collection-{report.outcome}", report.nodeid, _explain(report))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        """A shared fixture is torn down in whichever test comes last. Its blocks belong to the one that set it up."""
        if fixturedef.scope == "function":
            yield
            return
        begin, end = self.leak_check.lend_tag()
        fixturedef.addfinalizer(end)  # finalizers run in reverse
        yield
        fixturedef.addfinalizer(begin)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._items = _by_unique_id(session.items)
        self.leak_check.settle()
        if self.job is not None:
            self._run_job(self.job)
            return True
        for name in self._items:
            self.say("collected", name)
        if pytest_compat.judges_its_session(session.config):
            self.say("judges-session", "")
        self.say("ready", "")
        if self._server and (arguments := self._server.serve()):
            from .forking import leave

            with pytest_compat.in_child(session.config):
                self._run_job(read_job(arguments[0]))
            bootstrap.log_loaded()
            leave()
        return True

    def _run_job(self, job: dict[str, Any]) -> None:
        self.has_run_job = True
        names = [name for name in job["tests"] if name in self._items]
        if not names and job["mode"] == "run":  # otherwise sanrig would start a process for each
            for name in job["tests"]:
                self.say("started", name)
                self.say("finished", name, "not-run", 0.0, NOT_COLLECTED)
        self.run_job(names, job)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        """Counts are read close to the test's own code, because pytest changes them too."""
        runtest = item.runtest

        def find_nearby() -> list[Any]:
            return nearby(getattr(item, "obj", None), (getattr(item, "funcargs", None) or {}).values())

        vars(item)["runtest"] = partial(self.leak_check.call, runtest, find_nearby, code_of(getattr(item, "obj", None)))
        yield
        vars(item).pop("runtest", None)

    def run_test(self, name: str, following: str | None, mode: str, traced: bool) -> Outcome:
        item = self._items[name]
        stop: Any = item.parent if following == name else self._items.get(following or "")
        started = time.perf_counter()
        with self.leak_check.watching(name, mode, traced):
            item.ihook.pytest_runtest_protocol(item=item, nextitem=stop)
        seconds = time.perf_counter() - started
        status, text = _outcome(self._reports)
        self._reports.clear()
        if status == "failed":
            self.has_failures = True
            self.leak_check.note_failure()
        pytest_compat.forget(item, thoroughly=mode != "run")
        return Outcome(status, seconds, text)

    def leave_test(self, name: str, following: str | None) -> str:
        try:
            self._items[name].session._setupstate.teardown_exact(self._items.get(following or ""))
        except (Exception, pytest.fail.Exception, pytest.skip.Exception):
            self.has_failures = True
            return traceback.format_exc()[-TEXT_LIMIT:]
        return ""


def _by_unique_id(items: list[pytest.Item]) -> dict[str, pytest.Item]:
    found: dict[str, pytest.Item] = {}
    for item in items:
        name = _portable_id(item)
        found[f"{name}#{len(found)}" if name in found else name] = item
    return found


def _portable_id(item: pytest.Item) -> str:
    """A test inside an installed package is named from its package, wherever the environment lies."""
    site = config.read("host").get("site")
    if not site or "site-packages" not in item.path.parts or not _real(item.path).is_relative_to(_real(Path(site))):
        return item.nodeid
    _, separator, rest = item.nodeid.partition("::")
    return f"{_real(item.path).relative_to(_real(Path(site))).as_posix()}{separator}{rest}"


def _outcome(reports: list[pytest.TestReport]) -> tuple[str, str]:
    if failed := [report for report in reports if report.failed]:
        return "failed", "\n".join(map(_explain, failed))[-TEXT_LIMIT:]
    # An expected failure has run. A skipped subtest leaves the rest of its test to pass.
    ran = any(r.when == "call" and (r.passed or hasattr(r, "wasxfail")) for r in reports)
    skipped = [report for report in reports if report.skipped]
    return ("passed", "") if ran else ("skipped", _explain(skipped[0]) if skipped else "")


def _explain(report: pytest.TestReport | pytest.CollectReport) -> str:
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2])
    return "\n".join([report.longreprtext, *(f"--- {title}\n{text}" for title, text in report.sections)])[-TEXT_LIMIT:]


def main() -> int:
    sys.dont_write_bytecode = tests_installed_packages()  # otherwise bytecode goes to sanrig's own folder
    if os.name == "posix" and (logs := os.environ.get("SANRIG_LOGS")):
        from .forking import redirect_reports

        redirect_reports(os.path.join(logs, "sanitizer"))
    python_stack.offer()
    worker = Worker(sys.argv[1] if len(sys.argv) > 1 else None)
    sys.argv[1:] = config.read("worker")["arguments"]
    plugins: list[object] = [worker]
    if os.environ.get("SANRIG_ALLOCATIONS"):
        from .allocations import Refusals

        plugins.append(Refusals(worker.job["tests"] if worker.job else ()))
    code = pytest.main(plugins=plugins)
    if worker.has_run_job:
        gc.unfreeze()  # frozen cycles would outlive the interpreter, with the device memory that they hold
    # sanrig has heard of the tests that failed. What is left is the verdict of the session's hooks.
    return 0 if code == pytest.ExitCode.TESTS_FAILED and worker.has_failures else int(code)
