"""Works out what kind of command `sanrig leaks` was given."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from sanrig.core.errors import UsageError
from sanrig.core.frozen import frozen
from sanrig.core.process import Command, capture

_PYTHON = re.compile(r"python[\d.]*t?")
_PYTEST = ("pytest", "py.test")
# sanrig starts the interpreter with arguments of its own, so these reach it as variables.
_SWITCHES = {
    "-u": "PYTHONUNBUFFERED",
    "-O": "PYTHONOPTIMIZE",
    "-B": "PYTHONDONTWRITEBYTECODE",
    "-s": "PYTHONNOUSERSITE",
}
_ASK = """
import importlib.util, json, sys, sysconfig
print(json.dumps([sys.executable, sysconfig.get_path("platlib"), bool(importlib.util.find_spec("pytest"))]))
"""


@frozen
class PythonCommand:
    python: Path  # in the user's environment, so its links are not followed
    site: Path
    words: tuple[str, ...]  # a script, -m MODULE or -c CODE, and the arguments
    variables: dict[str, str]
    pytest_args: tuple[str, ...] | None

    @property
    def first_folder(self) -> str:
        """The folder that the interpreter would put at the start of its path."""
        if self.words[0] in ("-m", "-c"):
            return os.getcwd()
        return os.path.dirname(os.path.realpath(self.words[0]))


@frozen
class GivenCommand:
    """What `sanrig leaks` was asked to run or to watch."""

    words: tuple[str, ...]  # as the user typed them; none for a process that is already running
    name: str  # the test's id, unless the command is pytest
    python: PythonCommand | None = None
    load: str | None = None
    most_runs: int | None = None  # of a script, or the rounds of the load
    options: tuple[str, ...] = ()  # those that chose the way of checking, for a command that reproduces a finding

    @property
    def argv(self) -> tuple[str, ...]:
        if not self.words:
            return ()
        program = locate(self.words[0])
        needs_python = self.python and program.endswith(".py") and not _is_runnable_script(program)
        if self.python and needs_python:
            return (str(self.python.python), *self.words)
        return (program, *self.words[1:])


def _is_runnable_script(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"#!" and os.access(path, os.X_OK)


def locate(name: str) -> str:
    path = shutil.which(name) or (name if name.endswith(".py") and os.path.isfile(name) else None)
    if not path:
        raise UsageError(f"The command '{name}' was not found, or may not be executed.", "Give its path.")
    return os.path.abspath(path)


def python_command(argv: Sequence[str]) -> PythonCommand | None:
    """Describe a Python command. Return None for any other, or if its options cannot be passed on to a repeat."""
    program = locate(argv[0])
    if _PYTHON.fullmatch(os.path.basename(program)):
        return _describe(program, argv[1:])
    if python := _interpreter_of(program):
        return _describe(locate(python), [program, *argv[1:]])
    return None


def _interpreter_of(program: str) -> str | None:
    with open(program, "rb") as file:
        lines = os.fsdecode(file.read(4096)).split("\n")
    if not lines[0].startswith("#!"):
        return "python3" if program.endswith(".py") else None
    # pip starts a script through the shell when the interpreter's path is long or has a space.
    is_relaunched = len(lines) > 1 and lines[1].startswith("'''exec' ")
    words = shlex.split(lines[1].removeprefix("'''exec'")) if is_relaunched else lines[0][2:].split()
    return next((word for word in words if _PYTHON.fullmatch(os.path.basename(word))), None)


def _describe(python: str, arguments: Sequence[str]) -> PythonCommand | None:
    variables, words = _split_options(list(arguments))
    if words[0].startswith("-") and words[0] not in ("-m", "-c"):
        return None
    done = capture(Command((python, "-B", "-c", _ASK), env=os.environ | variables))
    if done.returncode or not done.stdout.rstrip().endswith("]"):
        raise UsageError(f"Cannot use the Python {python}: {done.stderr.strip()[-300:]}", "Check that it starts.")
    executable, site, has_pytest = json.loads(done.stdout.splitlines()[-1])
    pytest_args = None
    if words[0] == "-m" and words[1] in _PYTEST:
        pytest_args = tuple(words[2:])
    elif os.path.basename(words[0]) in _PYTEST:
        pytest_args = tuple(words[1:])
    if pytest_args is not None and not has_pytest:
        raise UsageError(f"{executable} has no pytest.", "Install it there, or name another Python.")
    return PythonCommand(Path(executable), Path(site), tuple(words), variables, pytest_args)


def _split_options(words: list[str]) -> tuple[dict[str, str], list[str]]:
    variables = {}
    while words and words[0].startswith("-") and words[0] not in ("-m", "-c"):
        option = words.pop(0)
        if option in _SWITCHES:
            variables[_SWITCHES[option]] = "1"
        elif option[:2] in ("-m", "-c"):
            words[:0] = [option[:2], option[2:]]
        elif option.startswith("-W") and (option[2:] or words):
            variables["PYTHONWARNINGS"] = option[2:] or words.pop(0)
        elif option in ("-I", "-E", "-S"):
            raise UsageError(f"sanrig cannot pass {option} on to Python: it keeps the checks out.", "Leave it out.")
        else:
            return variables, [option, *words]
    if words in ([], ["-m"], ["-c"]):
        raise UsageError("The Python command has nothing to run.", "Add a script, -m MODULE or -c CODE.")
    if words[0] not in ("-m", "-c") and not os.path.exists(words[0]):
        raise UsageError(f"The script {words[0]} does not exist.", "Check its path.")
    return variables, words
