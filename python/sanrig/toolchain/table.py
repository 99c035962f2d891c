"""The shape of a flag table: rows that say when a flag applies, where it goes, and why."""

from collections.abc import Iterable, Mapping, Set
from enum import StrEnum
from typing import NamedTuple

from sanrig.core.frozen import frozen


class Stage(StrEnum):
    TARGET = "target"  # on every call, the build system's own probes too
    DEFAULT = "default"  # before the project's compile flags, so the project may override it
    COMPILE = "compile"  # after the project's flags, like all that follow
    LINK = "link"
    BOTH = "compile and link"
    PROGRAM = "link programs"
    CUDA = "compile CUDA"  # for nvcc itself
    DROP = "drop"  # a regular expression for flags of the project's that are taken away


class Row(NamedTuple):
    when: str  # traits that must all hold; "!trait" must not
    stage: Stage
    flags: str  # separated by spaces; {name} is filled in
    reason: str


@frozen
class Flag:
    stage: Stage
    words: tuple[str, ...]
    reason: str


@frozen
class FlagSet:
    flags: tuple[Flag, ...]

    def words(self, *stages: Stage) -> list[str]:
        return [word for flag in self.flags if flag.stage in stages for word in flag.words]


def select(table: Iterable[Row], traits: Set[str], values: Mapping[str, str]) -> tuple[Flag, ...]:
    return tuple(
        Flag(row.stage, tuple(word.format_map(values) for word in row.flags.split()), row.reason)
        for row in table
        if all((trait.lstrip("!") in traits) != trait.startswith("!") for trait in row.when.split())
    )
