"""The processes that a hunt watches, and what the kernel counts for them."""

import os
import re
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from sanrig.inside.growth.table import Header, Table, table_path, traced_pids

_STATUS = re.compile(r"^(\w+):\s+(\w+)", re.MULTILINE)


class KernelCounts(NamedTuple):
    memory: int  # bytes that are resident or swapped out, and belong to no file
    descriptors: int
    threads: int
    processes: int


class ProcessTree:
    """A process and its descendants, also those that have left it as daemons do."""

    def __init__(self, root: int, folder: Path) -> None:
        """Track `root` and its descendants. `folder` is where traced processes keep their tables."""
        self.root, self.folder = root, folder
        self.tables: dict[int, Table] = {}  # of the living
        self.clocks: dict[int, int] = {}  # the processor time at which each was last seen, in nanoseconds
        self._living: dict[int, psutil.Process] = {}
        self._work: dict[int, int] = {}
        self._adopt(root)

    @property
    def pids(self) -> list[int]:
        return list(self._living)

    @property
    def work(self) -> int:
        """The processor time of all processes so far, without the tracer's own and that of Python's imports."""
        return sum(self._work.values())

    def refresh(self) -> None:
        for pid in traced_pids(str(self.folder)):
            if pid not in self.clocks and self._maps_its_table(pid):  # or else the number is another process's by now
                self._adopt(pid)
            self.clocks.setdefault(pid, 0)
        for process in [each for each in self._living.values() if not self._has_living_parent(each)]:
            with suppress(psutil.Error):
                self._living |= {child.pid: child for child in process.children(recursive=True)}
        self._living.pop(os.getpid(), None)
        self._living = {pid: process for pid, process in self._living.items() if _is_alive(process)}
        tables = {pid: self._table_of(pid) for pid in self._living}
        self.tables = {pid: table for pid, table in tables.items() if table}
        self.read_clocks()

    def read_clocks(self) -> None:
        for pid in self._living:
            with suppress(OSError):
                self.clocks[pid] = time.clock_gettime_ns(~pid << 3 | 2)  # see clock_getcpuclockid(3)
                overhead = self.tables[pid][Header.OVERHEAD] if pid in self.tables else 0
                self._work[pid] = self.clocks[pid] - overhead

    def kernel_counts(self) -> KernelCounts:
        memory = descriptors = threads = 0
        for pid in self._living:
            status = _status(pid)
            # A table counts as shared memory where it lies on a tmpfs.
            kinds = ("RssAnon", "VmSwap") if pid in self.tables else ("RssAnon", "VmSwap", "RssShmem")
            memory += sum(int(status.get(kind, 0)) << 10 for kind in kinds)
            threads += int(status.get("Threads", 0))
            with suppress(OSError):
                descriptors += len(os.listdir(f"/proc/{pid}/fd"))
        return KernelCounts(memory, descriptors, threads, len(self._living))

    def untraced_programs(self) -> set[str]:
        """Return the names of the running programs whose heap the tracer does not see."""
        names = set()
        for pid, process in self._living.items():
            if pid not in self.tables or not self.tables[pid][Header.SEES_HEAP]:
                with suppress(psutil.Error):
                    names.add(process.name())
        return names

    def stop(self, seconds: float) -> None:
        """Stop the processes with SIGINT, then SIGTERM, then SIGKILL. Each signal gets `seconds` to work."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            self.refresh()
            if number == signal.SIGINT and all(_ignores(pid, number) for pid in self._living):
                continue
            for process in self._living.values():
                with suppress(psutil.Error):
                    process.send_signal(number)
            deadline = time.monotonic() + seconds
            while any(map(_is_alive, self._living.values())) and time.monotonic() < deadline:
                time.sleep(0.01)

    def _adopt(self, pid: int) -> None:
        with suppress(psutil.Error):
            self._living[pid] = psutil.Process(pid)

    def _has_living_parent(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return process.ppid() in self._living
        return False

    def _maps_its_table(self, pid: int) -> bool:
        with suppress(OSError):
            return os.fsencode(table_path(str(self.folder.resolve()), pid)) in Path(f"/proc/{pid}/maps").read_bytes()
        return False

    def _table_of(self, pid: int) -> Table | None:
        with suppress(OSError):
            known = self.tables.get(pid)
            is_current = known and known.inode == os.stat(table_path(str(self.folder), pid)).st_ino
            return known if is_current else Table(str(self.folder), pid)
        return None


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    return False


def _status(pid: int) -> dict[str, str]:
    with suppress(OSError):
        return dict(_STATUS.findall(Path(f"/proc/{pid}/status").read_text(errors="replace")))
    return {}


def _ignores(pid: int, number: int) -> bool:
    return bool(int(_status(pid).get("SigIgn", "0"), 16) >> (number - 1) & 1)
