"""Searches for the few tests that it takes to show something."""

from collections.abc import Generator, Sequence
from typing import TypeVar

T = TypeVar("T")
MOST_NEEDED = 8


def halves(tests: Sequence[T]) -> list[Sequence[T]]:
    return [tests[: len(tests) // 2], tests[len(tests) // 2 :]]


def split(tests: Sequence[T]) -> list[Sequence[T]]:
    """Halves, until single tests take no more processes than halving would."""
    return [[test] for test in tests] if len(tests) <= 4 else halves(tests)


def smallest_sequence(tests: Sequence[T]) -> Generator[Sequence[T], bool, None]:
    """Yields tests to try, in their order, and is told whether they show it. The last that do are the fewest."""
    if not (yield tests):
        return
    needed: list[T] = []
    candidates = list(tests)
    while len(candidates) + len(needed) > 1 and candidates and len(needed) < MOST_NEEDED:
        # The last test of the shortest start that still shows it is needed.
        low, high = 1, len(candidates)
        while low < high:
            middle = (low + high) // 2
            if (yield [*candidates[:middle], *needed]):
                high = middle
            else:
                low = middle + 1
        candidates, needed = candidates[: low - 1], [candidates[low - 1], *needed]
        if not candidates or (yield needed):
            return
