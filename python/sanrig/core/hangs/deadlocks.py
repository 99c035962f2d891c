"""Detects deadlocks: kills a test's process once it is proved that none of its threads can ever be woken.

Every thread of every process of the test has to wait, without a timeout, for another thread or for a child. No timer
may be pending, and no daemon left. Whatever cannot be seen counts as a way to be woken, and is left to the time limit.
"""

import os
import re
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from sanrig.core.hangs import stacks
from sanrig.core.hangs.waits import LiveProcess, Thread, Wait, WaitsFor
from sanrig.core.process import Child, orphans

POLL_SECONDS = 0.25  # between checks. A process that ends sooner is never checked.
_SHELLS = ("sh", "dash", "bash", "make", "gmake")  # they catch many signals, and set no alarm while they wait
# A handler for any other signal suggests that the program expects to be woken by it.
_USUAL_SIGNALS = "INT QUIT TERM ILL TRAP ABRT BUS FPE SEGV SYS PIPE CHLD ALRM VTALRM PROF XCPU XFSZ"
_OWN_SIGNALS = (32, 33, stacks.PYTHON_STACK_SIGNAL, stacks.LOOK_SIGNAL, stacks.HALT_SIGNAL)  # glibc's and sanrig's

Snapshot = dict[int, list[Thread]]  # by pid


class _NoDeadlock(Exception):
    """Something may still wake one of the threads."""


class DeadlockWatch:
    def __init__(self, child: Child, logs: Path) -> None:
        self._child, self._logs = child, logs
        self._next_poll = time.monotonic() + POLL_SECONDS
        self._suspected: dict[int, list[Wait]] = {}  # by pid

    def look(self, roots: Iterable[int]) -> None:
        """Check for deadlocks. Call it often, with the first process of each running test.

        A deadlock is logged, and its process killed.
        """
        if time.monotonic() < self._next_poll:
            return
        for root in roots:
            with suppress(OSError, _NoDeadlock):
                self._examine(root)
        self._next_poll = time.monotonic() + POLL_SECONDS

    def _examine(self, root: int) -> None:
        snapshot = dict(_waiting_tree(root))
        stuck = [pid for pid in snapshot if _waits_for_itself(pid, snapshot)]
        # The threads are read one by one. If none has run by a second reading, they all slept at one instant.
        if not stuck or self._has_daemon() or dict(_waiting_tree(root)) != snapshot:
            return
        answers: dict[int, Path] = {}
        try:
            for pid, threads in snapshot.items():
                if answer := self._ask(LiveProcess(pid), threads):
                    answers[pid] = answer
                    _check_answer(answer, threads)
            for pid in answers.keys() & stuck:
                self._kill_if_seen_before(pid, snapshot[pid], answers[pid])
        finally:
            for answer in answers.values():
                answer.unlink(missing_ok=True)

    def _ask(self, process: LiveProcess, threads: list[Thread]) -> Path | None:
        """Request the process's stacks, and return the file with them.

        Only the process can tell if it has set an alarm.
        """
        if not stacks.can_answer(process):
            if signal.SIGALRM in process.caught_signals and process.name not in _SHELLS:
                raise _NoDeadlock
            return None
        if answer := stacks.ask(process.pid, threads, stacks.LOOK_SIGNAL, self._logs):
            return answer
        raise _NoDeadlock

    def _kill_if_seen_before(self, pid: int, threads: list[Thread], answer: Path) -> None:
        """Log and kill the process if the last check found the same waits.

        Once is not enough: an alarm may have gone off between the snapshot and the answer.
        """
        waits = [thread.wait for thread in threads]
        if self._suspected.get(pid) == waits:
            stacks.keep(answer, stacks.DEADLOCK_LOG, threads)
            os.kill(pid, signal.SIGKILL)
        self._suspected[pid] = waits

    def _has_daemon(self) -> bool:
        return not set(orphans.marked(self._child.mark)) <= set(_process_tree(self._child.pid))


def _waiting_tree(pid: int) -> Iterator[tuple[int, list[Thread]]]:
    """Yield each live process with its threads. Raise `_NoDeadlock` at the first thread that may still wake."""
    process, threads = LiveProcess(pid), []
    for thread in process.threads():
        if thread.wait.what is WaitsFor.UNKNOWN:
            raise _NoDeadlock
        threads.append(thread)
    if not threads:  # it has ended, and its parent has not waited for it
        return
    if process.has_posix_timers() or _expects_signal(process):
        raise _NoDeadlock
    yield pid, threads
    for child in process.children():
        yield from _waiting_tree(child)


def _expects_signal(process: LiveProcess) -> bool:
    usual = {signal.Signals[f"SIG{name}"] for name in _USUAL_SIGNALS.split()}
    return process.name not in _SHELLS and not process.caught_signals <= {*usual, *_OWN_SIGNALS}


def _waits_for_itself(pid: int, snapshot: Snapshot) -> bool:
    """Return whether only its own threads could wake the process.

    A parent may be woken by the end of its child, so the child is killed first.
    """
    process = LiveProcess(pid)
    waits_for_child = any(thread.wait.what is WaitsFor.CHILD for thread in snapshot[pid])
    return not waits_for_child and snapshot.keys().isdisjoint(process.children()) and stacks.can_answer(process)


def _check_answer(answer: Path, threads: list[Thread]) -> None:
    """Raise `_NoDeadlock` if an alarm is pending, or if the GIL is with a thread that may give it up."""
    text = answer.read_text(encoding="utf-8", errors="replace")
    holders = {int(number) for number in re.findall(r"(?m)^thread (\d+) 1$", text)}
    waiters = {thread.id for thread in threads if thread.wait.what is WaitsFor.GIL}
    if text.startswith("timer\n") or (waiters and not holders - waiters):
        raise _NoDeadlock


def _process_tree(pid: int) -> Iterator[int]:
    yield pid
    for child in LiveProcess(pid).children():
        yield from _process_tree(child)
