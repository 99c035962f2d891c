"""The stage after the usual tests: surveys their allocations, chooses the sites, and tries each."""

from collections.abc import Sequence
from functools import partial

from sanrig.core.model import Problem
from sanrig.engine.results import Results
from sanrig.execute.executor import Executor
from sanrig.frameworks.suite import Suite
from sanrig.trials.allocations import gaps, runs
from sanrig.trials.allocations.sites import Site, by_process, choose, find_sites
from sanrig.trials.allocations.tally import Tally
from sanrig.trials.gaps import state_unsurveyed
from sanrig.trials.mechanism import Trials
from sanrig.trials.site_kind import SiteKind

ALLOCATIONS = SiteKind(
    folder="allocations",
    option="--fail-allocations",
    budget_option="--allocation-budget",
    noun="allocation site",
    activity="Failing allocations",
    sanitizers=("address",),
    asan_options=(
        "detect_stack_use_after_return=0",  # frames that an exception has ended would keep lost blocks reachable
        "malloc_context_size=128",  # a block's stack has to reach the test
        "handle_abort=0",
    ),
)


def fail_allocations(suites: Sequence[Suite], executor: Executor, results: Results) -> None:
    if ALLOCATIONS.can_run(executor.context):
        budget = executor.context.request.settings.allocation_budget
        AllocationStage(Trials(ALLOCATIONS, suites, executor, results, budget)).run()


class AllocationStage:
    def __init__(self, trials: Trials) -> None:
        self._trials, self._context, self._tally = trials, trials.context, Tally(trials)

    def run(self) -> None:
        trials = self._trials
        with trials.running():
            self._context.build.tree.announce("Listing the allocation sites")
            surveys = trials.survey(list(trials.candidates.processes()))
            sites = self._chosen(find_sites(surveys, trials.finder, trials.modules))
            try:
                self._try(sites)
            finally:
                self._tally.set_aside_rest()
        if not self._context.cancelled.is_set():
            state_unsurveyed(trials, surveys)
            gaps.state_untried(trials, sites, self._tally)

    def _chosen(self, sites: list[Site]) -> list[Site]:
        wanted = self._context.request.allocation
        chosen = choose(sites, wanted)
        if wanted and not chosen and self._trials.has_time:
            hint = "If the code has changed, give its FILE:LINE as it is now, or use --fail-allocations."
            self._context.emit(Problem(f"No passing test allocates at {wanted}.", hint))
        return chosen

    def _try(self, sites: Sequence[Site]) -> None:
        self._context.build.tree.announce(f"Failing {len(sites):,} allocation site{'s' * (len(sites) != 1)}")

        def progress() -> str:
            reached = len(self._tally.outcomes) + runs.under_way(self._trials)  # a site may briefly be in both
            return f"{min(reached, len(sites)):,} of {len(sites):,} sites"

        for attempt in (self._fork, self._rerun):
            untried = [site for site in sites if site.name not in self._tally.outcomes]
            groups = by_process(untried, self._trials.workers)
            self._trials.work([(group[0].suite, partial(attempt, group)) for group in groups], progress)

    def _fork(self, sites: Sequence[Site]) -> None:
        batch = [tried for tried in runs.fork(self._trials, sites) if not tried.trial.needs_process]
        self._tally.learn(batch)
        for tried in batch:
            self._tally.add(tried)

    def _rerun(self, sites: Sequence[Site]) -> None:
        """Rerun each site's test, one at a time: two runs of a test share its files."""
        for site in sites:
            if not self._trials.has_time:
                return
            if tried := runs.rerun(self._trials, site):
                self._tally.add(tried)
