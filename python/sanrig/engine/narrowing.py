"""Bisects a list of tests to find the fewest that reproduce a symptom."""

from collections.abc import Generator, Sequence
from typing import TypeVar

T = TypeVar("T")
MOST_NEEDED = 8


def halves(tests: Sequence[T]) -> list[Sequence[T]]:
    return [tests[: len(tests) // 2], tests[len(tests) // 2 :]]


def split(tests: Sequence[T]) -> list[Sequence[T]]:
    """Split tests in halves, or into single tests once that takes no more processes than halving would."""
    return [[test] for test in tests] if len(tests) <= 4 else halves(tests)


def smallest_sequence(tests: Sequence[T]) -> Generator[Sequence[T], bool, None]:
    """Yield subsets of the tests to try, in their order, and receive whether each shows the symptom.

    The last subset that does is the smallest.
    """
    if not (yield tests):
        return
    needed: list[T] = []
    candidates = list(tests)
    while len(candidates) + len(needed) > 1 and candidates and len(needed) < MOST_NEEDED:
        # Find the shortest prefix that still shows it. Its last test is needed.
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
