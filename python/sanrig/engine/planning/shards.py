"""Cuts suites into shards, and puts the shards in the order to start them. Pure."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from sanrig.core.frozen import frozen
from sanrig.engine.planning.history import History
from sanrig.engine.planning.scheduling import prerequisites
from sanrig.frameworks.suite import Suite, Test

WORTH_A_PROCESS = 10  # a shard should last this many times as long as its process takes to start
SMALL_GROUP = 20  # tests of one file or suite, which stay together where their process cannot be watched
UNKNOWN_SECONDS = 0.1


@frozen
class Policy:
    """What the engine needs of the settings and the host."""

    workers: int = 1
    isolate: bool = False
    watches_state: bool = True  # this host can tell whether a case has changed its process
    retries: int = 0
    fail_fast: bool = False
    max_rss: int | None = None
    timeout_factor: float = 1.0
    slowdown: float = 1.0  # of the checker; under a slow one, processes cost so much that each worker gets one

    def can_watch(self, suite: Suite) -> bool:
        return self.watches_state and suite.framework is not None and suite.framework.boundaries is not None

    def may_split(self, suite: Suite) -> bool:
        """Whether the tests of one process may be split into shards. pytest's may, although nothing watches them."""
        return suite.may_split and (self.watches_state or not (suite.framework and suite.framework.boundaries))


@dataclass(frozen=True, eq=False)
class Shard:
    suite: Suite
    tests: tuple[Test, ...]
    seconds: float  # expected
    rank: int = 0  # its place in the order of starting


def plan(suites: Sequence[Suite], history: History, policy: Policy) -> list[Shard]:
    """Cut the suites into shards, and order them: those that failed last time first, then the longest.

    Shards shrink towards the end, so that workers finish together.
    """
    costs = {suite: _costs(suite, history) for suite in suites}
    remaining = sum(sum(of_suite.values()) for of_suite in costs.values())
    shards = []
    for suite in sorted(suites, key=lambda suite: -sum(costs[suite].values())):
        for tests in _cut(suite, costs[suite], history, remaining, policy):
            shards.append(Shard(suite, tests, sum(costs[suite][test] for test in tests)))
        remaining -= sum(costs[suite].values())
    declared = {suite: number for number, suite in enumerate(suites)}
    awaited = set().union(*prerequisites(suites).values())

    def urgency(shard: Shard) -> tuple[bool, bool, float, int]:
        has_failed = any(test.id in history.failed for test in shard.tests)
        if policy.workers == 1:  # it gains nothing from another order, and some projects rely on the declared one
            return False, not (has_failed and policy.fail_fast), 0, declared[shard.suite]
        return shard.suite not in awaited, not has_failed, -shard.seconds, declared[shard.suite]

    return [replace(shard, rank=rank) for rank, shard in enumerate(sorted(shards, key=urgency))]


def _costs(suite: Suite, history: History) -> dict[Test, float]:
    guess = suite.framework.test_seconds if suite.framework else UNKNOWN_SECONDS
    return {test: history.seconds.get(test.id, guess) for test in suite.tests if not test.disabled}


def _cut(
    suite: Suite, costs: dict[Test, float], history: History, remaining: float, policy: Policy
) -> Iterator[tuple[Test, ...]]:
    if policy.isolate or not suite.framework or not (suite.together or policy.can_watch(suite)):
        yield from ((test,) for test in costs)
        return
    is_stateful = suite.together and any(test.id in history.stateful for test in costs)
    if policy.workers == 1 or is_stateful or (suite.together and not policy.may_split(suite)):
        yield from [tuple(costs)] if costs else []
        return
    least = _shortest_shard(suite, costs, history, remaining, policy)
    workers = policy.workers
    shard: list[Test] = []
    seconds, rest = 0.0, sum(costs.values())
    keep_groups = suite.together and (_is_new(costs, history) or not policy.can_watch(suite))
    for piece in _pieces(list(costs), keep_groups):
        cost = sum(costs[test] for test in piece)
        if shard and seconds + cost > max(least, remaining / (2 * workers)) and rest > least / 4:
            yield tuple(shard)
            shard, seconds, remaining = [], 0.0, remaining - seconds
        shard += piece
        seconds, rest = seconds + cost, rest - cost
    if shard:
        yield tuple(shard)


def _shortest_shard(
    suite: Suite, costs: dict[Test, float], history: History, remaining: float, policy: Policy
) -> float:
    """Return the least duration of a shard, in seconds.

    A process that was slow to start gets more tests, as long as each worker still has a shard.
    """
    assert suite.framework
    workers, share = policy.workers, remaining / policy.workers
    usual = WORTH_A_PROCESS * suite.framework.start_seconds
    measured = WORTH_A_PROCESS * history.overheads.get(suite.name, 0.0)
    least = share if policy.slowdown > 1 else max(usual, min(measured, share))
    if _is_new(costs, history) and not suite.together:  # CTest would give each test a worker, and any may be slow
        return min(least, share / 2)
    rounds = share // least if least else 0
    return remaining / (rounds * workers) if rounds else least  # the same number of shards for each worker


def _is_new(tests: Iterable[Test], history: History) -> bool:
    return not any(test.id in history.seconds for test in tests)


def _pieces(tests: list[Test], keep_groups: bool) -> Iterator[list[Test]]:
    for _, members in groupby(tests, key=lambda test: test.group):
        group = list(members)
        yield from [group] if keep_groups and len(group) <= SMALL_GROUP else ([test] for test in group)
