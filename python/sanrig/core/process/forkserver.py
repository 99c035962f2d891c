"""The client of a fork server: a program that has already started, and forks a copy of itself for each job.

The server gets a socket, named by SANRIG_FORK_SERVER, and sends one number when it is ready: 1, or 0 if forking it
is unsafe. A request is a 4-byte length and NUL-terminated words, and its answer is one 4-byte number:

    fork LOG_PREFIX NAME=VALUE... -- ARGUMENT...    with the output pipe attached; answers the pid
    reap PID                                        answers the wait status
    run LOG_PREFIX NAME=VALUE... -- ARGUMENT...     as fork, but the server does the job itself (Python only)

The servers are `inside/native/preload.c` and `inside/worker/forking.py`.
"""

import os
import select
import socket
import struct
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sanrig.core.process import orphans
from sanrig.core.process.children import Child, Command, spawn

_NUMBER = struct.Struct("i")


def is_supported() -> bool:
    """Whether this system has pidfds, which let sanrig wait for a process that is not its child."""
    try:
        os.close(os.pidfd_open(os.getpid()))
    except (AttributeError, OSError):
        return False
    return True


class ForkServerClient:
    def __init__(self, command: Command) -> None:
        self._socket, theirs = socket.socketpair()
        self._lock = threading.Lock()
        with theirs:
            env = {**command.env, "SANRIG_FORK_SERVER": str(theirs.fileno())}
            self.process = spawn(replace(command, env=env), pass_fds=[theirs.fileno()])

    def await_ready(self, seconds: float) -> bool | None:
        """Wait for the server to say whether it can fork. Return None if it has not answered yet."""
        try:
            poll = select.poll()
            poll.register(self._socket, select.POLLIN)
            return self._receive() == 1 if poll.poll(seconds * 1000) else None
        except OSError:
            return False

    def fork(self, log_prefix: str, env: Mapping[str, str], arguments: Sequence[str]) -> Child:
        """Start a job in a fork of the server. Raises OSError if the server is gone, or cannot fork."""
        mark = orphans.new_mark()
        pid, output = self._start("fork", log_prefix, {**env, orphans.VARIABLE: mark}, arguments)
        return Child(pid, output, lambda: self._reap(pid), mark)

    def run(self, log_prefix: str, env: Mapping[str, str], arguments: Sequence[str]) -> Child:
        """Have the server stop serving and run the job itself. Raises OSError if it is gone."""
        _, output = self._start("run", log_prefix, env, arguments)
        return replace(self.process, output=output)

    def _start(self, verb: str, log_prefix: str, env: Mapping[str, str], arguments: Sequence[str]) -> tuple[int, int]:
        """Send a request. Return the pid of the job's process, and the descriptor of its output."""
        entries = [f"{name}={value}" for name, value in env.items()]
        output, child_end = os.pipe()
        try:
            pid = self._ask([verb, log_prefix, *entries, "--", *arguments], [child_end])
            if pid < 0:
                raise ChildProcessError("the fork server cannot fork")
        except OSError:
            os.close(output)
            raise
        finally:
            os.close(child_end)
        return pid, output

    def close(self) -> None:
        """Close the socket, which tells the server to exit."""
        self._socket.close()

    def _reap(self, pid: int) -> int:
        """Get the exit code of a child that has already exited. The server answers nobody else while it waits."""
        try:
            return os.waitstatus_to_exitcode(self._ask(["reap", str(pid)]))
        except (OSError, ValueError):
            return 255  # the server is gone, and the status with it

    def _ask(self, words: Sequence[str], descriptors: Sequence[int] = ()) -> int:
        body = os.fsencode("".join(f"{word}\0" for word in words))
        with self._lock:
            socket.send_fds(self._socket, [_NUMBER.pack(len(body))], descriptors)
            self._socket.sendall(body)
            return self._receive()

    def _receive(self) -> int:
        data = self._socket.recv(_NUMBER.size, socket.MSG_WAITALL)
        if len(data) < _NUMBER.size:
            raise ConnectionError("the fork server has exited")
        return int(_NUMBER.unpack(data)[0])
