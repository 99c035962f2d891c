"""After the usual tests: survey their allocations, choose the sites, and try each."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial

from sanrig.build.workspace import cache_dir
from sanrig.core.events import Progress
from sanrig.core.model import Problem, Status
from sanrig.engine.results import Results
from sanrig.execute import unclaimed
from sanrig.execute.context import RunContext
from sanrig.execute.executor import Executor
from sanrig.execute.session import check_books, publish, report_late, worker_count
from sanrig.findings.roles import Roles
from sanrig.findings.symbols.symbolizer import Symbolizer
from sanrig.frameworks.suite import Suite, Test
from sanrig.trials import gaps
from sanrig.trials.calls import CallFinder
from sanrig.trials.library import compile_library, obstacle
from sanrig.trials.sites import Site, Survey, by_process, choose, find_sites
from sanrig.trials.tally import Tally
from sanrig.trials.trials import TrialRunner

Task = tuple[Suite, Callable[[], None]]


def fail_allocations(suites: Sequence[Suite], executor: Executor, results: Results) -> None:
    context = executor.context
    has_asan = ["address" in profile.sanitizers for profile in context.request.profiles]
    if any(has_asan) and "address" not in context.build.profile.sanitizers:
        context.unchecked("Failing allocations, which is left to the profiles with the address sanitizer.")
    elif reason := obstacle(context.build):
        context.emit(Problem(f"--fail-allocations cannot run: {reason}.", "Use it with -p asan, on Linux."))
    else:
        AllocationStage(suites, executor, results).run()


class AllocationStage:
    def __init__(self, suites: Sequence[Suite], executor: Executor, results: Results) -> None:
        self._context = context = executor.context
        self._suites, self._workers = suites, worker_count(context)
        statuses = {test: results.status(test) for suite in suites for test in suite.tests}
        self._leaky = [test for test in statuses if _only_leaks(test, results, context)]
        for goal, programs in _goals_with_programs(suites, executor):
            statuses[goal] = max(map(results.status, [goal, *programs]), key=lambda status: status.rank)
            bad = [test for test in (goal, *programs) if results.status(test).is_bad]
            if bad and all(_only_leaks(test, results, context) for test in bad):
                self._leaky.append(goal)
        self._passed = {test for test, status in statuses.items() if status is Status.PASSED} | set(self._leaky)
        self._left_out = [test for test, status in statuses.items() if status.is_bad and test not in self._passed]
        budget = context.request.settings.allocation_budget
        whole = sum(result.seconds for result in results.by_id.values())
        seconds = {test: whole if test.is_goal else results.seconds([test]) for test in self._passed}
        symbolizer = Symbolizer(cache_dir(context.request) / "symbols")
        roles = Roles(context.request.settings.test_sources)
        self._finder = CallFinder(symbolizer, context.finding_builder.sources, roles)
        self._tally = Tally(context, results, self._finder, set(self._leaky))
        library = compile_library(context.build)
        self._runner = TrialRunner(executor, self._tally.enter, library, seconds, budget and time.monotonic() + budget)
        self._executor, self._results = executor, results

    def run(self) -> None:
        try:
            with unclaimed.collecting(self._context), self._fixtures():
                surveys = self._survey()
                sites = self._chosen(find_sites(surveys, self._finder, self._runner.modules))
                self._try(sites)
        finally:
            self._tally.close()
            report_late(self._executor, self._results)
            publish(self._results, self._context)
        check_books(self._context, self._results)
        if self._context.cancelled.is_set():
            self._context.unchecked("The allocation sites that were left when the run was stopped.")
            return
        wanted = [test for _, tests in self._processes() for test in tests]
        gaps.state_unsurveyed(self._context, surveys, wanted, self._left_out, self._finder.roles.drivers)
        gaps.state_leaky(self._context, self._leaky)
        gaps.state_untried(self._context, sites, self._tally, self._runner.has_time)

    @contextmanager
    def _fixtures(self) -> Iterator[None]:
        """The usual run has cleaned them up."""
        for suite in self._suites:
            if suite.rules.fixtures_setup and self._passed.issuperset(suite.tests):
                self._runner.run_plainly(suite)
        yield
        for suite in self._suites:
            if suite.rules.fixtures_cleanup and self._passed.issuperset(suite.tests):
                self._runner.run_plainly(suite)

    def _processes(self) -> Iterator[tuple[Suite, tuple[Test, ...]]]:
        """Only pytest tells the library which test is running. A native test gets a process of its own."""
        for suite in self._suites:
            tests = tuple(test for test in suite.tests if test in self._passed)
            if suite.rules.fixtures_served or not tests:
                continue
            if suite.is_python:
                yield suite, tests
            else:
                yield from ((suite, (test,)) for test in tests)

    def _survey(self) -> list[Survey]:
        self._context.build.tree.announce("Listing the allocation sites")
        processes = list(self._processes())
        found: dict[int, Survey] = {}

        def survey(number: int) -> None:
            found[number] = self._runner.survey(*processes[number])

        tasks = [(suite, partial(survey, number)) for number, (suite, _) in enumerate(processes)]
        self._work(tasks, lambda: f"{len(found):,} of {len(tasks):,} test processes")
        return [found[number] for number in sorted(found)]

    def _chosen(self, sites: list[Site]) -> list[Site]:
        wanted = self._context.request.allocation
        chosen = choose(sites, wanted)
        if wanted and not chosen and self._runner.has_time:
            hint = "If the code has changed, give its FILE:LINE as it is now, or use --fail-allocations."
            self._context.emit(Problem(f"No passing test allocates at {wanted}.", hint))
        return chosen

    def _try(self, sites: Sequence[Site]) -> None:
        self._context.build.tree.announce(f"Failing {len(sites):,} allocation site{'s' * (len(sites) != 1)}")

        def progress() -> str:
            return f"{len(self._tally.outcomes) + self._runner.trials_under_way():,} of {len(sites):,} sites"

        for attempt in (self._fork, self._rerun):
            untried = [site for site in sites if site.name not in self._tally.outcomes]
            groups = by_process(untried, self._workers)
            self._work([(group[0].suite, partial(attempt, group)) for group in groups], progress)

    def _fork(self, sites: Sequence[Site]) -> None:
        batch = [tried for tried in self._runner.fork(sites[0].suite, sites) if not tried.trial.needs_process]
        self._tally.learn(batch)
        for tried in batch:
            self._tally.add(tried)

    def _rerun(self, sites: Sequence[Site]) -> None:
        """In turn, because two runs of one test would share its files."""
        for site in sites:
            if self._runner.has_time and (tried := self._runner.rerun(site)):
                self._tally.add(tried)

    def _work(self, tasks: Sequence[Task], progress: Callable[[], str]) -> None:
        """Tests that CTest would keep apart run one at a time."""
        free = [task for suite, task in tasks if not _is_tied(suite)]
        self._in_parallel(free, self._workers, progress)
        self._in_parallel([task for suite, task in tasks if _is_tied(suite)], 1, progress)

    def _in_parallel(self, tasks: Sequence[Callable[[], None]], workers: int, progress: Callable[[], str]) -> None:
        def run(task: Callable[[], None]) -> None:
            if self._runner.has_time:
                task()

        with ThreadPoolExecutor(workers) as pool:
            futures = [pool.submit(run, task) for task in tasks]
            try:
                while wait(futures, timeout=0.5).not_done:
                    self._context.emit(Progress(progress()))
            except BaseException:
                self._context.cancelled.set()
                raise
        for future in futures:
            future.result()


def _goals_with_programs(suites: Sequence[Suite], executor: Executor) -> Iterator[tuple[Test, set[Test]]]:
    """A trial runs a goal whole, because each run of a Makefile links its programs again."""
    for suite in (suite for suite in suites if suite.runner):
        programs = {job.tests[0] for job in executor.jobs.values() if job.suite is suite} - set(suite.tests)
        yield from ((goal, programs) for goal in suite.tests if goal.is_goal and programs)


def _only_leaks(test: Test, results: Results, context: RunContext) -> bool:
    """ASan ends a test at any other finding. UBSan does not, and its everyday reports would come again."""
    has_passed = results.status(test) is Status.FINDING and results.by_id[test.id].own_status is Status.PASSED
    return has_passed and "undefined" not in context.build.profile.sanitizers


def _is_tied(suite: Suite) -> bool:
    rules = suite.rules
    return bool(rules.serial or rules.locks or rules.after or rules.fixtures_required)
