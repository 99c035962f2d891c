"""The fork server of a Python test process. `sanrig.core.process.forkserver` describes the protocol."""

from __future__ import annotations

import atexit
import ctypes
import os
import shutil
import socket
import stat
import struct
import sys
import tempfile
import warnings
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import NoReturn

from .. import config

_NUMBER = struct.Struct("i")


def count_threads() -> int:
    return len(os.listdir("/proc/self/task"))


class ForkServer:
    """Forks a child for each job. Make it before the project's code is imported, to learn what was open before."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._socket = socket.socket(fileno=descriptor)
        self._threads = count_threads()
        self._inherited = {_identity(status) for _, status in _descriptors()}
        self._output = _identity(os.fstat(1))

    def serve(self, may_fork: bool) -> list[str] | None:
        """Serve requests. Return a job's arguments in the process that is to run it, and None once sanrig is done."""
        self._socket.sendall(_NUMBER.pack(may_fork and self._can_fork()))
        while True:
            header, descriptors, _, _ = socket.recv_fds(self._socket, _NUMBER.size, 1)
            if not header:
                return None
            request = self._socket.recv(_NUMBER.unpack(header)[0], socket.MSG_WAITALL)
            verb, *words = os.fsdecode(request).split("\0")[:-1]
            if verb == "run":
                self._socket.sendall(_NUMBER.pack(os.getpid()))
                return self._take_job(words, {self._output: descriptors[0]})
            if verb == "reap":
                answer = os.waitpid(int(words[0]), 0)[1]
            elif answer := _fork():
                os.close(descriptors[0])
            else:
                return self._become_child(words, descriptors[0])
            self._socket.sendall(_NUMBER.pack(answer))

    def _can_fork(self) -> bool:
        """Whether a fork is safe. Threads do not survive one, and children would share a connection or a device."""
        # Libraries such as OpenBLAS stop their threads for a fork, so count after one.
        if pid := _fork():
            os.waitpid(pid, 0)
        else:
            os._exit(0)
        opened = [status for _, status in _descriptors() if _identity(status) not in self._inherited]
        shared = [s for s in opened if not stat.S_ISREG(s.st_mode) and s.st_rdev != os.stat(os.devnull).st_rdev]
        return count_threads() <= self._threads and not shared

    def _become_child(self, words: list[str], output: int) -> list[str]:
        """Give a forked child its own output pipe, copies of pytest's capture files, and its own file offsets."""
        os.setsid()
        atexit._clear()  # what was registered so far cleans up after the server, once
        replacements = {self._output: output}
        for descriptor, status in _descriptors():
            key = _identity(status)
            if key not in replacements and stat.S_ISREG(status.st_mode) and key not in self._inherited:
                with suppress(OSError):
                    replacements[key] = _private_copy(descriptor, status)
        return self._take_job(words, replacements)

    def _take_job(self, words: list[str], replacements: dict[tuple[int, int], int]) -> list[str]:
        """Switch to the job's logs and environment. `replacements` has a new descriptor for some open files."""
        self._socket.close()
        for descriptor, status in _descriptors():
            replacement = replacements.get(_identity(status), descriptor)
            if replacement != descriptor:
                os.dup2(replacement, descriptor, inheritable=os.get_inheritable(descriptor))
        for descriptor in replacements.values():
            os.close(descriptor)
        end = words.index("--")
        os.environ.update(entry.partition("=")[::2] for entry in words[1:end])
        redirect_reports(words[0])
        return words[end + 1 :]


def redirect_reports(prefix: str) -> None:
    """Set the log path of each runtime. gcc's UBSan is a separate library, and ignores log_path beside ASan."""
    for number, runtime in enumerate(config.host().runtimes):
        library = ctypes.CDLL(runtime)
        if hasattr(library, "__sanitizer_set_report_path"):
            path = f"{prefix}-{number}" if number else prefix
            library["__sanitizer_set_report_path"](os.fsencode(path))


def leave(code: int) -> NoReturn:
    """End a child as a process ends, with native destructors, but without returning to the server's caller."""
    weakref.finalize._shutdown = True  # type: ignore[attr-defined]  # a finalizer may delete the server's folders
    ctypes.pythonapi.Py_Exit(code)
    raise SystemExit


def _fork() -> int:
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about threads, which `_can_fork` looks at
        return os.fork()


def _descriptors() -> Iterator[tuple[int, os.stat_result]]:
    found = []
    for name in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            found.append((int(name), os.fstat(int(name))))
    return iter(found)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _private_copy(descriptor: int, status: os.stat_result) -> int:
    import fcntl

    path = f"/proc/self/fd/{descriptor}"
    if status.st_nlink:
        copy = os.open(path, fcntl.fcntl(descriptor, fcntl.F_GETFL))
    else:
        with open(path, "rb") as source, tempfile.TemporaryFile() as target:
            shutil.copyfileobj(source, target)
            copy = os.dup(target.fileno())
    os.lseek(copy, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
    return copy
