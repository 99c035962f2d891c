"""Runs the processes of surveys and trials, within a time budget, and accounts for them."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sanrig.build.shared_cache import shared_folder
from sanrig.build.workspace import cache_dir
from sanrig.core.events import Progress
from sanrig.core.frozen import frozen
from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import Finding, SetAside, Status
from sanrig.engine.accounting import Accounts, failures_of
from sanrig.engine.attempt import Attempt
from sanrig.engine.job import Job, RunOptions
from sanrig.engine.results import Results
from sanrig.execute import unclaimed
from sanrig.execute.executor import Executor
from sanrig.execute.session import final_sweep, publish, report_late, worker_count
from sanrig.findings.roles import Roles
from sanrig.findings.symbols.symbolizer import Symbolizer
from sanrig.frameworks.suite import Suite, Test
from sanrig.trials.calls import CallFinder
from sanrig.trials.candidates import Candidates, TestProcess
from sanrig.trials.protocol import Mode, Modules, Plan, ProcessLog, parse_log
from sanrig.trials.site_kind import SiteKind

LEAST_TRIAL_SECONDS = 20
SLOWDOWN = 5  # of a test while its stacks are taken

Task = tuple[Suite, Callable[[], None]]


@frozen
class Survey:
    """The sites that one process reached: a native test's, or that of all pytest's."""

    suite: Suite
    tests: tuple[Test, ...]
    log: ProcessLog
    failed: tuple[Test, ...] = ()  # they may have stopped short of their sites


class TrialRun(NamedTuple):
    """One process that had the library."""

    attempt: Attempt
    log: ProcessLog
    folder: Path  # of the library's plan and logs


class Trials:
    def __init__(
        self, kind: SiteKind, suites: Sequence[Suite], executor: Executor, results: Results, budget: float | None
    ) -> None:
        self.kind, self.results, self._executor = kind, results, executor
        self.context = context = executor.context
        self.candidates, self.workers = Candidates(suites, executor, results), worker_count(context)
        self.accounts, self.lock = Accounts(results), threading.Lock()  # the lock is for the accounts and the results
        symbolizer = Symbolizer(shared_folder(cache_dir(context.request)) / "symbols")
        roles = Roles(context.request.settings.test_sources)
        self.finder = CallFinder(symbolizer, context.finding_builder.sources, roles)
        built = frozenset(str(artifact.path.resolve()) for artifact in context.build.all_artifacts)
        self.modules = Modules(built, str(context.build.tree.native.resolve()))
        self.active: set[Path] = set()  # the folders of the running processes
        self._hosts: set[Suite] = set()  # their programs are not instrumented, and load code that is
        self._library = kind.compile_library(context.build)
        self._deadline = budget and time.monotonic() + budget

    @property
    def has_time(self) -> bool:
        is_late = self._deadline is not None and time.monotonic() >= self._deadline
        return not is_late and not self.context.cancelled.is_set()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Set the tests' fixtures up again for the block. After it, count whatever is still open in the accounts."""
        suites = self.candidates.passing_suites
        try:
            with unclaimed.collecting(self.context):
                self._run_plainly([suite for suite in suites if suite.rules.fixtures_setup])
                yield
                self._run_plainly([suite for suite in suites if suite.rules.fixtures_cleanup])
        finally:
            self.accounts.close((), was_stopped=False)
            report_late(self._executor, self.results)
            publish(self.results, self.context)
        final_sweep(self.context, self.results)
        if self.context.cancelled.is_set():
            self.context.unchecked(f"The {self.kind.noun}s that were left when the run was stopped.")

    def survey(self, processes: Sequence[TestProcess]) -> list[Survey]:
        found: dict[int, Survey] = {}

        def survey_one(number: int) -> None:
            found[number] = self._survey(*processes[number])

        tasks = [(suite, partial(survey_one, number)) for number, (suite, _) in enumerate(processes)]
        self.work(tasks, lambda: f"{len(found):,} of {len(tasks):,} test processes")
        return [found[number] for number in sorted(found)]

    def run(
        self, suite: Suite, tests: tuple[Test, ...], plan: Plan, reason: str, own_leak_check: bool = False
    ) -> TrialRun:
        """Run tests with the library. The caller has to enter the attempt into the accounts."""
        limit = LEAST_TRIAL_SECONDS + int(SLOWDOWN * max(self.candidates.seconds[test] for test in tests))
        plan = replace(plan, is_pytest=suite.is_python, deadline=self._deadline, trial_seconds=limit)
        folder = self.context.new_log_folder()
        (folder / "plan").write_bytes(plan.render())
        options = RunOptions(
            preload_runtime=suite in self._hosts,
            timeout_factor=limit * (plan.forks + 1) / self.context.time_limit(suite),
            adjust=partial(self.kind.with_library, library=self._library, plan=folder, is_python=suite.is_python),
            is_trial=own_leak_check,
        )
        self.active.add(folder)
        try:
            attempt = self._executor.run(Job(suite, tests, options, reason))
        finally:
            self.active.remove(folder)
        log = folder / "log"
        text = log.read_text("utf-8", "surrogateescape") if log.exists() else ""
        return TrialRun(attempt, parse_log(text), folder)

    def enter(self, attempt: Attempt) -> None:
        """Account for a process that no trial disturbed. Its reports count, but a test need not pass twice."""
        with self.lock:
            attempt = without_findings(attempt, self.results.has_accounted_for)
            self.accounts.enter(attempt)
            reason = f"It failed when it was run again for {self.kind.option}."
            if attempt.findings or attempt.lacked_runtime:
                return
            if failures := failures_of(attempt):
                tests = tuple(sorted(test.id for test in failures if isinstance(test, Test)))
                self.accounts.excuse(attempt, failures, SetAside(SetAsideKind.FAILED_WHEN_REPEATED, reason, tests))

    def report(self, suite: Suite, test: Test, findings: Sequence[Finding]) -> None:
        """Publish what a trial has caused. The caller holds the lock."""
        for finding in findings:
            self.accounts.report(suite, finding, [test])
        publish(self.results, self.context)
        if self.results.fails_run and self.context.request.fail_fast:
            self.context.cancelled.set()

    def work(self, tasks: Sequence[Task], progress: Callable[[], str]) -> None:
        """Start the tasks in their order, until time is up. Tests that CTest would keep apart run one at a time."""
        self._in_parallel([task for suite, task in tasks if not _is_tied(suite)], self.workers, progress)
        self._in_parallel([task for suite, task in tasks if _is_tied(suite)], 1, progress)

    def _in_parallel(self, tasks: Sequence[Callable[[], None]], workers: int, progress: Callable[[], str]) -> None:
        def run(task: Callable[[], None]) -> None:
            if self.has_time:
                task()

        with ThreadPoolExecutor(workers) as pool:
            futures = [pool.submit(run, task) for task in tasks]
            try:
                while wait(futures, timeout=0.5).not_done:
                    self.context.emit(Progress(progress()))
            except BaseException:
                self.context.cancelled.set()
                raise
        for future in futures:
            future.result()

    def _run_plainly(self, suites: Sequence[Suite]) -> None:
        for suite in suites:
            self.enter(self._executor.run(Job(suite, suite.tests, reason="for its fixture")))

    def _survey(self, suite: Suite, tests: tuple[Test, ...]) -> Survey:
        attempt, log, _ = self.run(suite, tests, Plan(Mode.SURVEY, self.modules), f"to list the {self.kind.noun}s")
        self.enter(attempt)
        verdicts = attempt.verdicts
        failed = tuple(test for test in tests if test not in verdicts or verdicts[test].status is not Status.PASSED)
        if failed and not log.has_started and suite not in self._hosts:
            self._hosts.add(suite)
            return self._survey(suite, tests)
        return Survey(suite, tests, log, failed)


def without_findings(attempt: Attempt, is_old: Callable[[Finding], bool]) -> Attempt:
    """Leave out the findings that another run has traced already, or has set aside."""

    def new(findings: Sequence[Finding]) -> tuple[Finding, ...]:
        return tuple(finding for finding in findings if not is_old(finding))

    old = attempt.evidence
    evidence = replace(old, findings=new(old.findings), placed=new(old.placed), suspected=new(old.suspected))
    return replace(attempt, evidence=evidence)


def _is_tied(suite: Suite) -> bool:
    rules = suite.rules
    return bool(rules.serial or rules.locks or rules.after or rules.fixtures_required)
