"""Refuses allocations: many in forks of one process, or one in a process of its own."""

import signal
from collections.abc import Sequence
from dataclasses import replace

from sanrig.checkers.logs.log_files import read_capped
from sanrig.core.frozen import frozen
from sanrig.engine.attempt import Attempt
from sanrig.trials.allocations.sites import Site
from sanrig.trials.allocations.trial_log import Trial, parse_trial
from sanrig.trials.mechanism import TrialRun, Trials
from sanrig.trials.protocol import Mode, Plan


@frozen
class Tried:
    site: Site
    trial: Trial
    modules: dict[int, str]
    attempt: Attempt | None = None  # of the process that the trial had to itself


def under_way(trials: Trials) -> int:
    return sum(len(list(folder.glob("*.trial"))) for folder in list(trials.active))


def fork(trials: Trials, sites: Sequence[Site]) -> list[Tried]:
    """Try sites of one suite in forks. Return those that the tests reached again, which may not be all."""
    tests = tuple(dict.fromkeys(site.test for site in sites))
    plan = Plan(Mode.FORK, trials.modules, targets=tuple(site.target for site in sites))
    run = trials.run(sites[0].suite, tests, plan, "to refuse its allocations in forks")
    trials.enter(run.attempt)
    return _read_trials(run, sites)


def rerun(trials: Trials, site: Site) -> Tried | None:
    """Try a site without a fork: the test has its threads, and is alone with its files."""
    plan = Plan(Mode.IN_PROCESS, trials.modules, targets=(site.target,))
    run = trials.run(site.suite, (site.test,), plan, f"to refuse {site.name}", own_leak_check=True)
    attempt = run.attempt
    for tried in _read_trials(run, [site]):
        trial = tried.trial
        trial.signal = signal.SIGKILL if attempt.exit.stop else max(-attempt.exit.code, trial.signal)
        if not trial.call_end and trial.has_passed is None:  # the C++ library's checks and gcc's UBSan log there
            trial.in_call += "".join(map(read_capped, sorted(attempt.folder.glob("sanitizer*"))))
        return replace(tried, attempt=attempt)
    trials.enter(attempt)  # nothing was refused
    return None


def _read_trials(run: TrialRun, sites: Sequence[Site]) -> list[Tried]:
    found = []
    for number, site in enumerate(sites):
        path = run.folder / f"{number}.trial"
        if path.exists():
            trial = parse_trial(read_capped(path))
            test = site.test
            if trial.test:
                test = next((each for each in site.suite.tests if each.name == trial.test), site.test)
            found.append(Tried(replace(site, test=test), trial, run.log.modules))
    return found
