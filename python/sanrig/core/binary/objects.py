"""Facts about what goes into a link: object files, alone or in archives."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import TYPE_CHECKING

from sanrig.core.binary import sanitizers
from sanrig.core.frozen import frozen

if TYPE_CHECKING:
    from sanrig.core.binary.elf_tables import ElfTables

_ARCHIVE, _THIN_ARCHIVE = b"!<arch>\n", b"!<thin>\n"  # a thin one holds only its members' paths
_HEADER_SIZE = 60
_INDEXES = (b"/", b"/SYM64/", b"__.SYMDEF", b"__.SYMDEF SORTED")
_PRODUCERS = {b"rustc version": "Rust", b"GNU Fortran": "Fortran", b"_gfortran_": "Fortran", b"GNU AS ": "assembly"}
_SUFFIXES = {"Fortran": r"\.f(or|\d\d)?(\.|$)", "assembly": r"\.(s|asm)(\.|$)"}


@frozen
class ObjectFile:
    name: str
    data: bytes

    @property
    def is_elf(self) -> bool:
        return self.data.startswith(b"\x7fELF")

    @property
    def language(self) -> str:
        """The source language of the object. Empty for C and C++, and when it is unknown."""
        by_producer = (language for text, language in _PRODUCERS.items() if text in self.data)
        by_name = (language for language, suffix in _SUFFIXES.items() if re.search(suffix, self.name, re.IGNORECASE))
        return next(by_producer, "") or next(by_name, "")

    def is_instrumented(self, sanitizer: str) -> bool:
        return sanitizers.left_traces(sanitizer, self.data)

    def has_code(self) -> bool:
        """Whether the object holds any code. True if that is unknown."""
        return self._tables.has_code() if self._tables else True

    def defines(self, *symbols: str) -> bool:
        return self._has_names(symbols) and self._tables is not None and bool(self._tables.bindings(*symbols))

    def calls(self, *symbols: str) -> bool:
        return self._has_names(symbols) and not self.defines(*symbols)

    def _has_names(self, symbols: tuple[str, ...]) -> bool:
        return any(f"\0{symbol}\0".encode() in self.data for symbol in symbols)

    @cached_property
    def _tables(self) -> "ElfTables | None":
        from sanrig.core.binary.elf_tables import ElfTables

        if self.is_elf:
            copy = mmap(-1, len(self.data))
            copy.write(self.data)
            with suppress(Exception):  # on bad input, pyelftools raises errors of every kind
                return ElfTables(copy)
        return None


def objects_in(path: Path) -> Iterator[ObjectFile]:
    """Yield the members of an archive, or else the file itself. Nothing if it is gone or empty."""
    with suppress(OSError, ValueError), path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
        if data[:8] in (_ARCHIVE, _THIN_ARCHIVE):
            yield from _members(data, path.parent)
        else:
            yield ObjectFile(path.name, data[:])


def _members(archive: mmap, folder: Path) -> Iterator[ObjectFile]:
    """Yield the members of an ar(5) archive.

    GNU and Microsoft keep long names in a member called '//', and BSD before each member's data.
    """
    is_thin, long_names, offset = archive[:8] == _THIN_ARCHIVE, b"", len(_ARCHIVE)
    while offset + _HEADER_SIZE <= len(archive):
        name = archive[offset : offset + 16].rstrip()
        size = abs(int(archive[offset + 48 : offset + 58]))
        is_stored = not is_thin or name in (b"//", *_INDEXES)
        offset += _HEADER_SIZE
        data = archive[offset : offset + size] if is_stored else b""
        offset += len(data) + len(data) % 2
        if name.startswith(b"#1/"):
            name, data = data[: int(name[3:])].rstrip(b"\0"), data[int(name[3:]) :]
        if name == b"//":
            long_names = data
        elif name not in _INDEXES:
            if re.fullmatch(rb"/\d+", name):
                name = re.split(rb"[\n\0]", long_names[int(name[1:]) :], maxsplit=1)[0]
            member = os.fsdecode(name).removesuffix("/")
            if is_stored or (folder / member).is_file():
                content = data if is_stored else (folder / member).read_bytes()
                yield ObjectFile(os.path.basename(member), content)
