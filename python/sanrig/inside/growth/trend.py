"""Tells from a series of amounts, one for each round of equal work, whether it grows without end."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum

FEWEST_ROUNDS = 8  # that can show growth
# Steady growth adds twice as much in the second half as in the quarter before. A cache that is nearly full adds less.
LEAST_PACE = 1.4


class Trend(Enum):
    FLAT = "flat"  # it has not risen for longer than it rose
    UNDECIDED = "undecided"
    GROWING = "growing"


def trend(values: Sequence[int]) -> Trend:
    if late_rise(values) <= 0:
        return Trend.FLAT
    if len(values) >= FEWEST_ROUNDS and _is_still_rising(values) and (_is_steady(values) or _is_doubling(values)):
        return Trend.GROWING
    return Trend.UNDECIDED


def late_rise(values: Sequence[int]) -> int:
    """Return how far the end stays above all early values.

    The two are over a doubling apart, so an array's growth has to show.
    """
    count = len(values)
    early = values[count // 8 : max(count * 3 // 8, count // 8 + 1)]
    return min(values[count - max(count // 8, 1) :]) - max(early)


def measured_span(values: Sequence[int]) -> tuple[int, int]:
    """Return the two rounds that give the rate. Each is a low point, so that what is only in use does not count."""
    count, width = len(values), max(len(values) // 8, 1)
    start = count // 2 if _is_steady(values) else count // 8
    first = min(range(start, start + width), key=values.__getitem__)
    return first, min(range(count - width, count), key=values.__getitem__)


def keeps_rising(values: Sequence[int]) -> bool:
    """Return whether the low point rose in each of the last four eighths, by more than the noise."""
    if len(values) < FEWEST_ROUNDS:
        return False
    eighths = _eighths(values)
    lows = [min(eighth) for eighth in eighths]
    return lows[4] < lows[5] < lows[6] < lows[7] and lows[7] > max(eighths[4])


def _is_steady(values: Sequence[int]) -> bool:
    """Return whether the series keeps rising, and is not levelling off."""
    if not keeps_rising(values):
        return False
    lows = [min(eighth) for eighth in _eighths(values)]
    return lows[7] - lows[3] >= LEAST_PACE * (lows[3] - lows[1])


def _eighths(values: Sequence[int]) -> list[Sequence[int]]:
    return [values[len(values) * part // 8 : len(values) * (part + 1) // 8] for part in range(8)]


def _is_doubling(values: Sequence[int]) -> bool:
    """Return whether it never fell, and rose by more and more over three doublings of the rounds, like an array."""
    count = len(values)
    marks = [values[count // part - 1] for part in (8, 4, 2, 1)]
    first, second, third = (marks[at + 1] - marks[at] for at in range(3))
    later = list(values[count // 8 - 1 :])
    return later == sorted(later) and first > 0 and second > 0 and third >= 2 * first


def _is_still_rising(values: Sequence[int]) -> bool:
    """Return whether the pause since the last record is not much longer than the pauses between earlier records."""
    records = [0]
    for at, value in enumerate(values):
        if value > values[records[-1]]:
            records.append(at)
    pauses = [records[at] - records[at - 1] for at in range(1, len(records)) if records[at] > len(values) // 4]
    return not pauses or len(values) - 1 - records[-1] <= 2 * max(pauses) + 1
