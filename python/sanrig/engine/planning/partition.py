"""Divides the tests among machines. It is pure and uses integers, so that every machine gets the same result."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from sanrig.engine.planning.shards import UNKNOWN_SECONDS
from sanrig.frameworks.suite import Suite, Test

TOLERANCE = 1.05  # how much slower the slowest machine may get, for the sake of keeping files and suites whole
SMALL_FIXTURE = 20  # tests; a larger fixture is spread, and set up on each machine


class Piece(NamedTuple):
    """Tests that go to one machine."""

    cost: int
    ids: tuple[str, ...]


Group = list[Piece]  # better kept together, but it may be cut between its pieces


def partition_tests(suites: Sequence[Suite], machines: int, seconds: Mapping[str, float]) -> list[frozenset[str]]:
    """Return each machine's test ids. `selection.narrow` adds the set-up and clean-up of fixtures that are spread."""
    groups = list(_groups(suites, _costs(suites, seconds)))
    finest = _spread([piece for group in groups for piece in group], machines)
    total = sum(load.cost for load in finest)
    for limit in (total >> halvings for halvings in count(max(0, machines.bit_length() - 2))):
        loads = _spread([piece for group in groups for piece in _cut(group, limit)], machines)
        if _slowest(loads) <= TOLERANCE * _slowest(finest) and _idle(loads) <= _idle(finest):
            break
    return [frozenset(load.ids) for load in loads]


def _slowest(loads: Sequence[Piece]) -> int:
    return max(load.cost for load in loads)


def _idle(loads: Sequence[Piece]) -> int:
    return sum(not load.ids for load in loads)


def _costs(suites: Sequence[Suite], seconds: Mapping[str, float]) -> dict[str, int]:
    """Return each test's cost in microseconds. A test that is newer than the timings counts as a typical one."""
    known = sorted(seconds[test.id] for suite in suites for test in suite.tests if test.id in seconds)

    def cost(suite: Suite, test: Test) -> int:
        usual = suite.framework.test_seconds if suite.framework else UNKNOWN_SECONDS
        expected = seconds.get(test.id, known[len(known) // 2] if known else usual)
        return 1 if test.disabled else max(100, round(expected * 1e6))

    return {test.id: cost(suite, test) for suite in suites for test in suite.tests}


def _groups(suites: Sequence[Suite], costs: Mapping[str, int]) -> Iterator[Group]:
    required = {name for suite in suites for name in suite.rules.fixtures_required}
    for chain in _chains(suites):
        tests = sorted(test for suite in chain for test in suite.listed or suite.tests)
        if len(chain) > 1 or not chain[0].may_split:
            yield [_joined([Piece(costs[test.id], (test.id,)) for test in tests])]
        elif required.isdisjoint(chain[0].rules.fixtures_served):
            files = defaultdict(list)
            for test in tests:
                files[test.group].append(Piece(costs[test.id], (test.id,)))
            yield from files.values()


def _chains(suites: Sequence[Suite]) -> list[list[Suite]]:
    """Group the suites that must stay on one machine, because of DEPENDS or a small fixture."""
    chain_of = {suite: [suite] for suite in suites}
    for first, *others in _ties(suites):
        for other in others:
            shorter, longer = sorted((chain_of[first], chain_of[other]), key=len)
            if shorter is not longer:
                longer += shorter
                chain_of |= dict.fromkeys(shorter, longer)
    return [chain for suite, chain in chain_of.items() if chain[0] is suite]


def _ties(suites: Sequence[Suite]) -> Iterator[list[Suite]]:
    named = {name: suite for suite in suites for name in suite.ctest_names}
    fixtures = defaultdict(list)
    for suite in suites:
        yield [suite, *(named[name] for name in suite.rules.after if name in named)]
        for name in suite.rules.fixtures_required | suite.rules.fixtures_served:
            fixtures[name].append(suite)
    for name, members in fixtures.items():
        if sum(len(suite.tests) for suite in members if name in suite.rules.fixtures_required) <= SMALL_FIXTURE:
            yield members


def _cut(group: Group, limit: int) -> Iterator[Piece]:
    start, cost = 0, 0
    for end, piece in enumerate(group):
        if cost and cost + piece.cost > limit:
            yield _joined(group[start:end])
            start, cost = end, 0
        cost += piece.cost
    yield _joined(group[start:])


def _joined(pieces: Sequence[Piece]) -> Piece:
    return Piece(sum(piece.cost for piece in pieces), tuple(name for piece in pieces for name in piece.ids))


def _spread(pieces: Sequence[Piece], machines: int) -> list[Piece]:
    """Assign pieces to machines: the longest first, each to the machine with the least work."""
    loads: list[list[Piece]] = [[] for _ in range(machines)]
    ordered = sorted(pieces, key=lambda piece: (-piece.cost, piece.ids))
    for piece, number in zip(ordered, least_loaded([piece.cost for piece in ordered], machines), strict=True):
        loads[number].append(piece)
    return [_joined(load) for load in loads]


def least_loaded(costs: Sequence[int], workers: int) -> Iterator[int]:
    """Yield the worker for each cost in turn: the one with the least work so far."""
    loads = [(0, number) for number in range(workers)]
    for cost in costs:
        load, number = loads[0]
        heapq.heapreplace(loads, (load + cost, number))
        yield number
