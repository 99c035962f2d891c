"""Follows one process's output in bounded memory: keeps a log of it, and tracks which test is running."""

import time
from collections.abc import Callable
from pathlib import Path

from sanrig.frameworks.suite import Finished, Framework, Message, Signal, Started, Topic

LOG_LIMIT = 16 << 20  # of the log's start; as much again is kept of sanitizer messages beyond it
LINE_LIMIT = 1 << 20
TAIL_LIMIT = 64 << 10
_SANITIZER_WORDS = (b"Sanitizer", b"runtime error: ", b"ASan runtime", b"san_", b"libtsan", b"ERROR: Can't ")


class Transcript:
    def __init__(self, log: Path, framework: Framework | None, on_signal: Callable[[Signal], object]) -> None:
        self.running: str | None = None
        self.since = time.monotonic()  # the last time that a test started or finished
        self.has_signals = False
        self.mentions_sanitizer = False
        self.log, self._file = log, log.open("wb")
        self._size = self._kept = self._keep_until = 0
        self._cue = framework.cue if framework else b""
        self._read = framework.reader() if framework else None
        self._on_signal = on_signal
        self._partial = b""
        self._recent = bytearray()  # since the running test started
        self._tail = b""

    def feed(self, chunk: bytes) -> None:
        self._keep(chunk)
        if not self._read:
            return
        if chunk.endswith(b'">'):  # Catch2 flushes the tag that starts a case, and not the newline after it
            chunk += b"\n"
        whole, newline, partial = (self._partial + chunk).rpartition(b"\n")
        self._partial = partial[-LINE_LIMIT:]
        for line in whole.split(b"\n") if self._cue in whole else [whole] * len(newline):
            signal = None
            if self._cue in line:
                signal = self._read(line.decode("utf-8", "replace").rstrip("\r"))
            if not line.startswith(b"\x1e"):
                self._recent += line + b"\n"
            if signal:
                self._follow(signal)
        del self._recent[:-TAIL_LIMIT]

    def close(self) -> None:
        self.feed(b"\n" if self._partial else b"")
        with self._file:
            if self.is_abridged:
                self._file.write(b"\n[sanrig left out %d bytes]\n%s" % (self._size - self._kept, self._tail))

    @property
    def is_abridged(self) -> bool:
        return self._kept < self._size

    def recent(self) -> str:
        """Return what the running or the last test has printed."""
        return (self._recent if self._read else self._tail)[-TAIL_LIMIT:].decode("utf-8", "replace")

    def text(self) -> str:
        """Return the whole log. Call it once the log is closed."""
        return self.log.read_bytes().decode("utf-8", "surrogateescape")

    def _keep(self, chunk: bytes) -> None:
        seam = self._tail[-32:] + chunk
        if any(word in seam for word in _SANITIZER_WORDS):
            self.mentions_sanitizer = True
            self._keep_until = self._size + len(chunk) + TAIL_LIMIT
        if self._size < LOG_LIMIT or (self._size < self._keep_until and self._kept < 2 * LOG_LIMIT):
            self._kept += self._file.write(chunk)
        self._size += len(chunk)
        self._tail = (self._tail + chunk)[-TAIL_LIMIT:]

    def _follow(self, signal: Signal) -> None:
        self.has_signals = True
        now = time.monotonic()
        if isinstance(signal, Started):
            self.running, self.since = signal.name, now
            self._recent.clear()
        elif isinstance(signal, Finished):
            if signal.name != self.running:  # such as the list of failures at the end
                return
            if signal.seconds is None:
                signal = signal._replace(seconds=now - self.since)
            self.running, self.since = None, now
        elif signal == Message(Topic.RUNNING):
            self.since = now
        self._on_signal(signal)
