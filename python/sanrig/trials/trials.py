"""Runs the processes: a survey of what each test allocates, and then a trial of each site."""

import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import field, replace
from functools import cached_property, partial
from pathlib import Path

from sanrig.checkers.logs.log_files import read_capped
from sanrig.core.frozen import frozen
from sanrig.core.model import Status
from sanrig.engine.attempt import Attempt
from sanrig.engine.job import Job, RunOptions
from sanrig.execute.executor import Executor
from sanrig.frameworks.suite import Suite, Test
from sanrig.trials.library import with_library
from sanrig.trials.protocol import Mode, Modules, Plan, ProcessLog, Trial, parse_log, parse_trial
from sanrig.trials.sites import Site, Survey

LEAST_TRIAL_SECONDS = 20
SLOWDOWN = 5  # of a test while its stacks are taken


@frozen
class Tried:
    site: Site
    trial: Trial
    modules: dict[int, str]
    attempt: Attempt | None = None  # of the process that the trial had to itself


@frozen
class TrialRunner:
    executor: Executor
    enter: Callable[[Attempt], None]  # into the accounts
    library: Path
    seconds: dict[Test, float]  # what each test took in the usual run
    deadline: float | None
    active: set[Path] = field(default_factory=set)  # the folders of the running processes
    hosts: set[Suite] = field(default_factory=set)  # their programs are not instrumented, and load code that is

    @cached_property
    def modules(self) -> Modules:
        build = self.executor.context.build
        built = frozenset(str(artifact.path.resolve()) for artifact in build.all_artifacts)
        return Modules(built, str(build.tree.native.resolve()))

    @property
    def has_time(self) -> bool:
        is_late = self.deadline is not None and time.monotonic() >= self.deadline
        return not is_late and not self.executor.context.cancelled.is_set()

    def trials_under_way(self) -> int:
        return sum(len(list(folder.glob("*.trial"))) for folder in list(self.active))

    def run_plainly(self, suite: Suite) -> None:
        """For a test that sets a fixture up or cleans it up."""
        self.enter(self.executor.run(Job(suite, suite.tests, reason="for its fixture")))

    def survey(self, suite: Suite, tests: tuple[Test, ...]) -> Survey:
        folder, attempt = self._run(suite, tests, Mode.SURVEY, (), "to list the allocation sites")
        self.enter(attempt)
        log, verdicts = _read_log(folder), attempt.verdicts
        failed = tuple(test for test in tests if test not in verdicts or verdicts[test].status is not Status.PASSED)
        if failed and not log.has_started and suite not in self.hosts:
            self.hosts.add(suite)
            return self.survey(suite, tests)
        return Survey(suite, tests, log, failed)

    def fork(self, suite: Suite, sites: Sequence[Site]) -> list[Tried]:
        """The sites that the tests came to again, which may not be all."""
        tests = tuple(dict.fromkeys(site.test for site in sites))
        folder, attempt = self._run(suite, tests, Mode.FORK, sites, "to refuse its allocations in forks")
        self.enter(attempt)
        return _read_trials(folder, sites)

    def rerun(self, site: Site) -> Tried | None:
        """Without a fork: the test has its threads, and is alone with its files."""
        folder, attempt = self._run(site.suite, (site.test,), Mode.REFUSE, [site], f"to refuse {site.name}")
        for tried in _read_trials(folder, [site]):
            trial = tried.trial
            trial.signal = signal.SIGKILL if attempt.exit.stop else max(-attempt.exit.code, trial.signal)
            if not trial.call_end and trial.has_passed is None:  # the C++ library's checks and gcc's UBSan log there
                trial.in_call += "".join(map(read_capped, sorted(attempt.folder.glob("sanitizer*"))))
            return replace(tried, attempt=attempt)
        self.enter(attempt)  # nothing was refused
        return None

    def _run(
        self, suite: Suite, tests: tuple[Test, ...], mode: Mode, sites: Sequence[Site], reason: str
    ) -> tuple[Path, Attempt]:
        is_python = suite.is_python
        limit = LEAST_TRIAL_SECONDS + int(SLOWDOWN * max(self.seconds[test] for test in tests))
        plan = Plan(mode, self.modules, is_python, tuple(site.target for site in sites), self.deadline, limit)
        folder = self.executor.context.new_log_folder()
        (folder / "plan").write_bytes(plan.render())
        adjust = partial(with_library, library=self.library, folder=folder, is_python=is_python)
        patience = limit * (len(sites) + 1) / self.executor.context.time_limit(suite)
        options = RunOptions(
            preload_runtime=suite in self.hosts, patience=patience, adjust=adjust, is_trial=mode is Mode.REFUSE
        )
        self.active.add(folder)
        try:
            return folder, self.executor.run(Job(suite, tests, options, reason))
        finally:
            self.active.remove(folder)


def _read_log(folder: Path) -> ProcessLog:
    path = folder / "log"
    return parse_log(path.read_text("utf-8", "surrogateescape") if path.exists() else "")


def _read_trials(folder: Path, sites: Sequence[Site]) -> list[Tried]:
    modules, found = _read_log(folder).modules, []
    for number, site in enumerate(sites):
        path = folder / f"{number}.trial"
        if path.exists():
            trial = parse_trial(read_capped(path))
            test = next((test for test in site.suite.tests if test.name == trial.test), None) if trial.test else None
            found.append(Tried(replace(site, test=test or site.test), trial, modules))
    return found
