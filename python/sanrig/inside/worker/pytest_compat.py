"""Adapts pytest, and the plugins that a project brings, to running under sanrig."""

from __future__ import annotations

import faulthandler
import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from _pytest.config import ConftestImportFailure


def uses_xdist(config: pytest.Config) -> bool:
    """Whether the project's options spread its tests over several processes."""
    options = vars(config.option)
    return options.get("numprocesses") not in (None, 0, 1) or len(options.get("tx") or ()) > 0


def disable_own_scheduling(config: pytest.Config) -> None:
    """Turn off xdist and --maxfail, because sanrig starts the processes and decides when to stop."""
    if hasattr(config.option, "numprocesses"):  # pytest-xdist
        config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []
    config.option.maxfail, config.option.continue_on_collection_errors = 0, True


def accept_cache_dir(config: pytest.Config, parser: pytest.Parser) -> None:
    """Declare the cache_dir option that sanrig sets, which a pytest with its cache turned off does not know."""
    if not config.pluginmanager.has_plugin("cacheprovider"):
        parser.addini("cache_dir", "Not used.")


def measure_no_coverage(config: pytest.Config) -> None:
    """Turn pytest-cov off in a rerun, where it would replace the session's data with that of a few tests."""
    config.known_args_namespace.cov_source = []


def ignore_failing_conftests(config: pytest.Config, on_failure: Callable[[str], None]) -> None:
    """Ignore a conftest.py that fails to load under --pyargs.

    With no path, pytest still loads test*/conftest.py, which may be that of a vendored library.
    """
    options, manager = config.known_args_namespace, config.pluginmanager
    load = getattr(manager, "_loadconftestmodules", None)
    if not load or not options.pyargs or any(os.path.exists(name.partition("::")[0]) for name in options.file_or_dir):
        return

    def load_if_possible(path: Path, *arguments: Any, **keywords: Any) -> None:
        try:
            load(path, *arguments, **keywords)
        except ConftestImportFailure as failure:
            folder = failure.path.parent
            if folder.parent != config.invocation_params.dir:
                raise
            on_failure(f"{folder.name}/{failure.path.name}, which fails to load and was left out.")

    vars(manager)["_loadconftestmodules"] = load_if_possible


def relax_deadlines() -> None:
    faulthandler.disable()  # it would catch a crash before the sanitizer does
    if "_hypothesis_pytestplugin" in sys.modules:
        from hypothesis import HealthCheck, settings

        # Instrumented code is slow, and a test may be run several times.
        checks = [check for check in HealthCheck if check.name in ("too_slow", "differing_executors")]
        settings.register_profile("sanrig", settings.default, deadline=None, suppress_health_check=checks)
        settings.load_profile("sanrig")


def keep_referrers_visible() -> None:
    """Make gc.get_referrers, which hypothesis calls, see the objects that sanrig has frozen for speed."""
    search = gc.get_referrers

    def get_referrers(*objects: Any) -> list[Any]:
        gc.unfreeze()
        return [referrer for referrer in search(*objects) if referrer is not objects]

    gc.get_referrers = get_referrers


def stay_out_of_coverage(config: pytest.Config) -> None:
    """Leave this package out of pytest-cov's report, although it lies under the project's folder."""
    controller = getattr(config.pluginmanager.get_plugin("_cov"), "cov_controller", None)
    if reporter := getattr(controller, "combining_cov", None):
        reporter.set_option("report:omit", [*(reporter.get_option("report:omit") or ()), "*/sanrig_inside/*"])


def judges_its_session(config: pytest.Config) -> bool:
    """Whether the project has a hook that sees what all its tests have done, and may fail the run for it."""
    codes = (getattr(hook.function, "__code__", None) for hook in config.hook.pytest_sessionfinish.get_hookimpls())
    paths = (Path(code.co_filename) for code in codes if code)
    return any(path.name == "conftest.py" or "site-packages" not in path.parts for path in paths)


def begin_child(config: pytest.Config) -> None:
    factory: Any = getattr(config, "_tmp_path_factory", None)
    if factory and factory._given_basetemp:  # each child would empty the one folder
        factory._given_basetemp.mkdir(parents=True, exist_ok=True)
        factory._given_basetemp = Path(factory._given_basetemp, str(os.getpid()))
    if coverage := config.pluginmanager.get_plugin("_cov"):
        coverage.pid = os.getpid()  # or pytest-cov before 7 would start a second measurement, which ends the first


def end_child(config: pytest.Config) -> None:
    """Do the work of the hooks that end a session, which a forked child never reaches."""
    factory: Any = getattr(config, "_tmp_path_factory", None)
    if factory and hasattr(factory, "_exit_stack"):
        factory._exit_stack.close()
    controller = getattr(config.pluginmanager.get_plugin("_cov"), "cov_controller", None)
    if controller:  # pytest-cov; the server combines the files
        controller.cov.stop()
        controller.cov.save()


def release_objects(item: pytest.Item) -> None:
    """Drop the objects that pytest keeps of a test that has run. They would hide leaks."""
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    if getattr(item, "_instance", None) is not None:  # each run gets a fresh instance of its class
        vars(item).pop("_instance")
        item._obj = None  # type: ignore[attr-defined]


def forget_results(item: pytest.Item) -> None:
    """Drop what pytest keeps for its own summary. In a test that is repeated, it would look like growth."""
    item._report_sections.clear()
    item.user_properties.clear()
    if reporter := item.config.pluginmanager.get_plugin("terminalreporter"):
        reporter.stats.clear()
    del (item.config.hook.pytest_warning_recorded._call_history or [])[:]
