"""Reads what `inside/native/linked/programs.c` records of each program that a Makefile, a script or a build starts."""

import os
import re
import shlex
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from sanrig.core import files
from sanrig.core.frozen import frozen
from sanrig.core.model import Invocation
from sanrig.core.platforms import HOST

RUNNER = "SANRIG_RUNNER"  # the log folder of the runner itself
SELECTS = "SANRIG_SELECTS"  # each program waits for `answer`
KEEP_GOING = "SANRIG_KEEP_GOING"  # a program that a sanitizer ends tells its runner that it passed
ENVIRONMENTS = "SANRIG_ENVIRONMENTS"  # a folder for each process's variables
ID_LIMIT = 200
_FOLDER = re.compile(r".*\.p(\d{1,10})-\d+")
_LIBTOOL = re.compile(r"\.libs/(lt-)?(?=[^/]+$)")


@frozen
class Program:
    logs: Path
    pid: int
    invocation: Invocation
    stdout: str  # a path, or a name such as pipe:[12]
    stderr: str
    step: int  # the pid of the recipe line that started it, or 0 outside Make
    targets: Sequence[str]  # the target of its recipe, and those of the recipes that started its Make
    began: int  # in nanoseconds, by the clock that dates files
    ended: int | None = None  # None if it was killed, or is still running
    code: int | None = None  # None also if a sanitizer ended it

    @property
    def has_died(self) -> bool:
        """Whether a sanitizer ended it."""
        return self.ended is not None and self.code is None

    def id(self, root: Path, tree: Path, mask: Callable[[str], str]) -> str:
        """Return the program's test id: its path and its arguments, the same wherever the project is built."""
        command = self.invocation
        program = _LIBTOOL.sub("", command.program)
        if Path(program).is_relative_to(tree.resolve()):
            program = os.path.relpath(program, root.resolve())
        words = [program, *command.arguments]
        for spelling in dict.fromkeys([str(root.resolve()), str(root)]):
            words = [word.replace(f"{spelling}/", "").replace(spelling, ".") for word in words]
        words = [_temporary().sub("TMP", word) for word in words]
        text = re.sub(r"[\0-\x1f\x7f\ud800-\udfff]", "?", shlex.join(map(mask, words)))
        return text if len(text) <= ID_LIMIT else f"{text[:ID_LIMIT]}... {files.digest(text)}"


@cache
def _temporary() -> re.Pattern[str]:
    """Return a pattern for a temporary file or folder, whose name differs in each run."""
    return re.compile(rf"(?<![\w/])(/tmp|{re.escape(tempfile.gettempdir())})/[^/\s]+")


def programs_beside(runner: Path) -> list[Program]:
    """Return the programs that a runner has started, in their order."""
    found = (read_program(folder) for folder in folders_beside(runner))
    return sorted(filter(None, found), key=lambda program: (program.began, program.pid))


def folders_beside(runner: Path) -> list[Path]:
    """Return the log folders of a runner's tests."""
    return [runner.with_name(name) for name in os.listdir(runner.parent) if name.startswith(f"{runner.name}.")]


def read_program(folder: Path) -> Program | None:
    """Read a program's record. None for the folder of a test that its runner names, or if it was cut short."""
    name = _FOLDER.fullmatch(folder.name)
    start = folder / "program"
    end = folder / "ending"
    if not name or not start.exists():
        return None
    fields = os.fsdecode(start.read_bytes()).removesuffix("\0").split("\0")
    if len(fields) < 7 or not re.fullmatch(r"[0-9]{1,10}", fields[4]):
        return None
    cwd, program, stdout, stderr, step, targets, _, *arguments = fields
    ended, code = None, None
    if end.exists():
        text = end.read_bytes()
        ended, code = end.stat().st_mtime_ns, int(text) if text.isdigit() else None
    invocation = Invocation(program, tuple(arguments), cwd)
    began = start.stat().st_mtime_ns
    return Program(folder, int(name[1]), invocation, stdout, stderr, int(step), targets.split("|"), began, ended, code)


def answer(program: Program, is_selected: bool) -> None:
    """Let a waiting program run, or make it exit with 0."""
    (program.logs / "selected").write_text(str(int(is_selected)))


def with_console(argv: Sequence[str]) -> tuple[str, ...]:
    """Wrap a command in a shell, whose output stays within reach however the command redirects its own."""
    console = "/proc/$$/fd/1" if HOST.has_proc else "/dev/stdout"
    return ("/bin/sh", "-c", f'SANRIG_CONSOLE={console} "$@"; exit $?', "sanrig", *argv)
