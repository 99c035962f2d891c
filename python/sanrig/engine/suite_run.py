"""The base class of the ways to run a suite: `SeparateCases`, `SharedProcess` and `WatchedRunner`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import SetAside, Status
from sanrig.engine.accounting import Accounts, failures_of
from sanrig.engine.attempt import Attempt, Outcome
from sanrig.engine.job import AS_THE_PROJECT, Job, Parallel, RunOptions, Step
from sanrig.engine.planning.history import History
from sanrig.engine.planning.shards import Policy, Shard
from sanrig.engine.remedying import Remedying
from sanrig.engine.results import Results
from sanrig.frameworks.suite import Suite, Test

EXCLUSIVE_SECONDS = 60.0  # the total time for rerunning failed tests while nothing else runs


@dataclass
class RunState:
    """What all the suites of a run share."""

    results: Results
    accounts: Accounts
    history: History
    policy: Policy
    suites: Sequence[Suite]
    exists: Callable[[Path], bool]  # an earlier test may make a file that a suite requires
    exclusive_seconds: float = EXCLUSIVE_SECONDS

    @cached_property
    def setters(self) -> list[Suite]:
        return [suite for suite in self.suites if suite.rules.fixtures_setup]


class SuiteRun(ABC):
    def __init__(self, suite: Suite, state: RunState) -> None:
        self.suite, self.state = suite, state
        self.results, self.accounts, self.policy = state.results, state.accounts, state.policy
        self.outside: set[str] | None = None  # the ids of what its program shows with no test; None until asked
        self._size_key = f"{suite.name} {state.policy.max_rss}"
        self._needs_runtime = False
        self.remedying = Remedying(state.results, state.accounts)

    def run(self, shards: Sequence[Shard]) -> Step[None]:
        obstacle = self._why_not_run()
        if not obstacle:
            yield from self.run_shards(shards)
            return
        for test in self.suite.tests:
            self.results.record(test, Outcome(Status.NOT_RUN, note=obstacle))

    @abstractmethod
    def run_shards(self, shards: Sequence[Shard]) -> Step[None]: ...

    @abstractmethod
    def settle(self, tests: Sequence[Test], reason: str) -> Step[set[str]]:
        """Run the tests, and trace whatever goes wrong. Returns the ids of the findings that they account for."""

    @abstractmethod
    def searched(self, attempt: Attempt) -> None:
        """Take note of a process that was started to look for something, and not for its tests' verdicts."""

    def distrust_sharing(self) -> None:  # noqa: B027
        """Stop sharing processes, because a test has failed only in a shared process or a fork."""

    def to_reproduce(self, test: Test) -> Sequence[Test]:
        """Return the tests that reproduce a finding of this one. An empty list stands for all."""
        return [test]

    def settle_each(self, parts: Sequence[Sequence[Test]], reason: str, ranks: Sequence[int] = ()) -> Step[set[str]]:
        answers = yield Parallel([self.settle(part, reason) for part in parts if part], ranks)
        return set().union(*answers)

    def attempt(self, tests: Sequence[Test], reason: str, options: RunOptions = AS_THE_PROJECT) -> Step[Attempt]:
        job = Job(self.suite, tuple(tests), replace(options, preload_runtime=self._needs_runtime), reason)
        attempt: Attempt = yield job
        if attempt.lacked_runtime:
            self._needs_runtime = True
            reason = "its program is not instrumented, so the runtime has to be preloaded"
            attempt = yield Job(self.suite, job.tests, replace(options, preload_runtime=True), reason)
        return (yield from self.remedying.remedied(attempt))

    @property
    def size_limit(self) -> int | None:
        """The most tests that fit in one process's memory."""
        return self.state.history.size_limits.get(self._size_key)

    def fitting(self, tests: Sequence[Test]) -> Sequence[Test]:
        """Return as many of the first tests as one process can take."""
        tests = tests[: self.size_limit]
        return tests[: self.suite.framework.selectable(tests) if self.suite.framework else 1]

    def shrink_after(self, attempt: Attempt) -> bool:
        """If several tests ran out of memory together, make the shards smaller."""
        size = len(attempt.tests)
        if size < 2 or not attempt.ran_out_of_memory:
            return False
        limit = max(1, min(len(attempt.outcomes), size // 2 + 1, size - 1))
        self.state.history.size_limits[self._size_key] = min(limit, self.size_limit or limit)
        reason = f"A shard of {self.suite.name} ran out of memory, so its tests ran again in smaller ones."
        self.accounts.excuse(attempt, failures_of(attempt), SetAside(SetAsideKind.OUT_OF_MEMORY, reason))
        return True

    def learn_state(self, attempt: Attempt) -> None:
        if attempt.state:
            names = [test.id for test in attempt.tests[: attempt.state.unchanged + 1]]
            self.state.history.stateful.difference_update(names[: attempt.state.unchanged])
            if attempt.state.change:
                self.state.history.stateful.update(names[attempt.state.unchanged :])

    def _why_not_run(self) -> str:
        """Return why CTest would not run the suite, or "" if it would."""
        suite = self.suite
        if not suite.argv:
            return "its program was not found"
        for setter in self.state.setters:
            if setter.rules.fixtures_setup & suite.rules.fixtures_required and self.results.is_broken(setter):
                return f"its fixture's set-up, {setter.name}, failed"
        missing = [name for name in suite.rules.required_files if not self.state.exists(suite.cwd / name)]
        return f"the file that it requires, {missing[0]}, does not exist" if missing else ""
