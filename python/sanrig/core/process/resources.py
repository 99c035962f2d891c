"""How much of this machine a run may use, inside a container too."""

import math
import os
from contextlib import suppress
from pathlib import Path

WORKER_MIB = 512  # ASan's quarantine alone grows to 256 MiB
WINE_ASAN_MIB = 4608  # Wine keeps a byte for each page of the 16 TiB that ASan reserves
CGROUP = Path("/sys/fs/cgroup")


def usable_cores(cgroup: Path = CGROUP) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _control_groups(cgroup):
        quota = _numbers(folder / "cpu.max") or _numbers(
            folder / "cpu/cpu.cfs_quota_us", folder / "cpu/cpu.cfs_period_us"
        )
        if len(quota) == 2 and quota[0] > 0:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def default_workers(worker_mib: int | None = None, cgroup: Path = CGROUP) -> int:
    return max(1, min(usable_cores(cgroup), _available_mib(cgroup) // (worker_mib or WORKER_MIB)))


def largest_rss_mib(pid: int) -> int:
    """Return the resident size of the largest process in a tree."""
    import psutil

    largest = 0
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            largest = max(largest, process.memory_info().rss)
    return largest >> 20


def _available_mib(cgroup: Path) -> int:
    names = ("memory.max", "memory/memory.limit_in_bytes")
    limits = [limit for folder in _control_groups(cgroup) for name in names for limit in _numbers(folder / name)]
    return min([_available_bytes(), *limits]) >> 20


def _available_bytes() -> int:
    with suppress(OSError, IndexError):
        return int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) << 10
    import psutil

    return int(psutil.virtual_memory().available)


def _control_groups(cgroup: Path) -> list[Path]:
    """List this process's cgroup and those above it, whose limits all apply."""
    with suppress(OSError, IndexError):
        own = Path(Path("/proc/self/cgroup").read_text().split("0::/")[1].strip())
        return [cgroup / folder for folder in (own, *own.parents)]
    return [cgroup]


def _numbers(*paths: Path) -> list[int]:
    """Read the numbers in these files. There are none if a file is absent or says "max"."""
    try:
        return [int(word) for path in paths for word in path.read_text().split()]
    except (OSError, ValueError):
        return []
