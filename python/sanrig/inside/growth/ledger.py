"""Adds up the counters of several processes round by round, and says which places grow."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .table import NATIVE_CODE, PAGE, Calls, Field, Holder, Resource, Table, amount_of, blocks_of, changes
from .trend import Trend, late_rise, measured_span, trend

LOG = "growth"  # the name of the log that holds each `Growth`
LEAST_SHARE = 0.05  # of a family's growth, for one of its stacks to count

_FUNCTION_CACHE = "(functools._lru_cache_wrapper)"  # its entries lie one step further, in a dict


class Place(NamedTuple):
    """A site, whichever process it is in."""

    resource: Resource
    size_class: int
    calls: Calls
    family: int | None  # the number of its family's place, unless it is one


class Rise(NamedTuple):
    """What one place gains in each round."""

    place: int
    amount: float  # bytes, descriptors or threads
    blocks: float
    is_certain: bool


class Growth(NamedTuple):
    """One line of the log. `sanrig.checkers.logs.growth_log` reads it."""

    resource: Resource
    amount: float
    blocks: float
    period: str  # in which it gains that much, such as "in each round"
    calls: Calls
    has_stack: bool  # or else `calls` is only the direct caller
    holder: Holder
    is_certain: bool
    test: str | None = None

    @property
    def is_thread_record(self) -> bool:
        """Whether the loader allocated it inside pthread_create. It stays until the thread is joined."""
        modules = [module for module, _ in self.calls.native[:6]]
        return bool(modules) and "/ld-linux" in modules[0] and any("/_sanrig_" in module for module in modules)

    def plus(self, part: Growth) -> Growth:
        return self._replace(amount=self.amount + part.amount, blocks=self.blocks + part.blocks)

    def to_json(self) -> str:
        return json.dumps(self)

    @staticmethod
    def from_json(line: str) -> Growth:
        growth = Growth(*json.loads(line))
        calls, holder = Calls(*growth.calls), Holder(*growth.holder)
        return growth._replace(resource=Resource(growth.resource), calls=calls, holder=holder)


class _TableState:
    """What the ledger knows of one table."""

    def __init__(self) -> None:
        self.places: dict[int, int] = {}  # by site, for those that have changed
        self.sites: dict[int, int] = {}  # the reverse
        self.held: dict[int, int] = defaultdict(int)  # the counter of each place
        self.counters = b""  # of all sites, when they were last read


class Ledger:
    """The history of each place's counter. A round costs in proportion to the few sites that changed in it."""

    def __init__(self) -> None:
        self.places: list[Place] = []
        self.samples: list[dict[int, int]] = []  # for each round, the counter of each place
        self.stacks: dict[int, list[int]] = defaultdict(list)  # of each family
        self._numbers: dict[Place, int] = {}
        self._processes: dict[Table, _TableState] = defaultdict(_TableState)

    def restart(self, tables: Iterable[Table]) -> None:
        """Forget the rounds so far, and count from what the processes hold now."""
        self.samples.clear()
        for table in tables:
            self._processes[table].counters = table.counters().tobytes()
            self._processes[table].held.clear()

    def add(self, counters: Mapping[Table, memoryview]) -> None:
        """Record one round, in which these processes were alive. The others are forgotten."""
        sample: dict[int, int] = defaultdict(int)
        for table in self._processes.keys() - counters.keys():
            del self._processes[table]
        for table, words in counters.items():
            process, now = self._processes[table], words.tobytes()
            for site, change in changes(process.counters, now):
                process.held[self.place_of(table, site)] += change
            process.counters = now
            for place, counter in process.held.items():
                sample[place] += counter
        self.samples.append(dict(sample))

    def amounts(self, place: int) -> list[int]:
        unit = PAGE if self.places[place].resource is Resource.MAPPED else 1
        return [amount_of(counter) * unit for counter in self._counters(place)]

    def risen_since(self, number: int) -> list[int]:
        """Return the families that hold more now than in that round."""
        then = self.samples[number]
        risen = (place for place, counter in self.samples[-1].items() if counter > then.get(place, 0))
        return [place for place in risen if self.places[place].family is None]

    def trends(self) -> dict[int, Trend]:
        """Return the trend of each family that is not flat."""
        found = {place: trend(self.amounts(place)) for place in self.risen_since(len(self.samples) // 8)}
        return {place: each for place, each in found.items() if each is not Trend.FLAT}

    def late_rise(self, place: int) -> int:
        return late_rise(self.amounts(place))

    def watch(self, families: Sequence[int], stacks: int) -> None:
        for table, process in self._processes.items():
            for family in families:
                if family in process.sites:
                    table.watch(process.sites[family], stacks)

    def place_of(self, table: Table, site: int) -> int:
        process = self._processes[table]
        if site not in process.places:
            family = table.field(site, Field.FAMILY)
            resource, size_class = Resource(table.field(site, Field.RESOURCE)), table.field(site, Field.SIZE_CLASS)
            family_place = self.place_of(table, family) if family else None
            place = Place(resource, size_class, table.calls(site), family_place)
            process.places[site] = self._number(place)
            process.sites[process.places[site]] = site
        return process.places[site]

    def rising_stacks(self, family: int) -> dict[int, int]:
        """Return the family's stacks whose blocks stay, with the amount that each has gained."""
        gains = {}
        for place in self.stacks[family]:
            amounts = self.amounts(place)
            gains[place] = late_rise(amounts) if trend(amounts) is not Trend.FLAT else 0
        least = max(LEAST_SHARE * sum(gains.values()), 1)
        return {place: gain for place, gain in gains.items() if gain >= least}

    def rises(self, family: int, is_certain: bool) -> Iterator[Rise]:
        """Yield the rise of each of a family's stacks.

        Only some blocks have stacks, so the family's exact rate is shared out among those.
        """
        amounts, counters = self.amounts(family), self._counters(family)
        first, last = measured_span(amounts)
        rounds = max(last - first, 1)
        amount = (amounts[last] - amounts[first]) / rounds
        blocks = (blocks_of(counters[last]) - blocks_of(counters[first])) / rounds
        gains = self.rising_stacks(family) or {family: 1}
        for place, gain in gains.items():
            share = gain / sum(gains.values())
            yield Rise(place, amount * share, blocks * share, is_certain)

    def describe(self, rises: Sequence[Rise], period: str, rounds: int = 1) -> dict[int, Growth]:
        """Return each place's growth over a period of `rounds`. A rise that only follows from another is left out."""
        growths = {}
        for number, amount, blocks, is_certain in rises:
            resource, _, calls, family = self.places[number]
            holder, has_stack = self._holder(number), family is not None
            growths[number] = Growth(
                resource, amount * rounds, blocks * rounds, period, calls, has_stack, holder, is_certain
            )
        certain = [growth for growth in growths.values() if growth.is_certain]
        growths = {n: each for n, each in growths.items() if not any(_is_bookkeeping(each, other) for other in certain)}
        return _one_for_each_container(self._added_to_owners(growths))

    def _added_to_owners(self, growths: dict[int, Growth]) -> dict[int, Growth]:
        """Add the growth of what growing objects hold to the growth of those objects."""
        stands_for = {self._family(place): place for place, growth in growths.items() if growth.is_certain}
        merged_into: dict[int, int] = {}
        for place in list(growths):
            owner = stands_for.get(growths[place].holder.owner) if growths[place].holder.owner else None
            while owner in merged_into:
                owner = merged_into[owner]
            if owner is not None and self._family(owner) != self._family(place):
                growths[owner] = growths[owner].plus(growths.pop(place))
                merged_into[place] = owner
        return growths

    def _family(self, place: int) -> int:
        family = self.places[place].family
        return place if family is None else family

    def _holder(self, place: int) -> Holder:
        """Return what keeps a place's blocks alive. Its `owner` is a family's place."""
        holder = Holder()
        for wanted in (place, self._family(place)):
            for table, process in self._processes.items():
                if wanted in process.sites:
                    holder = table.holder(process.sites[wanted])
                    if holder.path or holder.module or holder.python_type:
                        return holder._replace(owner=holder.owner and self._family(self.place_of(table, holder.owner)))
        return holder

    def _counters(self, place: int) -> list[int]:
        return [sample.get(place, 0) for sample in self.samples]

    def _number(self, place: Place) -> int:
        if place not in self._numbers:
            self._numbers[place] = len(self.places)
            self.places.append(place)
            if place.family is not None:
                self.stacks[place.family].append(self._numbers[place])
        return self._numbers[place]


def _one_for_each_container(growths: dict[int, Growth]) -> dict[int, Growth]:
    """Merge all that one growing Python container holds, at the largest of its direct entries."""

    def precedence(place: int) -> tuple[bool, int, float]:
        return not growths[place].is_certain, growths[place].holder.path.count(" -> "), -growths[place].amount

    first: dict[str, int] = {}  # by variable
    for place in sorted(growths, key=precedence):
        variable, is_nested, _ = growths[place].holder.path.partition(" -> ")
        is_container = bool(variable) and (not is_nested or variable.endswith(_FUNCTION_CACHE))
        if variable in first:
            growths[first[variable]] = growths[first[variable]].plus(growths.pop(place))
        elif is_container and not variable.startswith(NATIVE_CODE):
            first[variable] = place
    return growths


def _is_bookkeeping(blocks: Growth, other: Growth) -> bool:
    """Return whether `blocks` are what the C library allocates for each thread or file that `other` counts."""
    if blocks.resource is not Resource.HEAP or other.resource not in (Resource.DESCRIPTORS, Resource.THREADS):
        return False
    if other.resource is Resource.THREADS and blocks.is_thread_record:  # threads reuse each other's
        return True
    callers = [frame for frame in other.calls.native if "/_sanrig_" not in frame[0]]
    return bool(callers) and callers[0] in blocks.calls.native and blocks.calls.python == other.calls.python
