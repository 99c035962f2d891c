"""The command lines that start gdb or lldb on a program, and run it up to a bug."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from sanrig.core.errors import UsageError
from sanrig.core.frozen import frozen
from sanrig.core.model import Invocation

# Every sanitizer calls this when it has printed a report, with the faulty code still on the stack.
REPORT_FUNCTION = "__sanitizer_report_error_summary"
GDB_SCRIPT = Path(__file__).with_name("stack.gdb")

Place = tuple[str, int]  # a file as the debug information names it, and a line


@frozen
class Breakpoint:
    """Where to stop. A signal always stops the program too."""

    project: Path
    line: Place | None = None  # without one, at a sanitizer's report
    stack: tuple[Place, ...] = ()  # only when all these are on the stack
    frame: Place | None = None  # the one to select; without it, the innermost of the project's


@frozen
class DebugSession:
    invocation: Invocation
    env: Mapping[str, str]
    stop: Breakpoint
    scratch: Path
    options: tuple[str, ...] = ()  # the user's own, for the debugger


def gdb_arguments(session: DebugSession) -> Iterator[str]:
    stop, invocation = session.stop, session.invocation
    wanted = {"stack": stop.stack, "frame": stop.frame, "project": str(stop.project)}
    before = (
        "set breakpoint pending on",
        "set debuginfod enabled off",
        # The bug may be in a forked child, so every process stays under the debugger, and they all run.
        "set detach-on-fork off",
        "set schedule-multiple on",
        "set print inferior-events off",
        "handle SIGPIPE SIGUSR1 SIGUSR2 nostop noprint pass",
        f"set exec-wrapper /bin/sh {shlex.quote(str(_environment_script(session)))}",
        f"break {json.dumps(stop.line[0], ensure_ascii=False)}:{stop.line[1]}"
        if stop.line
        else f"break {REPORT_FUNCTION}",
        # A gdb without Python refuses these, and stops at the first hit.
        f"python import json; wanted = json.loads({json.dumps(wanted)!r})",
    )
    yield "-q"
    yield from _each("-ex", before)
    yield from ("-x", str(GDB_SCRIPT), "-ex", "run", "-ex", "python select_frame()")
    yield from (*session.options, "--args", invocation.program, *invocation.arguments)


def _environment_script(session: DebugSession) -> Path:
    """Write a script that sets the program's environment. The debugger must not load its runtime or its libraries."""
    lines = [f"unset {name}" for name in os.environ if name not in session.env and name.isidentifier()]
    lines += (f"export {name}={shlex.quote(value)}" for name, value in _changes(session).items() if name.isidentifier())
    path = session.scratch / "environment.sh"
    path.write_text("\n".join([*lines, 'exec "$@"\n']), errors="surrogateescape")
    return path


def lldb_arguments(session: DebugSession) -> Iterator[str]:
    stop, invocation = session.stop, session.invocation
    place = f"--name {REPORT_FUNCTION}"
    if stop.line:
        place = f"--file {_quoted(stop.line[0])} --line {stop.line[1]}"
    variables = " ".join(_quoted(f"{name}={value}") for name, value in _changes(session).items())
    commands = (
        "settings set target.process.stop-on-exec false",
        *([f"settings set target.env-vars {variables}"] if variables else []),
        f"breakpoint set {place}",
        "run",
        "thread backtrace --count 16",
    )
    yield from _each("-o", commands)
    yield from (*session.options, "--", invocation.program, *invocation.arguments)


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\`]', r"\\\g<0>", text) + '"'


def _changes(session: DebugSession) -> dict[str, str]:
    return {name: value for name, value in session.env.items() if os.environ.get(name) != value}


def _each(option: str, commands: tuple[str, ...]) -> Iterator[str]:
    for command in commands:
        yield from (option, command)


DEBUGGERS: dict[str, Callable[[DebugSession], Iterator[str]]] = {"gdb": gdb_arguments, "lldb": lldb_arguments}


def find_debugger(wanted: str | None) -> str:
    """Find gdb or lldb. `wanted` is a program with one of those in its name, such as lldb-19."""
    if wanted and not any(name in Path(wanted).name for name in DEBUGGERS):
        raise UsageError(f"sanrig cannot drive '{wanted}'.", "Name gdb or lldb, or use 'sanrig exec -- DEBUGGER ...'.")
    for name in [wanted] if wanted else DEBUGGERS:
        if path := shutil.which(name):
            return os.path.abspath(path)
    raise UsageError(f"{wanted or 'A debugger'} was not found.", "Install gdb or lldb, or name one with --debugger.")


def command_line(debugger: str, session: DebugSession) -> list[str]:
    arguments = next(arguments for name, arguments in DEBUGGERS.items() if name in Path(debugger).name)
    return [debugger, *arguments(session)]
