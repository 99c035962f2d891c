"""Lets Ctrl-C, SIGTERM and a time limit end a command with a verdict."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from sanrig.core.exits import Exit
from sanrig.growth.processes import ProcessTree

_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE)


class StopControl:
    def __init__(self, timeout: float | None) -> None:
        self.has_limit = timeout is not None
        self.has_stopped_command = False
        self.command_ended = threading.Event()
        self._timeout, self._deadline = timeout or math.inf, math.inf
        self._is_asked = False

    @property
    def is_due(self) -> bool:
        return self._is_asked or time.monotonic() >= self._deadline

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Start the clock. A second signal interrupts sanrig as usual."""

        def ask(_number: int, _frame: object) -> None:
            if self._is_asked:
                raise KeyboardInterrupt
            self._is_asked = True

        self._deadline = time.monotonic() + self._timeout
        previous = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def attend(self, tree: ProcessTree, follow: Callable[[], Exit], watch: Callable[[], None], grace: float) -> Exit:
        """Run `watch` beside the command, and stop the command when it returns. `follow` waits for the command."""

        def watch_and_stop() -> None:
            try:
                watch()
            finally:
                self.has_stopped_command = not self.command_ended.is_set() and self._is_running(tree)
                tree.stop(grace)

        self.command_ended.clear()
        with ThreadPoolExecutor(1) as pool:
            watching = pool.submit(watch_and_stop)
            try:
                ending = follow()
                self.command_ended.set()
                watching.result()
            except BaseException:
                self._is_asked = True
                raise
        return Exit(0) if self.has_stopped_command and -ending.code not in _CRASHES else ending

    def wait(self) -> None:
        """Wait until the command has ended, or is to be stopped."""
        while not self.is_due and not self.command_ended.wait(0.02):
            pass

    def _is_running(self, tree: ProcessTree) -> bool:
        tree.refresh()
        return tree.root in tree.pids
