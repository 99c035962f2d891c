"""Builds a short --gtest_filter that names exactly the chosen cases.

GoogleTest copies its filter for every case that it runs, so a long list of names takes quadratic time.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

SHORT = 200  # names that are not worth shortening


class Listing:
    """All the cases of one program. Without them, no wildcard is known to be safe."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self._names = names

    def filter(self, chosen: Sequence[str]) -> str:
        if len(chosen) <= SHORT:
            return ":".join(chosen) or "-*"
        # Each wildcard is tried on each case of the program, so it has to replace enough names.
        least = max(2, len(self._names) // len(chosen))
        usable = {pattern for pattern, count in _matches(chosen).items() if least <= count == self._sizes[pattern]}
        patterns = (next(filter(usable.__contains__, _wildcards(name)), name) for name in chosen)
        return ":".join(dict.fromkeys(patterns))

    @cached_property
    def _sizes(self) -> Counter[str]:
        is_plain = all(name.isascii() and "*" not in name and "?" not in name for name in self._names)
        return _matches(self._names if is_plain else ())  # a ? stands for one byte


def _matches(names: Sequence[str]) -> Counter[str]:
    return Counter(pattern for name in names for pattern in _wildcards(name))


def _wildcards(name: str) -> tuple[str, ...]:
    """Return the wildcards that match a case: its suite, and the thousand and the hundred numbered cases around it."""
    return name.partition(".")[0] + ".*", name[:-3] + "???", name[:-2] + "??"
