"""Starts a program in a process group of its own, with its output on a pipe."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from pathlib import Path

from sanrig.core.frozen import frozen
from sanrig.core.platforms import HOST
from sanrig.core.process import orphans
from sanrig.core.process.sealing import sealed

if sys.platform == "win32":
    from sanrig.core.process import windows_jobs

    _CREATION_FLAGS = windows_jobs.CREATION_FLAGS
else:
    _CREATION_FLAGS = 0


@frozen
class Command:
    argv: tuple[str, ...]
    cwd: Path | None = None
    env: Mapping[str, str] = field(default_factory=lambda: os.environ)

    def __str__(self) -> str:
        return HOST.join_command(self.argv)


@frozen
class Child:
    pid: int
    output: int  # a descriptor that carries stdout and stderr; whoever reads it closes it
    wait: Callable[[], int]  # gives the exit code, or minus the signal
    mark: str  # see `orphans`


def spawn(command: Command, pass_fds: Sequence[int] = ()) -> Child:
    """Start a command in a new session. Raises OSError if the program cannot start."""
    mark = orphans.new_mark()
    output, child_end = os.pipe()
    try:
        with orphans.marking():
            process = subprocess.Popen(
                command.argv,
                cwd=command.cwd,
                env={**sealed(command.env, command.cwd), orphans.VARIABLE: mark},
                stdin=subprocess.DEVNULL,
                stdout=child_end,
                stderr=child_end,
                pass_fds=pass_fds,
                start_new_session=True,
                creationflags=_CREATION_FLAGS,
            )
        if sys.platform == "win32":
            windows_jobs.confine(process, mark)
    except BaseException:
        os.close(output)
        raise
    finally:
        os.close(child_end)
    return Child(process.pid, output, process.wait, mark)


def spawn_on_terminal(command: Command) -> Child:
    """Start a command as a shell would: with sanrig's input, output and session. What it leaves running stays."""
    process = subprocess.Popen(command.argv, cwd=command.cwd, env=command.env)
    return Child(process.pid, -1, process.wait, "")


def capture(command: Command, timeout: float = 120, text: str = "") -> subprocess.CompletedProcess[str]:
    """Run a short, well-behaved tool, with `text` as its input. One that cannot start or finish gives exit code 127."""
    try:
        return subprocess.run(
            command.argv,
            cwd=command.cwd,
            env=sealed(command.env, command.cwd),
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=timeout,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command.argv, 127, "", str(error))
