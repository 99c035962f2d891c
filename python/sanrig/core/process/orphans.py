"""Ends process trees, including daemons that left their group.

Each child gets a mark in its environment, which its descendants inherit. A daemon may clear its environment, so
on Linux each child also gets this run's number as a resource limit that has no effect. Only processes that carry one of
the two are ever ended. This file also runs as a script, so it imports nothing from sanrig. Windows has jobs for all
this.
"""

import itertools
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

if sys.platform == "win32":
    from sanrig.core.process import windows_jobs
else:
    import resource

VARIABLE = f"SANRIG_RUN_{os.urandom(6).hex().upper()}"
_marks = itertools.count(1)
_limit_lock = threading.Lock()


def new_mark() -> str:
    return str(next(_marks))


@contextmanager
def marking() -> Iterator[None]:
    """Give this run's limit to the processes that are started in the block."""
    if sys.platform != "linux":
        yield
        return
    with _limit_lock:
        soft, hard = resource.getrlimit(resource.RLIMIT_RTTIME)
        if hard == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_RTTIME, (_limit_of(VARIABLE), hard))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_RTTIME, (soft, hard))


def _limit_of(variable: str) -> int:
    """Return the RLIMIT_RTTIME value that identifies a run. It is over 2,000 years, so it limits nothing."""
    return 1 << 56 | int(variable.rpartition("_")[2], 16)


def kill_tree(pid: int, mark: str) -> None:
    if sys.platform == "win32":
        return windows_jobs.kill(mark)
    import psutil

    descendants = []
    with suppress(psutil.Error):
        descendants = psutil.Process(pid).children(recursive=True)
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    for process in descendants:
        with suppress(psutil.Error):
            process.kill()
    return _kill_marked(f"{VARIABLE}={mark}\0")


@contextmanager
def swept() -> Iterator[None]:
    """End every child's descendants when the block is left, or when sanrig itself is killed."""
    with nullcontext() if sys.platform == "win32" else _guarded():
        try:
            yield
        finally:
            sweep()


@contextmanager
def _guarded() -> Iterator[None]:
    guard = subprocess.Popen(
        # The read returns only when sanrig's end of the pipe closes.
        ["/bin/sh", "-c", 'read _; exec "$@"', "sanrig-guard", sys.executable, "-I", __file__, VARIABLE],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with guard:
        try:
            yield
        finally:
            guard.kill()


def sweep() -> None:
    if sys.platform == "win32":
        windows_jobs.kill_all()
    else:
        _kill_run(VARIABLE)


def marked(mark: str | None) -> list[int]:
    """List the processes that have one child's mark in their environment, or with None any child's."""
    entry = (f"{VARIABLE}={mark}\0" if mark else f"{VARIABLE}=").encode()
    return [pid for pid, environment in _environments() if entry in environment]


def _kill_run(variable: str) -> None:
    _kill_marked(f"{variable}=", _limit_of(variable))


def _kill_marked(entry: str, limit: int | None = None) -> None:
    for _ in range(10):  # an orphan may fork while the list is read
        orphans = [pid for pid, environment in _environments() if entry.encode() in environment or _has(pid, limit)]
        if not orphans:
            return
        for pid in orphans:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)


def _has(pid: int, limit: int | None) -> bool:
    if sys.platform == "linux" and limit and pid != os.getpid():
        with suppress(OSError):
            return resource.prlimit(pid, resource.RLIMIT_RTTIME)[0] == limit
    return False


def _environments() -> Iterator[tuple[int, bytes]]:
    if sys.platform == "linux":  # this runs at every exit, and psutil is slow to import
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError), open(f"/proc/{name}/environ", "rb", buffering=0) as file:
                yield int(name), file.read()
    else:
        import psutil

        for process in psutil.process_iter(["environ"]):
            pairs = (process.info["environ"] or {}).items()
            yield process.pid, os.fsencode("".join(f"{key}={value}\0" for key, value in pairs))


if __name__ == "__main__":
    _kill_run(sys.argv[1])
