"""Runs the selected tests of one build to their verdicts, and accounts for what is left when they have ended."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanrig.checkers.log_folder import log_files
from sanrig.core.events import TestsPlanned
from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import SetAside
from sanrig.core.process.resources import WINE_ASAN_MIB, default_workers
from sanrig.engine.planning.history import History
from sanrig.engine.planning.shards import Policy
from sanrig.engine.results import Results
from sanrig.engine.state_machine import Engine
from sanrig.execute import unclaimed
from sanrig.execute.context import RunContext
from sanrig.execute.dispatcher import Dispatcher
from sanrig.execute.evidence import without_preload_problem
from sanrig.execute.executor import Executor
from sanrig.execute.sweep import sweep
from sanrig.frameworks.suite import Suite

_OUTLIVED = "It came from a process that outlived this test."
_UNCLAIMED = "It came from a process that outlived its test."
_LISTED = "It happened as the program listed its cases."


def worker_count(context: RunContext) -> int:
    settings, build = context.request.settings, context.build
    is_wine_asan = build.toolchain.patches_c_library(build.profile)
    return settings.jobs or default_workers(WINE_ASAN_MIB if is_wine_asan else settings.max_rss)


def run_suites(suites: Sequence[Suite], executor: Executor, results: Results, history: History) -> None:
    context = executor.context
    request, settings = context.request, context.request.settings
    has_cases = any(suite.framework and suite.framework.boundaries for suite in suites)
    policy = Policy(
        workers=worker_count(context),
        isolate=settings.isolate == "test",
        watches_state=has_cases and executor.launcher.can_preload,
        retries=settings.retries,
        fail_fast=request.fail_fast,
        max_rss=settings.max_rss,
        timeout_factor=context.timeout_factor,
        slowdown=context.env.slowdown,
    )
    runner = next((suite.name for suite in suites if suite.runner), "")
    if ids := tuple(test.id for suite in suites for test in suite.listed):
        is_one_process = len(suites) == 1 and bool(suites[0].rules.locks)
        workers = 1 if is_one_process else policy.workers
        context.emit(TestsPlanned(context.build.profile.name, ids, workers, runner))
    elif runner:
        context.build.tree.announce(f"Running {runner}")
    for suite in suites:
        if suite.reset:
            suite.reset()
    with unclaimed.collecting(context):
        for _ in range(request.repeat):
            if not context.cancelled.is_set():
                engine = Engine(suites, results, history, policy, os.path.exists)
                Dispatcher(engine, executor, policy.workers).run()


def report_late(executor: Executor, results: Results) -> None:
    """Publish what no attempt has shown: from processes that outlived their tests, served forks or listed cases."""
    executor.launcher.close()
    programs = {job.suite.argv[:1] for job in executor.jobs.values()}
    for folder, evidence in executor.late_evidence():
        job, listed = executor.jobs.get(folder), executor.launcher.listings.get(folder)
        if listed and listed.argv[:1] not in programs:
            _set_listing_aside(folder, listed, executor.context, results)
            continue
        results.take_statements(without_preload_problem(evidence) if listed else evidence)
        for finding in evidence.findings:
            if job and len(job.tests) == 1:
                results.blame(finding, job.tests, note=_OUTLIVED)
            elif job:
                results.announce(finding, job.tests, _UNCLAIMED)
            elif not results.has_accounted_for(finding):
                results.announce(finding, (), _LISTED if listed else _UNCLAIMED)


def _set_listing_aside(folder: Path, suite: Suite, context: RunContext, results: Results) -> None:
    reason = f"{suite.name} wrote a report as it listed its cases, and none of them was selected."
    successors = frozenset({results.set_aside(SetAside(SetAsideKind.NOT_SELECTED, reason))})
    receipts = context.trail.receipts
    receipts.update(
        {path: replace(receipts[path], successors=successors) for path in log_files(folder) if path in receipts}
    )


def final_sweep(context: RunContext, results: Results) -> None:
    """Run the final sweep of the logs. Call it once every process has ended, and all is published."""
    if not context.cancelled.is_set():
        for problem in list(sweep(context.logs, context.trail, results.successors)):
            context.emit(problem)


def publish(results: Results, context: RunContext) -> None:
    for event in results.take_events():
        context.emit(event)
