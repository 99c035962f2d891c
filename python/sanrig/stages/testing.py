"""The stages after a profile's build: discover, select and run the tests."""

import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from sanrig.core import files
from sanrig.core.events import Remark, StageStarted, broadcast
from sanrig.core.frozen import frozen
from sanrig.core.model import Baseline
from sanrig.engine.planning.history import History
from sanrig.engine.planning.selection import select
from sanrig.engine.results import Results
from sanrig.execute import session
from sanrig.execute.context import RunContext
from sanrig.execute.discovery import with_cases
from sanrig.execute.executor import Executor
from sanrig.execute.launching import Launcher
from sanrig.execute.sweep import Trail
from sanrig.frameworks.suite import Suite
from sanrig.pytests.collection import Collection, collect_python
from sanrig.report import baseline
from sanrig.stages import build_findings, coverage, run_checks
from sanrig.stages.partitioning import take_share
from sanrig.stages.preparation import Prepared
from sanrig.stages.reproduce import reproduce_command


@frozen
class Found:
    """All of a build's tests."""

    suites: list[Suite]
    python: Collection | None = None


def test(prepared: Prepared, cancelled: threading.Event, known: Baseline) -> None:
    request, profile = prepared.request, prepared.build.profile
    executor = open_executor(prepared, request.report_dir / "logs", cancelled)
    results = Results(profile.name, partial(reproduce_command, request, profile), baseline.Known(known).has)
    if profile.coverage:
        coverage.reset(executor.context)
    found = discover(prepared, executor)
    suites = choose(found.suites, prepared)
    executor.launcher.watches_loader = run_checks.needs_loader_log(suites, prepared.build)
    try:
        run(suites, found.python, executor, results, prepared.history)
    finally:  # after the tests, which may hit the same bugs and name a test for them
        build_findings.report(request, profile, prepared.build.tree, prepared.finding_builder)
    if not cancelled.is_set():
        run_checks.check_reached(executor, found.suites, suites, results)
        if profile.coverage:
            coverage.measure(executor.context)
        if request.fails_allocations:
            from sanrig.trials.stage import fail_allocations

            fail_allocations(suites, executor, results)


def open_executor(prepared: Prepared, logs: Path, cancelled: threading.Event) -> Executor:
    folder = files.plain_path(logs) / prepared.build.profile.name
    folder.mkdir()
    trail = Trail()
    emit = broadcast([prepared.emit, trail])
    context = RunContext(
        prepared.request, prepared.build, prepared.env, prepared.finding_builder, folder, emit, cancelled, trail
    )
    return Executor(context, Launcher(context))


def discover(prepared: Prepared, executor: Executor) -> Found:
    context, launcher, installed = executor.context, executor.launcher, prepared.build.installed
    suites = with_cases(prepared.native_suites(), context, launcher)
    if not installed or not prepared.interpreter or prepared.request.settings.test_command:
        return Found(suites)
    prepared.emit(StageStarted(prepared.build.profile.name, "Collecting the Python tests"))
    python = collect_python(context, launcher, installed, prepared.interpreter)
    return Found([*suites, *([python.suite] if python.suite.tests else [])], python)


def choose(found: Sequence[Suite], prepared: Prepared) -> list[Suite]:
    request, emit = prepared.request, prepared.emit
    selected = select(found, request, prepared.history.failed, prepared.history.seconds)
    suites, share = take_share(selected, request, prepared.build, prepared.env)
    emit(share)
    if share.total > 1:
        total = sum(len(suite.tests) for suite in selected)
        emit(Remark(f"[{share.profile}] Partition {request.partition} has {len(share.positions):,} of {total:,} tests"))
    return suites


def run(
    suites: Sequence[Suite], python: Collection | None, executor: Executor, results: Results, history: History
) -> None:
    """However it ends, what the logs hold by then is reported."""
    context = executor.context
    if python:
        executor.launcher.python = python.server
        run_checks.record_uncollected(python, context, results)
    try:
        session.run_suites(suites, executor, results, history)
    finally:
        if python:
            session.close_python(python, executor, results)
            run_checks.name_missing_dependencies(context, results)
        session.report_late(executor, results)
        session.publish(results, context)
        history.learn(results.by_id.values())
        run_checks.state_limits(context, suites)
    session.check_books(context, results)
