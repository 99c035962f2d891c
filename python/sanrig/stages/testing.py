"""The stages after a profile's build: discover, select and run the tests."""

import re
import threading
from collections.abc import Sequence, Set
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sanrig.core import files
from sanrig.core.events import Emit, Remark, broadcast
from sanrig.core.model import Baseline
from sanrig.engine.planning.history import History
from sanrig.engine.planning.selection import narrow, select
from sanrig.engine.results import Results
from sanrig.execute import session
from sanrig.execute.context import RunContext
from sanrig.execute.executor import Executor
from sanrig.execute.resident import Resident
from sanrig.execute.sweep import Trail
from sanrig.frameworks.suite import Suite
from sanrig.report import baseline
from sanrig.stages import build_findings, coverage, run_checks
from sanrig.stages.discovery import discover, start_residents
from sanrig.stages.history_file import load_history, save_history
from sanrig.stages.partitioning import take_share
from sanrig.stages.preparation import Prepared
from sanrig.stages.reproduce import reproducer

if TYPE_CHECKING:
    from sanrig.stages.pools import PoolCheck


def test(prepared: Prepared, cancelled: threading.Event, known: Baseline) -> None:
    request, build, profile = prepared.request, prepared.build, prepared.build.profile
    executor = open_executor(prepared, request.report_dir / "logs", cancelled)
    context = executor.context
    results = Results(profile.name, reproducer(request, profile), baseline.BaselineMatcher(known).has)
    if profile.coverage:
        coverage.reset(context)
    with _pool_check(context) as pools:
        found, history = discover(executor), load_history(request, build.tree)
        suites = choose(found.suites, context, history)
        run_checks.check_parallel_threads(context, found.suites)
        executor.launcher.watches_loader = run_checks.needs_loader_log(suites, build)
        try:
            run(suites, found.residents, executor, results, history)
        finally:  # after the tests, which may hit the same bugs and name a test for them
            build_findings.report(request, profile, build.tree, context.finding_builder)
        if cancelled.is_set():
            return
        run_checks.check_reached(executor, found, suites, results)
        if profile.coverage:
            coverage.measure(context)
        if pools:
            pools.run(results, partial(_run_again, context, suites))
    if request.fails_allocations and not cancelled.is_set():
        from sanrig.trials.allocations.stage import fail_allocations

        fail_allocations(suites, executor, results)
    if request.delays_threads and not cancelled.is_set():
        from sanrig.trials.delays.stage import delay_threads

        delay_threads(suites, executor, results)
    if results.fails_run or results.doubts:
        from sanrig.stages.plain_build import judge_tests

        judge_tests(context, results, history)


def _pool_check(context: RunContext) -> AbstractContextManager["PoolCheck | None"]:
    if not context.build.profile.pools:
        return nullcontext()
    from sanrig.stages.pools import surveying

    return surveying(context)


def _run_again(first: RunContext, selected: Sequence[Suite], tests: Set[str] | None, name: str, emit: Emit) -> None:
    """Run these of the selected tests, or for None all, with books and logs of their own. Only `emit` hears of it."""
    trail, profile = Trail(), first.build.profile
    folder = first.logs.with_name(f"{first.logs.name}-{name}")
    folder.mkdir()
    request = replace(first.request, fail_fast=False, repeat=1)
    context = RunContext(
        request, first.build, first.env, first.finding_builder, folder, broadcast([emit, trail]), first.cancelled, trail
    )
    executor = Executor(context)
    history, residents = load_history(request, first.build.tree), start_residents(executor)
    chosen = {test for suite in selected for test in suite.tests}
    renewed = narrow([resident.suite for resident in residents], lambda _, test: test in chosen)
    names = {resident.suite.name for resident in residents}
    suites = [*(suite for suite in selected if suite.name not in names), *renewed]
    if tests is not None:
        pattern = "|".join(f"^{re.escape(test)}$" for test in tests)
        suites = select(suites, replace(request, pattern=pattern, rerun_failed=False), set(), tests)
    results = Results(profile.name, reproducer(first.request, profile), lambda _: False)
    _run_to_the_end(suites, residents, executor, results, history)
    session.final_sweep(context, results)


def open_executor(prepared: Prepared, logs: Path, cancelled: threading.Event) -> Executor:
    build, trail = prepared.build, Trail()
    folder = files.plain_path(logs) / build.profile.name
    folder.mkdir()
    emit = broadcast([build.tree.emit, trail])
    context = RunContext(
        prepared.request, build, prepared.env, prepared.finding_builder, folder, emit, cancelled, trail
    )
    return Executor(context)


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
    context = executor.context
    try:
        _run_to_the_end(suites, residents, executor, results, history)
    finally:
        history.learn(results.by_id.values())
        save_history(context.request, context.build.tree, history)
        run_checks.state_limits(context, suites)
    session.final_sweep(context, results)


def _run_to_the_end(
    suites: Sequence[Suite], residents: Sequence[Resident], executor: Executor, results: Results, history: History
) -> None:
    """However it ends, what the logs hold by then is reported."""
    for resident in residents:
        resident.begin(executor, results)
    try:
        session.run_suites(suites, executor, results, history)
    finally:
        for resident in residents:
            resident.end(executor, results)
        session.report_late(executor, results)
        session.publish(results, executor.context)
