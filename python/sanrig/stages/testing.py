"""The stages after a profile's build: discover, select and run the tests."""

import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from sanrig.core import files
from sanrig.core.events import Remark, broadcast
from sanrig.core.model import Baseline
from sanrig.engine.planning.history import History
from sanrig.engine.planning.selection import select
from sanrig.engine.results import Results
from sanrig.execute import session
from sanrig.execute.context import RunContext
from sanrig.execute.executor import Executor
from sanrig.execute.launching import Launcher
from sanrig.execute.resident import Resident
from sanrig.execute.sweep import Trail
from sanrig.frameworks.suite import Suite
from sanrig.report import baseline
from sanrig.stages import build_findings, coverage, run_checks
from sanrig.stages.discovery import discover
from sanrig.stages.history_file import load_history, save_history
from sanrig.stages.partitioning import take_share
from sanrig.stages.preparation import Prepared
from sanrig.stages.reproduce import reproduce_command


def test(prepared: Prepared, cancelled: threading.Event, known: Baseline) -> None:
    request, build, profile = prepared.request, prepared.build, prepared.build.profile
    executor = open_executor(prepared, request.report_dir / "logs", cancelled)
    context = executor.context
    results = Results(profile.name, partial(reproduce_command, request, profile), baseline.BaselineMatcher(known).has)
    if profile.coverage:
        coverage.reset(context)
    found, history = discover(executor), load_history(request, build.tree)
    suites = choose(found.suites, context, history)
    executor.launcher.watches_loader = run_checks.needs_loader_log(suites, build)
    try:
        run(suites, found.residents, executor, results, history)
    finally:  # after the tests, which may hit the same bugs and name a test for them
        build_findings.report(request, profile, build.tree, context.finding_builder)
    if not cancelled.is_set():
        run_checks.check_reached(executor, found, suites, results)
        if profile.coverage:
            coverage.measure(context)
        if request.fails_allocations:
            from sanrig.trials.allocations.stage import fail_allocations

            fail_allocations(suites, executor, results)


def open_executor(prepared: Prepared, logs: Path, cancelled: threading.Event) -> Executor:
    build, trail = prepared.build, Trail()
    folder = files.plain_path(logs) / build.profile.name
    folder.mkdir()
    emit = broadcast([build.tree.emit, trail])
    context = RunContext(
        prepared.request, build, prepared.env, prepared.finding_builder, folder, emit, cancelled, trail
    )
    return Executor(context, Launcher(context))


def choose(found: Sequence[Suite], context: RunContext, history: History) -> list[Suite]:
    request, emit = context.request, context.emit
    selected = select(found, request, history.failed, history.seconds)
    suites, share = take_share(selected, request, context.build, context.env)
    emit(share)
    if share.total > 1:
        total = sum(len(suite.tests) for suite in selected)
        emit(Remark(f"[{share.profile}] Partition {request.partition} has {len(share.positions):,} of {total:,} tests"))
    return suites


def run(
    suites: Sequence[Suite], residents: Sequence[Resident], executor: Executor, results: Results, history: History
) -> None:
    """However it ends, what the logs hold by then is reported."""
    context = executor.context
    for resident in residents:
        resident.begin(executor, results)
    try:
        session.run_suites(suites, executor, results, history)
    finally:
        for resident in residents:
            resident.end(executor, results)
        session.report_late(executor, results)
        session.publish(results, context)
        history.learn(results.by_id.values())
        save_history(context.request, context.build.tree, history)
        run_checks.state_limits(context, suites)
    session.final_sweep(context, results)
