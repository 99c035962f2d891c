"""The file in which test processes share their facts about pools. `inside/pools/pools.h` explains the fields."""

import ctypes
import mmap
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from ctypes import c_int32, c_int64, c_uint32, c_uint64
from enum import IntEnum
from pathlib import Path

from sanrig.core.model import Frame

FACTS, LAST_FACTS = "pool-facts", "pool-facts-last"
FACT_LIMIT = 1 << 15
NAMES_LIMIT = 4096


class PoolMode(IntEnum):
    SURVEY = 0
    STRICT = 1
    LENIENT = 2


class PoolRole(IntEnum):
    NONE = 0
    ALLOCATOR = 1
    RELEASE = 2
    BORROWER = 3
    RESET = 4
    REWIND = 5


class PoolLeakCheck(IntEnum):
    NONE = 0
    LOST_BEFORE_END = 1
    NEVER_RETURNED = 2


class Trouble(IntEnum):
    NONE = 0
    TOUCHED = 1
    READS_HEADER = 2
    WRONG_SIZE = 3
    KEEPS_STAND_INS = 4
    NEEDS_REAL_SLOTS = 5
    FAILS_TESTS = 6


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Fact(ctypes.Structure):
    _fields_ = (
        ("key", c_uint64),
        *_fields(c_int32, "role is_claimed allocator_tries release_tries slot_argument pool_argument allocator"),
        *_fields(c_uint32, "size_arguments scale extra header step pinned_arguments bounded_arguments"),
        ("sample", c_uint32 * 6),
        *_fields(c_uint32, "size_fields signature is_cache is_named tells_size borrows"),
        *_fields(c_int64, "own_slots wrapped_slots released_slots reset_slots tidy_ends untidy_ends"),
        *_fields(c_int32, "ends_in_bulk leak_check is_unguarded has_released_stand_in is_paused trouble"),
    )


class SharedFacts(ctypes.Structure):
    _fields_ = (
        *_fields(c_int32, "mode changes attached failures"),
        ("names", ctypes.c_char * NAMES_LIMIT),
        ("facts", Fact * FACT_LIMIT),
    )


@contextmanager
def shared_facts(folder: Path, names: Iterable[str]) -> Iterator[SharedFacts]:
    """Create the empty shared file, which turns the survey on.

    `names` are identifiers that the survey tries harder on.
    """
    path = folder / FACTS
    path.unlink(missing_ok=True)  # a process of an earlier run may still have it mapped
    (folder / "pool-functions").write_bytes(b"")
    try:
        with path.open("w+b") as file:
            file.truncate(ctypes.sizeof(SharedFacts))
            shared = SharedFacts.from_buffer(mmap.mmap(file.fileno(), 0))
        shared.names = f" {' '.join(names).lower()} ".encode()
        yield shared
        shared.mode = PoolMode.STRICT
        path.replace(folder / LAST_FACTS)
    finally:
        path.unlink(missing_ok=True)


@contextmanager
def last_stand_ins(folder: Path) -> Iterator[None]:
    """Give the processes that start meanwhile the stand-ins that the last run of the tests ended with."""
    shutil.copyfile(folder / LAST_FACTS, folder / FACTS)
    try:
        yield
    finally:
        (folder / FACTS).unlink(missing_ok=True)


def described_functions(folder: Path) -> dict[int, Frame]:
    """Return each function that the survey gave a role, by the number of its fact."""
    records = os.fsdecode((folder / "pool-functions").read_bytes()).split("\0")[:-1]
    fields = (record.split(" ", 3) for record in records)
    return {int(number): Frame(module, int(offset), symbol) for number, offset, symbol, module in fields}
