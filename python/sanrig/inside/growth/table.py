"""Reads the file in which one process counts what it holds. `tracer/table.h` defines the layout."""

from __future__ import annotations

import json
import mmap
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

WORD = 8
SITES, FRAMES, TEXT_BYTES, SNAPSHOTS = 1 << 17, 1 << 20, 1 << 22, 160
ROWS, ROW_LENGTH = 64, SITES + 8
COUNT_BITS = 26
PAGE = 4096
LONG_RISE = 4  # snapshots or rounds, after which a family's holders are of interest
NATIVE_CODE = "native code"  # starts a path to a Python object that no variable leads to
_RUN = 32 * WORD
_FILE = re.compile(r"counts-(\d+)\.table")

Header = IntEnum(
    "Header",
    "SITE_COUNT FRAME_COUNT TEXT_SIZE SNAPSHOT_COUNT OVERHEAD HAS_ENDED SEES_HEAP HAS_PYTHON PROGRAM HAS_SEARCHED "
    "COLLECTIONS_ASKED SEARCHES_ASKED SEARCHES_DONE PID LAST_ROW CREDIT_CHANGES",
    start=0,
)
Field = IntEnum(
    "Field",
    "KEY NEXT CREDIT FAMILY LARGEST PEAK RISES RESOURCE SIZE_CLASS FIRST_FRAME FRAME_COUNT "
    "HOLDER_MODULE HOLDER_OFFSET HOLDER_VOTES",
    start=0,
)

# Where each part starts, in words
_FIELDS = len(Field)
_SITES_AT = len(Header)
_ROWS_AT = _SITES_AT + SITES * _FIELDS
_FRAMES_AT = _ROWS_AT + ROWS * ROW_LENGTH
_TEXT_AT = _FRAMES_AT + FRAMES * 3
_SNAPSHOTS_AT = _TEXT_AT + TEXT_BYTES // WORD


class Resource(IntEnum):
    HEAP = 0
    MAPPED = 1
    DESCRIPTORS = 2
    THREADS = 3


class Calls(NamedTuple):
    """A call stack, innermost frame first."""

    native: tuple[tuple[str, int], ...]  # module and offset
    python: tuple[tuple[str, int, str], ...]  # file, line and function


class Holder(NamedTuple):
    """What keeps a site's blocks alive."""

    path: str = ""  # from a Python variable, as in: shop.CACHE (dict) -> list
    python_type: str = ""
    owner: int = 0  # the site of the objects that hold these blocks
    module: str = ""  # with the offset, a native global variable
    offset: int = 0
    was_sought: bool = False


def amount_of(counter: int) -> int:
    """Return the amount in a packed counter. Both its parts may be negative in a forked child."""
    return (counter + (1 << COUNT_BITS - 1)) >> COUNT_BITS


def blocks_of(counter: int) -> int:
    return counter - (amount_of(counter) << COUNT_BITS)


def add_rows(rows: Sequence[bytes]) -> memoryview:
    """Add rows of 64-bit counters, which wrap around. As long integers they take a hundredth of the time of a loop."""
    size, total = len(rows[0]), 0
    signs = int.from_bytes((1 << 63).to_bytes(WORD, sys.byteorder) * (size // WORD), sys.byteorder)
    for row in rows:
        words = int.from_bytes(row, sys.byteorder)
        total = ((total & ~signs) + (words & ~signs)) ^ ((total ^ words) & signs)  # no carry leaves its word
    return memoryview(total.to_bytes(size, sys.byteorder)).cast("q")


def changes(before: bytes, now: bytes) -> Iterator[tuple[int, int]]:
    """Yield each site whose counter differs, with the difference. Most runs of counters are equal, so it is quick."""
    size = max(len(before), len(now))
    before, now = before.ljust(size, b"\0"), now.ljust(size, b"\0")
    old, new = memoryview(before).cast("q"), memoryview(now).cast("q")
    for start in range(0, size, _RUN):
        if before[start : start + _RUN] != now[start : start + _RUN]:
            sites = range(start // WORD, min(start + _RUN, size) // WORD)
            yield from ((site, new[site] - old[site]) for site in sites if new[site] != old[site])


def table_path(folder: str, pid: int) -> str:
    return os.path.join(folder, f"counts-{pid}.table")


def traced_pids(folder: str) -> list[int]:
    return sorted(int(match[1]) for match in map(_FILE.fullmatch, os.listdir(folder)) if match)


class Table:
    def __init__(self, folder: str, pid: int, memory: memoryview | None = None) -> None:
        """Map a process's table, or raise OSError if it has none. A process reads its own through `memory`."""
        self._holders_path = os.path.join(folder, f"counts-{pid}.holders")
        if memory is None:
            with open(table_path(folder, pid), "r+b") as file:
                self.inode = os.fstat(file.fileno()).st_ino  # changes when the process becomes another program
                mapping = mmap.mmap(file.fileno(), 0)
            mapping.madvise(mmap.MADV_RANDOM)
            memory = memoryview(mapping)
        self._bytes, self._words = memory, memory.cast("q")
        self._names: dict[int, str] = {}

    def __getitem__(self, name: Header) -> int:
        return self._words[name]

    def ask(self, request: Header) -> None:
        """Send the process a request, which it answers as it next allocates."""
        self._words[request] += 1

    @property
    def program(self) -> str:
        return self._name(self[Header.PROGRAM])

    def field(self, site: int, name: Field) -> int:
        return self._words[_SITES_AT + site * _FIELDS + name]

    def column(self, name: Field) -> list[int]:
        """Return one field of every site."""
        return self._words[_SITES_AT + name : _SITES_AT + self[Header.SITE_COUNT] * _FIELDS : _FIELDS].tolist()

    def counters(self) -> memoryview:
        """Return the counter of every site, added up over the threads."""
        count, starts = self[Header.SITE_COUNT], range(_ROWS_AT, _FRAMES_AT, ROW_LENGTH)[: self[Header.LAST_ROW] + 1]
        return add_rows([self._words[start : start + count].tobytes() for start in starts])

    def watch(self, family: int, stacks: int) -> None:
        """Have the family's next blocks take stacks."""
        start = _SITES_AT + family * _FIELDS
        self._words[start + Field.CREDIT] = stacks
        self._words[start + Field.RISES] = max(self.field(family, Field.RISES), LONG_RISE)
        self._words[Header.CREDIT_CHANGES] += 1

    def calls(self, site: int) -> Calls:
        start = _FRAMES_AT + 3 * self.field(site, Field.FIRST_FRAME)
        words = self._words[start : start + 3 * self.field(site, Field.FRAME_COUNT)].tolist()
        frames = list(zip(words[::3], words[1::3], words[2::3]))  # noqa: B905
        return Calls(
            tuple((self._name(file), place) for file, function, place in frames if not function),
            tuple((self._name(file), place, self._name(function)) for file, function, place in frames if function),
        )

    def snapshots(self) -> list[tuple[int, memoryview]]:
        """Return the processor time in nanoseconds and the counters of each snapshot, oldest first."""
        count, found = self[Header.SNAPSHOT_COUNT], []
        for number in range(max(0, count - SNAPSHOTS + 1), count):  # the oldest is the next to be overwritten
            start = _SNAPSHOTS_AT + number % SNAPSHOTS * (2 + SITES)
            found.append((self._words[start], self._words[start + 2 : start + 2 + self._words[start + 1]]))
        return found

    def holder(self, site: int) -> Holder:
        holder = Holder(was_sought=bool(self[Header.HAS_SEARCHED]))
        with suppress(OSError, ValueError, KeyError), open(self._holders_path, encoding="utf-8") as file:
            holder = Holder(*json.load(file)[str(site)])
        if not self.field(site, Field.HOLDER_VOTES):
            return holder
        module = self._name(self.field(site, Field.HOLDER_MODULE))
        return holder._replace(module=module, offset=self.field(site, Field.HOLDER_OFFSET))

    def write_holders(self, holders: dict[int, Holder]) -> None:
        with open(f"{self._holders_path}.draft", "w", encoding="utf-8") as file:
            json.dump(holders, file)
        os.replace(file.name, self._holders_path)

    def _name(self, offset: int) -> str:
        if offset not in self._names:
            start = _TEXT_AT * WORD + offset
            self._names[offset] = os.fsdecode(bytes(self._bytes[start : start + PAGE]).partition(b"\0")[0])
        return self._names[offset]
