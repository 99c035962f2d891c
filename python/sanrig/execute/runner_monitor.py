"""Follows a runner's console: tells its tests' output apart, and stops a test that goes over its limits."""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sanrig.core.events import Detail, Progress
from sanrig.core.exits import Exit, Stop
from sanrig.core.hangs.deadlocks import DeadlockWatch
from sanrig.core.hangs.stacks import log_timeout
from sanrig.core.masking import Secrets
from sanrig.core.process import Child, supervise
from sanrig.engine.job import Job
from sanrig.execute.context import RunContext
from sanrig.execute.transcript import Transcript
from sanrig.frameworks.runner import MARKER, Runner
from sanrig.runners import programs

if TYPE_CHECKING:
    from psutil import Process

MARKER_LIMIT = 300  # bytes
MEMORY_CHECK_SECONDS = 0.04
BETWEEN_TESTS_SECONDS = 60  # that a runner with listed tests may always take, as it checks its build
_MAKE_ERROR = re.compile(rb"make(\[\d+\])?: \*\*\* ")


@dataclass
class Followed:
    """One test that the runner has started."""

    logs: Path
    pid: int  # its own, or that of the shell which runs it
    transcript: Transcript
    began: float
    ended: float | None = None
    stop: Stop | None = None
    is_skipped: bool = False  # it was not selected, and exited at once
    precedes_error: bool = False  # it was the last to start before Make said that a recipe had failed


class RunnerMonitor:
    def __init__(self, context: RunContext, job: Job, runner: Runner, folder: Path) -> None:
        self.transcript = Transcript(folder / "output.txt", None, lambda _: None)
        self.tests: dict[str, Followed] = {}  # by the name of the log folder, in the order of their starts
        self._context, self._job, self._runner, self._folder = context, job, runner, folder
        self.saw_make_error = False
        self._running: list[Followed] = []
        self._limit = context.time_limit(job.suite) * job.options.timeout_factor
        self._idle_limit = max(self._limit, BETWEEN_TESTS_SECONDS if job.suite.listed else 0)
        self._last_event, self._next_memory_check = time.monotonic(), 0.0
        self._unread, self._secrets = b"", Secrets.around(context.request.directory)

    def follow(self, child: Child) -> Exit:
        deadlocks = DeadlockWatch(child, self._folder)
        try:
            return supervise(child, self._feed, lambda: self._should_stop(child.pid, deadlocks))
        finally:
            self._pass_on(self._unread)
            for test in list(self._running):
                self._end(test)
            self.transcript.close()

    def id_of(self, program: programs.Program) -> str:
        return program.id(self._runner.root, self._context.build.tree.native, self._secrets.mask)

    def _feed(self, chunk: bytes) -> None:
        text, position = self._unread + chunk, 0
        for marker in MARKER.finditer(text):
            self._pass_on(text[position : marker.start()])
            self._on_marker(marker[1] == b"start", marker[2].decode(), int(marker[3]))
            position = marker.end()
        cut = text.rfind(b"\x1e", max(position, len(text) - MARKER_LIMIT))  # a marker may be split in two
        if cut < 0 or b"\n" in text[cut:]:
            cut = len(text)
        self._pass_on(text[position:cut])
        self._unread = text[cut:]

    def _pass_on(self, output: bytes) -> None:
        if not output:
            return
        if _MAKE_ERROR.search(output):
            self.saw_make_error = True
            if self.tests:
                next(reversed(self.tests.values())).precedes_error = True
        for transcript in (self.transcript, *(test.transcript for test in self._running)):
            transcript.feed(output)
        if self._context.request.verbose:
            lines = output.decode(errors="replace").splitlines()
            self._context.emit(Detail("\n".join(f"  {self._folder.name}| {line}" for line in lines)))

    def _on_marker(self, is_start: bool, name: str, pid: int) -> None:
        logs = self._folder.with_name(name)
        if not name.startswith(f"{self._folder.name}.") or not logs.is_dir():  # a test has printed one like it
            return
        self._last_event = time.monotonic()
        if is_start and name not in self.tests:
            self._start(logs, pid)
        elif not is_start and self.tests.get(name) in self._running:
            self._end(self.tests[name])

    def _start(self, logs: Path, pid: int) -> None:
        for earlier in [test for test in self._running if test.pid == pid or not _is_alive(test.pid)]:
            self._end(earlier)
        test = Followed(logs, pid, Transcript(logs / "output.txt", None, lambda _: None), time.monotonic())
        self.tests[logs.name] = test
        self._running.append(test)
        may_start = self._job.options.may_start
        program = programs.read_program(logs) if may_start else None
        if may_start and program:
            test.is_skipped = not may_start(self.id_of(program))
            programs.answer(program, not test.is_skipped)
        self._context.emit(Progress(f"{self._job.suite.name}: {len(self.tests):,} tests started"))

    def _end(self, test: Followed) -> None:
        test.ended = time.monotonic()
        test.transcript.close()
        self._running.remove(test)

    def _should_stop(self, pid: int, deadlocks: DeadlockWatch) -> Stop | None:
        """Kill each test that is over a limit. The runner itself is stopped only if it goes wrong between tests."""
        now, max_rss = time.monotonic(), self._context.request.settings.max_rss
        if self._context.cancelled.is_set():
            return Stop.CANCELLED
        if max_rss and now > self._next_memory_check:
            self._next_memory_check = now + MEMORY_CHECK_SECONDS
            if self._is_too_large_outside_tests(pid, max_rss):
                return Stop.MEMORY
        # A program that a recipe or a script has started may wait for the rest of it. A listed test stands alone.
        deadlocks.look((test.pid for test in self._running) if self._job.suite.listed else [pid])
        if self._runner.keeps_time:
            return None
        for test in self._running:
            if now - test.began > self._limit and not test.stop and _is_alive(test.pid):
                log_timeout(test.pid, self._folder)
                self._kill(test, Stop.TIMEOUT)
        is_busy = any(not test.stop and _is_alive(test.pid) for test in self._running)
        return Stop.TIMEOUT if not is_busy and now - self._last_event > self._idle_limit else None

    def _is_too_large_outside_tests(self, runner: int, max_rss: int) -> bool:
        """Kill each test that is over the memory limit. Return whether a process outside the tests is over it."""
        import psutil

        for process in _tree(runner)[1:]:
            with suppress(psutil.Error):
                if process.memory_info().rss >> 20 > max_rss:
                    family = {process.pid, *(parent.pid for parent in process.parents())}
                    owners = [test for test in self._running if test.pid in family]
                    if not owners:
                        return True
                    self._kill(owners[0], Stop.MEMORY)
        return False

    def _kill(self, test: Followed, reason: Stop) -> None:
        """Kill a test's processes. Automake's shell and driver are spared, or the harness would restart the test."""
        import psutil

        test.stop, self._last_event = reason, time.monotonic()
        for process in _tree(test.pid):
            with suppress(psutil.Error):
                is_harness = process.pid == test.pid and (test.logs / "test").exists()
                if not is_harness and "--trs-file" not in process.cmdline():
                    process.kill()


def _tree(pid: int) -> list["Process"]:
    import psutil

    with suppress(psutil.Error):
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return []


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
