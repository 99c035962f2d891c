"""Checked access to a mapped file, and symbol look-ups that stay quick with a million symbols."""

import re
import sys
from array import array
from collections.abc import Iterator
from itertools import compress, count
from mmap import mmap

from sanrig.core.frozen import frozen


class BadStructure(Exception):
    """The file contradicts itself. The message is fit for the user."""


@frozen
class ByteRange:
    """A part of the file, which is searched in place instead of being copied."""

    file: mmap
    start: int
    size: int
    what: str

    def __post_init__(self) -> None:
        if self.size and self.start + self.size > len(self.file):
            raise BadStructure(f"it ends at byte {len(self.file)}, before the end of {self.what}")

    def read(self) -> bytes:
        return self.file[self.start : self.start + self.size]

    def find(self, text: bytes, offset: int = 0) -> int:
        if offset >= self.size:
            return -1
        found = self.file.find(text, self.start + offset, self.start + self.size)
        return found - self.start if found >= 0 else -1

    def find_all(self, text: bytes) -> Iterator[int]:
        offset = -1
        while (offset := self.find(text, offset + 1)) >= 0:
            yield offset

    def has_match(self, pattern: bytes) -> bool:
        return re.compile(pattern).search(self.file, self.start, self.start + self.size) is not None

    def __contains__(self, text: bytes) -> bool:
        return self.find(text) >= 0

    def string(self, offset: int) -> str:
        end = self.find(b"\0", offset)
        if end < 0:
            raise BadStructure(f"a name lies outside {self.what}")
        return decode(self.file[self.start + offset : self.start + end])


@frozen
class SymbolTable:
    """An ELF or Mach-O symbol table: records of one size that each start with a 32-bit offset into the names."""

    records: ByteRange
    names: ByteRange
    record_size: int
    little_endian: bool

    def starting_with(self, *prefixes: str) -> Iterator[tuple[str, bytes]]:
        """Yield the name and record of each symbol with such a prefix.

        Records are read only if the names hold a match.
        """
        wanted = {offset for prefix in prefixes for offset in self.names.find_all(prefix.encode())}
        if not wanted:
            return
        records = self.records.read()
        offsets = array("I", records)[:: self.record_size // 4]
        if self.little_endian != (sys.byteorder == "little"):
            offsets.byteswap()
        for index in compress(count(), map(wanted.__contains__, offsets)):  # runs in C between matches
            yield self.names.string(offsets[index]), records[index * self.record_size : (index + 1) * self.record_size]


def decode(name: bytes) -> str:
    return name.decode(errors="backslashreplace")
