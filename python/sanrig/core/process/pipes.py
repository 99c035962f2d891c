"""Reads a child's events one at a time: chunks of its output, an empty chunk at their end, and its exit code."""

import os
import queue
import sys
import threading
from contextlib import suppress
from typing import Protocol

from sanrig.core.process.children import Child

POLL_SECONDS = 0.05
CHUNK = 1 << 16
TRICKLE = 1 << 12  # after a chunk smaller than this, wait a little for more
GATHER_MILLISECONDS = 2


class Listener(Protocol):
    def take(self) -> bytes | int | None:
        """Return the next chunk of output or the exit code, or None if nothing has happened for a moment."""

    def close(self) -> None:
        """Stop listening.

        Output is still read and dropped, so that a fixture's server is not blocked by a full pipe.
        """


def listen(child: Child) -> Listener:
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):  # an old kernel, or a container that forbids it
            return _Polling(child, os.pidfd_open(child.pid))
    return _Threads(child)


if sys.platform == "linux":
    import select

    class _Polling:
        """Listens with poll(2) and a pidfd, because starting threads costs as much as a short test."""

        def __init__(self, child: Child, exited: int) -> None:
            self._child, self._exited = child, exited
            self._open = {child.output, exited}
            self._is_trickling = False

        def take(self) -> bytes | int | None:
            if self._is_trickling and self._exited in self._open:
                _readable({self._exited}, GATHER_MILLISECONDS)  # frameworks flush every line
            ready = _readable(self._open, POLL_SECONDS * 1000)
            if self._exited in ready:
                self._forget(self._exited)
                return self._child.wait()
            chunk = os.read(self._child.output, CHUNK) if ready else None
            self._is_trickling = 0 < len(chunk or b"") < TRICKLE
            if chunk == b"":
                self._forget(self._child.output)
            return chunk

        def close(self) -> None:
            if self._exited in self._open:
                self._forget(self._exited)
                threading.Thread(target=self._child.wait, daemon=True).start()
            if self._open:
                threading.Thread(target=self._drain, daemon=True).start()

        def _drain(self) -> None:
            while os.read(self._child.output, CHUNK):
                pass
            self._forget(self._child.output)

        def _forget(self, descriptor: int) -> None:
            self._open.remove(descriptor)
            os.close(descriptor)

    def _readable(descriptors: set[int], milliseconds: float) -> list[int]:
        poll = select.poll()
        for descriptor in descriptors:
            poll.register(descriptor, select.POLLIN)
        return [descriptor for descriptor, _ in poll.poll(milliseconds)]


class _Threads:
    def __init__(self, child: Child) -> None:
        self._child = child
        self._events: queue.Queue[bytes | int] = queue.Queue(maxsize=16)  # the bound keeps a flood out of memory
        self._is_listening = True
        threading.Thread(target=self._pump, daemon=True).start()
        threading.Thread(target=lambda: self._tell(child.wait()), daemon=True).start()

    def take(self) -> bytes | int | None:
        try:
            return self._events.get(timeout=POLL_SECONDS)
        except queue.Empty:
            return None

    def close(self) -> None:
        self._is_listening = False

    def _pump(self) -> None:
        while chunk := os.read(self._child.output, CHUNK):
            self._tell(chunk)
        os.close(self._child.output)
        self._tell(b"")

    def _tell(self, event: bytes | int) -> None:
        while self._is_listening:
            with suppress(queue.Full):
                return self._events.put(event, timeout=POLL_SECONDS)
        return None
