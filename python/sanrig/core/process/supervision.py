"""Waits for a child to exit, passes its output on, and kills its process tree on request."""

import time
from collections.abc import Callable
from contextlib import closing

from sanrig.core.exits import Exit, Stop
from sanrig.core.process import orphans
from sanrig.core.process.children import Child
from sanrig.core.process.pipes import Listener, listen

LINGER_SECONDS = 1.0  # how long a background process may hold the pipe after the child has exited


def supervise(child: Child, on_output: Callable[[bytes], object], should_stop: Callable[[], Stop | None]) -> Exit:
    with closing(listen(child)) as listener:
        try:
            return _Supervisor(listener, on_output).follow(child, should_stop)
        except BaseException:
            orphans.kill_tree(child.pid, child.mark)
            raise


class _Supervisor:
    def __init__(self, listener: Listener, on_output: Callable[[bytes], object]) -> None:
        self._listener, self._on_output = listener, on_output
        self._pipe_open = True
        self._code: int | None = None

    def follow(self, child: Child, should_stop: Callable[[], Stop | None]) -> Exit:
        stop = None
        while self._code is None:
            self._take_event()
            if self._code is None and stop is None:
                stop = should_stop()
                if stop:
                    orphans.kill_tree(child.pid, child.mark)
        deadline = time.monotonic() + LINGER_SECONDS
        while self._pipe_open and time.monotonic() < deadline:
            self._take_event()
        return Exit(self._code, stop)

    def _take_event(self) -> None:
        news = self._listener.take()
        if isinstance(news, int):
            self._code = news
        elif news:
            self._on_output(news)
        elif news is not None:
            self._pipe_open = False
