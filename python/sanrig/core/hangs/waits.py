"""Reads from Linux's /proc what each thread of a process waits for. Reading does not disturb the process.

The functions raise OSError if the process has ended, and wherever /proc does not tell.
"""

import os
import re
import signal
import struct
from collections.abc import Iterator
from enum import Enum, StrEnum, auto
from functools import cached_property
from pathlib import Path
from typing import NamedTuple


class WaitsFor(StrEnum):
    MUTEX = "mutex"
    RW_LOCK = "rw-lock"
    GIL = "gil"
    WAKE_UP = "wake-up"  # a condition variable, a semaphore, or any other futex
    THREAD = "thread"
    CHILD = "child"
    CHECKER = "checker"  # it is a sanitizer's own thread, which wakes no other
    UNKNOWN = "unknown"  # it runs, or waits for something that may still come, such as input or a timeout


class Wait(NamedTuple):
    what: WaitsFor
    address: int = 0
    other: int = 0  # the thread that holds the lock, or that is being joined


class Thread(NamedTuple):
    id: int
    wait: Wait
    switches: int  # stays the same for as long as the thread sleeps


class _Syscall(Enum):
    FUTEX = auto()
    WAIT = auto()
    NANOSLEEP = auto()


class _MemoryRegion(NamedTuple):
    is_shared: bool = True
    name: str = ""


# System call numbers, by the ELF header's machine: x86-64, x86 and AArch64.
_SYSCALLS = {
    62: {202: _Syscall.FUTEX, 61: _Syscall.WAIT, 247: _Syscall.WAIT, 35: _Syscall.NANOSLEEP},
    3: {
        240: _Syscall.FUTEX,
        422: _Syscall.FUTEX,
        7: _Syscall.WAIT,
        114: _Syscall.WAIT,
        284: _Syscall.WAIT,
        162: _Syscall.NANOSLEEP,
    },
    183: {98: _Syscall.FUTEX, 260: _Syscall.WAIT, 95: _Syscall.WAIT, 101: _Syscall.NANOSLEEP},
}
_FUTEX_WAITS = (0, 6, 9, 13)  # WAIT, LOCK_PI, WAIT_BITSET and LOCK_PI2
_FUTEX_COMMAND, _FUTEX_PRIVATE = 0x7F, 0x80
_CONTENDED = 2  # the value of a glibc mutex that has waiters
_CHECKER_SLEEP = (0, 100_000_000)  # seconds and nanoseconds
_PYTHON = re.compile(r"(lib)?python[\d.]*[dt]?(\.so.*)?")
_C_LIBRARY = re.compile(r"lib(c|pthread)[.-]|ld-musl")


class LiveProcess:
    """A view of a process in /proc, which caches what it reads. Make a new one to read again."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._tasks = Path(f"/proc/{pid}/task")

    def threads(self) -> Iterator[Thread]:
        for number in self._thread_ids:
            status = self._status(number)
            if status["State"].startswith("Z"):  # the main thread has called pthread_exit
                continue
            wait = Wait(WaitsFor.UNKNOWN)
            if status["State"].startswith("S"):
                wait = self._wait(number, status)
            switches = int(status["voluntary_ctxt_switches"]) + int(status["nonvoluntary_ctxt_switches"])
            yield Thread(number, wait, 0 if wait.what in (WaitsFor.GIL, WaitsFor.CHECKER) else switches)

    def children(self) -> list[int]:
        lists = ((self._tasks / str(number) / "children").read_text() for number in self._thread_ids)
        return [int(word) for text in lists for word in text.split()]

    def has_posix_timers(self) -> bool:
        return bool((self._tasks.parent / "timers").read_bytes())

    @cached_property
    def name(self) -> str:
        return self._status(self.pid)["Name"]

    @property
    def parent(self) -> int:
        return int(self._status(self.pid)["PPid"])

    @cached_property
    def caught_signals(self) -> set[int]:
        return _signals(self._status(self.pid)["SigCgt"])

    @cached_property
    def _thread_ids(self) -> list[int]:
        return [int(name) for name in os.listdir(self._tasks)]

    def _status(self, thread: int) -> dict[str, str]:
        text = (self._tasks / str(thread) / "status").read_text(errors="replace")
        return dict(re.findall(r"(?m)^(\w+):\t(.*)$", text))

    def _wait(self, thread: int, status: dict[str, str]) -> Wait:
        task = self._tasks / str(thread)
        number, *words = (task / "syscall").read_text().split()
        if not number.isdecimal():
            return Wait(WaitsFor.UNKNOWN)
        with (task / "exe").open("rb", buffering=0) as program:
            machine = int.from_bytes(program.read(20)[18:], "little")
        call = _SYSCALLS.get(machine, {}).get(int(number))
        arguments = [int(word, 16) for word in words]
        if call is _Syscall.WAIT:
            return Wait(WaitsFor.CHILD)
        if call is _Syscall.FUTEX:
            return self._futex_wait(task, *arguments[:4])
        if call is _Syscall.NANOSLEEP and _is_checker(task, status, arguments[0], arguments[-1]):
            return Wait(WaitsFor.CHECKER)
        return Wait(WaitsFor.UNKNOWN)

    def _futex_wait(self, task: Path, address: int, operation: int, value: int, timeout: int) -> Wait:
        if operation & _FUTEX_COMMAND not in _FUTEX_WAITS:
            return Wait(WaitsFor.UNKNOWN)
        if timeout:  # CPython waits for the GIL in rounds of 5 ms, on a variable of its own
            is_gil = _PYTHON.fullmatch(_region_at(task, address).name)
            return Wait(WaitsFor.GIL if is_gil else WaitsFor.UNKNOWN)
        if not operation & _FUTEX_PRIVATE and _region_at(task, address).is_shared:  # another process can wake it
            return Wait(WaitsFor.UNKNOWN)
        if value in self._thread_ids and not operation & _FUTEX_PRIVATE:
            return Wait(WaitsFor.THREAD, address, value)
        # glibc keeps a mutex's owner 8 bytes after its futex, and a read-write lock's 12 or 16 bytes after.
        owner, *writers = _read(task, address + 8, "<3i")
        if value == _CONTENDED and owner in self._thread_ids:
            return Wait(WaitsFor.MUTEX, address, owner)
        writer = next((writer for writer in writers if writer in self._thread_ids), 0)
        return Wait(WaitsFor.RW_LOCK if writer else WaitsFor.WAKE_UP, address, writer)


def _is_checker(task: Path, status: dict[str, str], duration: int, code: int) -> bool:
    """Return whether this is TSan's background thread.

    That thread blocks all signals, and sleeps 100 ms at a time without the C library.
    """
    blocks_signals = {signal.SIGINT, signal.SIGUSR1, signal.SIGALRM} <= _signals(status["SigBlk"])
    is_own_call = blocks_signals and not _C_LIBRARY.match(_region_at(task, code).name)
    return is_own_call and _read(task, duration, "<2q") == _CHECKER_SLEEP


def _signals(mask: str) -> set[int]:
    bits = int(mask, 16)
    return {number + 1 for number in range(bits.bit_length()) if bits >> number & 1}


def _region_at(task: Path, address: int) -> _MemoryRegion:
    with (task / "maps").open(errors="replace") as lines:
        for line in lines:
            span, permissions, *rest = line.rstrip("\n").split(maxsplit=5)
            start, end = (int(number, 16) for number in span.split("-"))
            if start <= address < end:
                name = os.path.basename(rest[3]) if rest[3:] else ""
                return _MemoryRegion(permissions.endswith("s"), name)
    return _MemoryRegion()


def _read(task: Path, address: int, layout: str) -> tuple[int, ...]:
    size = struct.calcsize(layout)
    with (task / "mem").open("rb", buffering=0) as memory:
        return struct.unpack(layout, os.pread(memory.fileno(), size, address).ljust(size, b"\0"))
