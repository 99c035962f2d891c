"""Decides what may run now, by CTest's dependencies, fixtures, locks and processor counts. Pure."""

from collections import defaultdict
from collections.abc import Sequence

from sanrig.frameworks.suite import Suite


def prerequisites(suites: Sequence[Suite]) -> dict[Suite, set[Suite]]:
    """Return the suites that must finish before each suite."""
    named, setters, users = defaultdict(set), defaultdict(set), defaultdict(set)
    for suite in suites:
        for name in suite.ctest_names:
            named[name].add(suite)
        for fixture in suite.rules.fixtures_setup:
            setters[fixture].add(suite)
        for fixture in suite.rules.fixtures_required:
            users[fixture].add(suite)
    return {
        suite: set().union(
            *(named[name] for name in suite.rules.after),
            *(setters[fixture] for fixture in suite.rules.fixtures_required),
            *(setters[fixture] | users[fixture] for fixture in suite.rules.fixtures_cleanup),
        )
        - {suite}
        for suite in suites
    }


class Capacity:
    """The workers and the locks that running processes leave free."""

    def __init__(self, workers: int) -> None:
        self.free = workers
        self._workers = workers
        self._locks: set[str] = set()

    def admits(self, suite: Suite, is_exclusive: bool) -> bool:
        return self._weight(suite, is_exclusive) <= self.free and self._locks.isdisjoint(suite.rules.locks)

    def take(self, suite: Suite, is_exclusive: bool) -> None:
        self.free -= self._weight(suite, is_exclusive)
        self._locks |= suite.rules.locks

    def release(self, suite: Suite, is_exclusive: bool) -> None:
        self.free += self._weight(suite, is_exclusive)
        self._locks -= suite.rules.locks

    def _weight(self, suite: Suite, is_exclusive: bool) -> int:
        if is_exclusive or suite.rules.serial:
            return self._workers
        return min(suite.rules.processors, self._workers)
