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
# The kernel sends SIGURG, SIGIO and real-time signals for events outside the test, such as input.
_EVENT_SIGNALS = {23, 29, *range(34, 65)} - {stacks.PYTHON_STACK_SIGNAL, stacks.LOOK_SIGNAL, stacks.HALT_SIGNAL}
_MESSAGE_SIGNALS = {1, 10, 12, 15}  # SIGHUP, SIGUSR1, SIGUSR2 and SIGTERM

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
        if not stuck or self._has_daemon(snapshot) or dict(_waiting_tree(root)) != snapshot:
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

    def _has_daemon(self, snapshot: Snapshot) -> bool:
        """Return whether a daemon is running that could end the wait.

        The test's own daemon may kill it. Another's, such as a fixture's server, may send it a signal.
        """
        takes_messages = any(_catches(LiveProcess(pid), _MESSAGE_SIGNALS) for pid in snapshot)
        marked = orphans.marked(None if takes_messages else self._child.mark)
        return any(map(_is_daemon, marked))


def _waiting_tree(pid: int) -> Iterator[tuple[int, list[Thread]]]:
    """Yield each live process with its threads. Raise `_NoDeadlock` at the first thread that may still wake."""
    process, threads = LiveProcess(pid), []
    for thread in process.threads():
        if thread.wait.what is WaitsFor.UNKNOWN:
            raise _NoDeadlock
        threads.append(thread)
    if not threads:  # it has ended, and its parent has not waited for it
        return
    if process.has_posix_timers() or _catches(process, _EVENT_SIGNALS):
        raise _NoDeadlock
    yield pid, threads
    for child in process.children():
        yield from _waiting_tree(child)


def _catches(process: LiveProcess, signals: set[int]) -> bool:
    return process.name not in _SHELLS and not process.caught_signals.isdisjoint(signals)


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


def _is_daemon(pid: int) -> bool:
    """Whether it has lost its line of parents up to sanrig."""
    while pid not in (0, os.getpid()):
        pid = LiveProcess(pid).parent
    return pid == 0
