"""Follows rounds of equal work, and decides when there have been enough of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .ledger import Ledger, Rise
from .table import Resource, Table
from .trend import FEWEST_ROUNDS, Trend, keeps_rising

STACKS, STACKS_WHEN_UNPLACED = 100, 4000  # for one family in one round
MOST_WATCHED = 200  # families
PATIENCE = 4  # times the rounds that are enough, for what is still undecided
# After this much growth, more rounds would bring the program or the machine to its limit.
DANGEROUS = {Resource.HEAP: 1 << 29, Resource.MAPPED: 1 << 29, Resource.DESCRIPTORS: 200, Resource.THREADS: 500}
# A rise that stays below this and shows no pattern is a table or a pool that reached a new size.
NEGLIGIBLE = {Resource.HEAP: 32 << 10, Resource.MAPPED: 64 << 10, Resource.DESCRIPTORS: 4, Resource.THREADS: 4}


class Rounds:
    def __init__(
        self, ledger: Ledger, fewest: int, enough: int, counts: Callable[[int], bool] = lambda _: True
    ) -> None:
        """Start with no rounds. `counts` selects families.

        Nothing is called flat before `fewest` rounds, or growing before `enough`.
        """
        self.ledger, self._fewest, self._enough, self._counts = ledger, fewest, enough, counts
        self._unplaced: list[int] = []

    def __len__(self) -> int:
        return len(self.ledger.samples)

    def add(self, tables: Sequence[Table]) -> None:
        """Record a round that has just ended. What rose in it takes stacks in the next."""
        ledger = self.ledger
        ledger.add({table: table.counters() for table in tables})
        risen = ledger.risen_since(max(len(self) - 3, 0))
        ledger.watch(risen, STACKS * MOST_WATCHED // max(len(risen), MOST_WATCHED))
        ledger.watch(self._unplaced, STACKS_WHEN_UNPLACED)

    def trends(self) -> dict[int, Trend]:
        return {family: trend for family, trend in self.ledger.trends().items() if self._counts(family)}

    def is_settled(self) -> bool:
        if len(self) < self._fewest or (len(self) > FEWEST_ROUNDS and len(self) % 4):
            return False
        trends = self.trends()
        growing = [family for family, trend in trends.items() if trend is Trend.GROWING]
        self._unplaced = [family for family in growing if not self.ledger.rising_stacks(family)]
        if not trends or len(self) >= PATIENCE * self._enough or any(map(self._is_dangerous, growing)):
            return True
        is_open = any(self._is_open(family) for family in trends if family not in growing)
        # An array that has doubled may belong to a cache that is still open. A steady rise needs nothing else.
        rising = [family for family in trends if keeps_rising(self.ledger.amounts(family))]
        is_steady = bool(growing) and set(growing) <= set(rising)
        is_plain = is_steady and (growing == rising or len(self) >= 2 * self._enough)
        is_placed = not self._unplaced or len(self) >= 2 * self._enough
        return len(self) >= self._enough and is_placed and (is_plain or not is_open)

    def rises(self) -> list[Rise]:
        """Return the rises of what grows, and of what may."""
        return [
            rise
            for family, trend in self.trends().items()
            if trend is Trend.GROWING or self._is_open(family)
            for rise in self.ledger.rises(family, trend is Trend.GROWING)
        ]

    def _is_dangerous(self, family: int) -> bool:
        return self.ledger.late_rise(family) > DANGEROUS[self.ledger.places[family].resource]

    def _is_open(self, family: int) -> bool:
        is_large = self.ledger.late_rise(family) > NEGLIGIBLE[self.ledger.places[family].resource]
        return is_large or keeps_rising(self.ledger.amounts(family))
