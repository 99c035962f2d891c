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


def locate(name: str) -> str:
    path = shutil.which(name) or (name if name.endswith(".py") and os.path.isfile(name) else None)
    if not path:
        raise UsageError(f"The command '{name}' was not found, or may not be executed.", "Give its path.")
    return os.path.abspath(path)


def python_command(argv: Sequence[str]) -> PythonCommand | None:
    """Describe a Python command. Return None for a native program."""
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
    if python := next((word for word in words if _PYTHON.fullmatch(os.path.basename(word))), None):
        return python
    hint = "Name the program that it starts, or for a Python tool write: python -m MODULE"
    raise UsageError(f"{program} is a script of another language, whose own leaks would hide all others.", hint)


def _describe(python: str, arguments: Sequence[str]) -> PythonCommand:
    variables, words = _split_options(list(arguments))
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
        else:
            raise UsageError(f"sanrig cannot pass {option} on to Python.", "Use its environment variable instead.")
    if words in ([], ["-m"], ["-c"]):
        raise UsageError("The Python command has nothing to run.", "Add a script, -m MODULE or -c CODE.")
    if words[0] not in ("-m", "-c") and not os.path.exists(words[0]):
        raise UsageError(f"The script {words[0]} does not exist.", "Check its path.")
    return variables, words
