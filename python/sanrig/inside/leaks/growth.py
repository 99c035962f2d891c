"""Repeats a test in rounds, and reports the places of the project that keep more after each."""

from __future__ import annotations

from collections.abc import Callable
from itertools import takewhile

from .. import config
from ..growth.ledger import LOG, Growth, Ledger, Rise
from ..growth.rounds import Rounds
from ..growth.table import Calls
from . import tracing
from .counts import fill_attribute_cache
from .heap import Block
from .leak_check import ActiveLeakCheck
from .names import forget_attribute_names
from .ownership import is_own_line, own_frames

FEWEST_RUNS, ENOUGH_RUNS = 4, 16


class GrowthCheck:
    def __init__(self, check: ActiveLeakCheck) -> None:
        self._check, self._ledger, self._table = check, Ledger(), tracing.own_table()
        self._rises: dict[str, list[Rise]] = {}  # by test
        tracing.helper.end_timeline()

    def repeat(self, test: str, run: Callable[[], None]) -> None:
        paused = tracing.helper.call_paused  # the bookkeeping here would itself be growth
        rounds = Rounds(self._ledger, FEWEST_RUNS, ENOUGH_RUNS, self._may_be_own)
        paused(self._ledger.restart, [self._table])
        paused(self._add_round, rounds)
        while not paused(rounds.is_settled):
            run()
            paused(self._add_round, rounds)
        self._rises[test] = paused(rounds.rises)
        fill_attribute_cache()

    def report(self, leaked: list[Block]) -> None:
        """Log each test's growth, without the lost blocks: those pile up too, and are reported as leaks."""
        ledger = self._ledger
        addresses = self._check.heap.excused | {block.address for block in leaked if block.tag}
        sites = set(map(tracing.helper.site_of_block, addresses))
        lost = {ledger.place_of(self._table, site) for site in sites}
        kept = {
            test: [rise for rise in rises if rise.place not in lost and _is_own(ledger.places[rise.place].calls)]
            for test, rises in self._rises.items()
        }
        if not any(kept.values()):
            return
        tracing.helper.find_holders()
        with self._check.unfrozen():
            tracing.helper.call_paused(tracing.name_holders, self._table)
        for test, rises in kept.items():
            growths = ledger.describe(rises, "in each run").values()
            config.log(LOG, [_without_sanrig(growth)._replace(test=test).to_json() for growth in growths])

    def _add_round(self, rounds: Rounds) -> None:
        forget_attribute_names()
        rounds.add([self._table])

    def _may_be_own(self, family: int) -> bool:
        """Return whether a family may be the project's.

        pytest keeps records of each run. Only stacks can tell whose code another module's line has called.
        """
        ledger = self._ledger
        stacks = [ledger.places[place].calls for place in ledger.stacks[family]]
        return not stacks or any(map(_is_own, stacks))


def _without_sanrig(growth: Growth) -> Growth:
    python = tuple(takewhile(lambda frame: not frame[0].startswith(config.HERE), growth.calls.python))
    return growth._replace(calls=Calls(growth.calls.native, python))


def _is_own(calls: Calls) -> bool:
    return bool(own_frames(calls.native)) or is_own_line(calls.python)
