"""A fork server for one suite, followed in the background until it is closed."""

import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sanrig.checkers.logs.log_files import SANITIZER_LOG
from sanrig.checkers.logs.processes import read_processes
from sanrig.core.exits import Exit
from sanrig.core.process import Child, Command, forkserver, orphans, spawn, supervise
from sanrig.execute.transcript import Transcript

CLOSE_SECONDS = 60
POLL_SECONDS = 0.1


class Server:
    def __init__(self, command: Command, transcript: Transcript, runs_jobs: bool = False) -> None:
        """Start a server, or a plain process where sanrig cannot fork. With `runs_jobs`, it can run one job itself."""
        self._runs_jobs, self._lock = runs_jobs, threading.Lock()
        self.transcript = transcript
        self.exit: Exit | None = None
        self._server = forkserver.ForkServerClient(command) if forkserver.is_supported() else None
        self._process = self._server.process if self._server else spawn(command)
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self._follower.start()
        self.forks: forkserver.ForkServerClient | None = None
        self.waiting: forkserver.ForkServerClient | None = None  # it has answered, and has had no job yet
        self.has_run_job = False  # itself, so that its exit is that job's
        self.is_accounted = False  # its children record their leak checks

    @property
    def folder(self) -> Path:
        return self.transcript.log.parent

    def await_ready(self, seconds: float, cancelled: threading.Event) -> None:
        """Wait for the server. If it does not reach `main` in that time it is closed, and its tests start afresh."""
        deadline, is_ready = time.monotonic() + seconds, None
        while self._server and is_ready is None and time.monotonic() < deadline and not cancelled.is_set():
            is_ready = self._server.await_ready(POLL_SECONDS)
        if is_ready is not None:
            self.waiting = self._server
        if is_ready:
            self.forks = self._server
            self.is_accounted = self._process.pid in read_processes(self.folder)
        elif self._server and is_ready is None:
            self.close(0)

    def start(self, logs: Path, env: Mapping[str, str], arguments: Sequence[str], may_fork: bool) -> Child | None:
        """Run a job in a fork, or else in the server's own process. Return None if the job needs a new process."""
        with self._lock:
            waiting, self.waiting = self.waiting, None
        try:
            forks = self.forks  # another thread may clear it
            if may_fork and forks:
                return forks.fork(str(logs / SANITIZER_LOG), env, arguments)
            if waiting and self._runs_jobs:
                self.hand_over_log(self._process.pid, self.folder)  # what it has logged so far is not the job's
                self.forks = None
                child = waiting.run(str(logs / SANITIZER_LOG), env, arguments)
                self.has_run_job = True
                return child
        except OSError:
            self.forks = None
        return None

    def hand_over_log(self, pid: int, folder: Path) -> None:
        """Move a child's log to its own folder. gcc's UBSan resets the log path to the server's at its first report."""
        with suppress(FileNotFoundError):
            self.transcript.log.with_name(f"{SANITIZER_LOG}.{pid}").rename(folder / f"{SANITIZER_LOG}-moved.{pid}")

    def is_running(self) -> bool:
        return self._follower.is_alive()

    def close(self, seconds: float = CLOSE_SECONDS) -> None:
        self.forks = self.waiting = None
        if self._server:
            self._server.close()
        self._follower.join(seconds)
        if self._follower.is_alive():
            orphans.kill_tree(self._process.pid, self._process.mark)
            self._follower.join()

    def _follow(self) -> None:
        with suppress(OSError):  # a full disk will show in the tests' own logs
            try:
                self.exit = supervise(self._process, self.transcript.feed, lambda: None)
            finally:
                self.transcript.close()
