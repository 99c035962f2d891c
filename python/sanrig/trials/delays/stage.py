"""The stage after the usual tests: surveys where their threads synchronize, and delays a thread at each site."""

import threading
from collections.abc import Sequence
from functools import partial

from sanrig.core.events import Remark
from sanrig.core.model import Problem
from sanrig.engine.attempt import Attempt
from sanrig.engine.results import Results
from sanrig.execute.executor import Executor
from sanrig.frameworks.suite import Suite
from sanrig.trials.delays.sites import DelaySite, find_sites, named
from sanrig.trials.delays.tally import DelayTally, bugs_in
from sanrig.trials.gaps import out_of_time, some, state_unsurveyed
from sanrig.trials.mechanism import Survey, Trials
from sanrig.trials.protocol import Mode, Plan
from sanrig.trials.site_kind import SiteKind

DELAYS = SiteKind(
    folder="delays",
    option="--delay-threads",
    budget_option="--delay-budget",
    noun="synchronization site",
    activity="Delaying threads",
    sanitizers=("address", "thread"),
)
PAUSE_SECONDS = 0.1  # more than the test takes, so that a pause outlasts its sleeps
LONGEST_PAUSE_SECONDS = 2
STEADY_RUNS = 3  # in a row that show a finding, before its site is taken to show it every time
MOST_TRIES = 10  # to reach a site that the user names, and to see its finding


def delay_threads(suites: Sequence[Suite], executor: Executor, results: Results) -> None:
    if DELAYS.can_run(executor.context):
        budget = executor.context.request.settings.delay_budget
        DelayStage(Trials(DELAYS, suites, executor, results, budget)).run()


class DelayStage:
    def __init__(self, trials: Trials) -> None:
        self._trials, self._context, self._tally = trials, trials.context, DelayTally(trials)
        self._wanted = trials.context.request.delay
        self._is_one_site = "@" in (self._wanted or "")  # as in a finding's command
        self._turns = {test: threading.Lock() for test in trials.candidates.seconds}  # two runs would share its files

    def run(self) -> None:
        trials = self._trials
        with trials.running():
            self._context.build.tree.announce("Listing the synchronization sites")
            surveys = trials.survey(list(trials.candidates.processes()))
            sites = self._find(surveys)
            self._context.build.tree.announce(f"Delaying threads at {len(sites):,} site{'s' * (len(sites) != 1)}")
            try:
                self._try_all(sites)
            finally:
                self._tally.close()
        if not self._context.cancelled.is_set():
            state_unsurveyed(trials, surveys)
            self._state_untried(sites)

    def _find(self, surveys: list[Survey]) -> list[DelaySite]:
        """Return the sites to try.

        Which sites a test reaches depends on the order of its threads, so tests with any are surveyed again.
        """
        trials, sites = self._trials, find_sites(surveys, self._trials.finder)
        threaded = {site.test for site in sites}
        again = [(survey.suite, tuple(filter(threaded.__contains__, survey.tests))) for survey in surveys]
        for _ in range(MOST_TRIES if self._is_one_site else 1):
            if self._is_one_site and self._wanted and named(sites, self._wanted):
                break
            surveys = [*surveys, *trials.survey([(suite, tests) for suite, tests in again if tests])]
            sites = find_sites(surveys, trials.finder)
        if not self._wanted:
            return sites
        sites = named(sites, self._wanted)
        if not sites and trials.has_time:
            hint = "If the code has changed, give its FILE:LINE as it is now, or use --delay-threads."
            self._context.emit(Problem(f"No passing test synchronizes threads at {self._wanted}.", hint))
        return sites

    def _try_all(self, sites: Sequence[DelaySite]) -> None:
        tasks = [(site.suite, partial(self._try, site)) for site in sites]
        for _ in range(MOST_TRIES if self._is_one_site else 1):
            self._trials.work(tasks, lambda: f"{len(self._tally.tried):,} of {len(sites):,} sites")
            if self._tally.first_findings:
                break

    def _try(self, site: DelaySite) -> None:
        """Try one site, unless its test has a finding already. An ordinary run also stops a test at its first bug."""
        with self._turns[site.test]:
            if site.test in self._tally.first_findings or not self._trials.has_time:
                return
            for leader_first in (False, True):
                attempt, was_followed = self._delay(site, leader_first)
                if attempt and bugs_in(attempt):
                    self._confirm(site, leader_first, attempt)
                    return
                if not was_followed:  # with one thread at the site, there is only one order
                    return

    def _confirm(self, site: DelaySite, leader_first: bool, first: Attempt) -> None:
        runs = 1 if self._is_one_site else STEADY_RUNS
        repeats = [self._delay(site, leader_first)[0] for _ in range(runs - 1)]
        self._tally.blame(site, [first, *(attempt for attempt in repeats if attempt and bugs_in(attempt))], runs)

    def _delay(self, site: DelaySite, leader_first: bool) -> tuple[Attempt | None, bool]:
        """Run the site's test once. Return the attempt if a thread came to the site, and whether several did."""
        trials = self._trials
        pause = min(PAUSE_SECONDS + trials.candidates.seconds[site.test], LONGEST_PAUSE_SECONDS)
        plan = Plan(
            Mode.IN_PROCESS, trials.modules, targets=site.targets, pause_seconds=pause, leader_first=leader_first
        )
        attempt, log, _ = trials.run(site.suite, (site.test,), plan, f"to delay a thread at {site.name}")
        if log.sightings:
            return self._tally.enter(site, attempt), log.was_followed
        trials.enter(attempt)
        self._tally.missed.add(site)
        return None, False

    def _state_untried(self, sites: Sequence[DelaySite]) -> None:
        context, tally = self._context, self._tally
        untried = [site for site in sites if site not in tally.tried]
        left = [site for site in untried if site not in tally.missed and site.test not in tally.first_findings]
        reasons = {
            "that the time budget did not reach": left,
            "that their test did not come to again": [site for site in untried if site in tally.missed],
            "in tests that already had a finding": [site for site in untried if site.test in tally.first_findings],
        }
        for why, some_sites in reasons.items():
            if some_sites:
                context.unchecked(f"Delays at {len(some_sites):,} sites {why}, such as {some_sites[0].name}.")
        if {site.name for site in left} - {site.name for site in tally.tried}:  # not just in a further test
            context.emit(out_of_time(DELAYS))
        if failed := [test.id for test in tally.failures if test not in tally.first_findings]:
            context.unchecked(f"Why tests fail under a delay, as those that measure time do: {some(failed)}.")
        if sites:
            context.unchecked("Orders that need two delays at once, or a delay between atomic operations.")
        elif not self._wanted:
            context.unchecked("Delaying threads: no passing test has threads that synchronize in the project's code.")
        counts = (
            f"Tried {len(tally.tried):,} of {len(sites):,} synchronization sites, and left {len(untried):,} untried"
        )
        context.emit(Remark(f"[{context.build.profile.name}] {counts}"))
