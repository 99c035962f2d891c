"""Tells what an earlier build left among the sources from binaries that the project ships."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from sanrig.build.sources.repository import listed_files

_MAGIC = (b"\x7fELF", b"!<arch>\n", b"!<thin>\n", b"\xcf\xfa\xed\xfe")
_UNIT = re.compile(r"(.+)\.(c|cc|cpp|cxx|C|m|mm|S|s)")
_NAMED_UNIT = re.compile(rb"[\0/\n]([\w+-]{1,80})\.(?:c|cc|cpp|cxx|o)[\0/]")  # in a symbol table, or an archive's
_READ_LIMIT = 64 << 20


def is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8).startswith(_MAGIC)


class Leftovers:
    def __init__(self, root: Path, sources: Mapping[str, Path]) -> None:
        self._root, self._sources = root, sources

    def holds(self, binary: Path) -> bool:
        """Whether a binary is left over: git does not track it, and its name or its contents name a source file."""
        if binary in self.tracked:
            return False
        stem = binary.name.partition(".")[0]
        if stem in self._units or stem.rpartition("-")[2] in self._units:  # Automake puts the target's name first
            return True
        with binary.open("rb") as file:
            return not self._units.isdisjoint(map(os.fsdecode, _NAMED_UNIT.findall(file.read(_READ_LIMIT))))

    @cached_property
    def _units(self) -> set[str]:
        matches = (_UNIT.fullmatch(path.name) for path in self._sources.values())
        return {match[1] for match in matches if match}

    @cached_property
    def tracked(self) -> set[Path]:
        return {self._root / name for name in listed_files(self._root, "--recurse-submodules") or ()}
