"""Judges a run that has no rounds: equal slices of its processor time stand for them."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import TypeVar

from .ledger import Growth, Ledger, Rise
from .table import PAGE, Calls, Field, Header, Resource, Table, amount_of
from .trend import Trend

SLICES = 32
PERIOD = "in the second half of the run"
LONG_RUN = 1_000_000_000  # nanoseconds
EARLIEST_SHUTDOWN = 0.5  # as a part of the run
# A short run cannot be told from one that builds its data and ends, unless it keeps much.
_LEAST_IN_SHORT_RUN = {Resource.HEAP: 1 << 20, Resource.MAPPED: 1 << 20, Resource.DESCRIPTORS: 8, Resource.THREADS: 8}
_LEAST_IN_LONG_RUN = _LEAST_IN_SHORT_RUN | {Resource.HEAP: 16 << 10, Resource.MAPPED: 64 << 10}

# Each of these small blocks stands for the whole stack of a thread that was not joined.
_LEAST_THREAD_RECORDS = 16 << 10

T = TypeVar("T")
Snapshot = tuple[int, memoryview]  # the processor time, and each site's counter


def judge_run(table: Table, now: int | None = None) -> list[Growth]:
    """Return what grew over a run. `now` is the processor time at which it was last seen, in case it was killed."""
    snapshots: list[Snapshot] = list(table.snapshots())
    if snapshots and now is not None and not table[Header.HAS_ENDED]:
        snapshots.append((max(now - table[Header.OVERHEAD], snapshots[-1][0]), table.counters()))
    if len(snapshots) < 2:
        return []
    least = _LEAST_IN_LONG_RUN if snapshots[-1][0] >= LONG_RUN else _LEAST_IN_SHORT_RUN
    large = _large_families(table, snapshots, least)
    if not large:
        return []
    ledger = Ledger()
    for counters in slices(_before_shutdown(snapshots, large)):
        ledger.add({table: counters})
    kept = snapshots[-1][1]
    held_to_the_end = {ledger.place_of(table, site) for site in large if site < len(kept) and kept[site] > 0}
    rises: list[Rise] = []
    for family, trend in ledger.trends().items():
        resource, is_certain = ledger.places[family].resource, trend is Trend.GROWING
        bound = (least if is_certain else _LEAST_IN_SHORT_RUN)[resource]
        if is_certain and _is_loaders(ledger.places[family].calls):
            bound = _LEAST_THREAD_RECORDS
        if ledger.late_rise(family) >= bound:
            rises += ledger.rises(family, is_certain) if is_certain or family in held_to_the_end else ()
    return list(ledger.describe(rises, PERIOD, SLICES // 2).values())


def slices(snapshots: Sequence[tuple[int, T]]) -> list[T]:
    """Return the latest snapshot at the end of each slice."""
    times = [time for time, _ in snapshots]
    ends = (times[-1] * number // SLICES for number in range(1, SLICES + 1))
    return [snapshots[max(bisect_right(times, end) - 1, 0)][1] for end in ends]


def _large_families(table: Table, snapshots: Sequence[Snapshot], least: dict[Resource, int]) -> dict[int, int]:
    """Return the sites that ever held enough to matter, each with the bytes in its unit. Most processes have none."""
    columns = (table.column(name) for name in (Field.FAMILY, Field.RESOURCE, Field.PEAK))
    last, large = snapshots[-1][1], {}
    for site, (family, resource, peak) in enumerate(zip(*columns)):  # noqa: B905
        unit = PAGE if resource == Resource.MAPPED else 1
        final = amount_of(last[site]) if site < len(last) else 0
        most = max(peak, final) * unit
        is_thread_records = most >= _LEAST_THREAD_RECORDS and _is_loaders(table.calls(site))
        if not family and (most >= least[resource] or is_thread_records):
            large[site] = unit
    return large


def _is_loaders(calls: Calls) -> bool:
    return bool(calls.native) and "/ld-linux" in calls.native[0][0]


def _before_shutdown(snapshots: list[Snapshot], families: dict[int, int]) -> list[Snapshot]:
    """Drop the snapshots of the shutdown. A program that frees everything as it ends would look flat."""
    totals = [
        sum(amount_of(counters[site]) * unit for site, unit in families.items() if site < len(counters))
        for _, counters in snapshots
    ]
    highest = max(totals)
    if highest <= 0:
        return snapshots
    peak = max(at for at, total in enumerate(totals) if total >= 0.995 * highest)
    half_freed = max(at for at, total in enumerate(totals) if total >= 0.5 * highest)
    is_shutdown = 2 * totals[-1] < highest and snapshots[half_freed][0] >= EARLIEST_SHUTDOWN * snapshots[-1][0]
    return snapshots[: peak + 1] if is_shutdown else snapshots
