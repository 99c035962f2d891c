"""Asks a process for the stacks of its threads. `inside/native/linked/thread_stacks.c` answers, and has the format.

An answer that is kept gets a line `wait TID WHAT OTHER_TID` for each thread, and a name that says why it was taken.
`checkers/logs/hang_log.py` reads it.
"""

import glob
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sanrig.core.hangs.waits import LiveProcess, Thread, WaitsFor

DEADLOCK_LOG = "deadlock"
TIMEOUT_LOG = "timeout"
ANSWER_SECONDS = 5
# SIGRTMAX - 3, - 4 and - 5 of glibc
PYTHON_STACK_SIGNAL, LOOK_SIGNAL, HALT_SIGNAL = 61, 60, 59


def can_answer(process: LiveProcess) -> bool:
    """Return whether the process has sanrig's handlers. Valgrind, emulators and some runtimes catch every signal."""
    return process.caught_signals & {LOOK_SIGNAL, HALT_SIGNAL, HALT_SIGNAL - 1} == {LOOK_SIGNAL, HALT_SIGNAL}


def ask(pid: int, threads: Iterable[Thread], request: int, logs: Path) -> Path | None:
    """Send one of the two signals, and return the file with the answer. It is in `logs`, or in a runner's test's."""
    import ctypes

    left_out = next((thread.id for thread in threads if thread.wait.what is WaitsFor.CHECKER), 0)
    if ctypes.CDLL(None).sigqueue(pid, request, ctypes.c_void_p(left_out)):
        return None
    deadline = time.monotonic() + ANSWER_SECONDS
    while time.monotonic() < deadline:
        time.sleep(0.01)
        for answer in logs.parent.glob(f"{glob.escape(logs.name)}*/threads.{pid}"):
            if answer.read_bytes().endswith(b"\nend\n"):
                return answer
    return None


def keep(answer: Path, name: str, threads: Iterable[Thread]) -> None:
    with answer.open("a", encoding="utf-8") as log:
        log.writelines(f"wait {thread.id} {thread.wait.what} {thread.wait.other}\n" for thread in threads)
    answer.rename(answer.with_stem(name))


def log_timeout(pid: int, logs: Path) -> None:
    """Log where the threads of a process and of its descendants are. They stay there, so kill them next."""
    process, children, threads = LiveProcess(pid), list[int](), list[Thread]()
    with suppress(OSError):  # a thread may end meanwhile
        threads += process.threads()
    with suppress(OSError):
        children = process.children()
    with suppress(OSError):
        answer = ask(pid, threads, HALT_SIGNAL, logs) if can_answer(process) else None
        if answer:
            keep(answer, TIMEOUT_LOG, threads)
    for child in children:
        log_timeout(child, logs)
