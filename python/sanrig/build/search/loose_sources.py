"""Guesses how to compile the test programs of a project that has no build file, such as a library of one header."""

import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from sanrig.build.project import is_side_folder

TEST_WORD = re.compile(r"(?i)(?<!la)(?<!fas)(?<!shor)(?<!grea)test")
NO_TEST = re.compile(r"(?i)bench|fuzz|perf|speed|example|demo|sample")
MOST_FILES = 40  # a larger project has a build of its own, which sanrig has not found
_COMPILERS = {".c": "$CC", ".cc": "$CXX", ".cpp": "$CXX", ".cxx": "$CXX"}
_OUTPUT = "built-tests"
_FOLDERS = (".", "src", "include", "test", "tests")
_MAIN = re.compile(r"(?m)^\s*(int\s+)?main\s*\(|^\s*\w*_MAIN\b|# *define +\w*_CONFIG_\w*MAIN")
_CONDITION = re.compile(r"(?m)^\s*# *if(?:def +| +defined\W+| +)(\w+)")
_INCLUDED = re.compile(r'(?m)^\s*# *include +"(?:.*/)?([^"/]+)"')


class _Source(NamedTuple):
    name: str  # from the project's folder
    text: str

    @property
    def has_main(self) -> bool:
        return _MAIN.search(self.text) is not None

    @property
    def macros(self) -> list[str]:
        """The macro that turns a library's file into its own test program, if there is one."""
        main = _MAIN.search(self.text)
        names = _CONDITION.findall(self.text[: main.start()]) if main else []
        return [name for name in names if TEST_WORD.search(name)][-1:]

    @property
    def is_test_program(self) -> bool:
        return self.has_main and bool(TEST_WORD.search(self.name) or self.macros) and not NO_TEST.search(self.name)


def build_command(root: Path) -> str | None:
    """Return a shell command that links each test program with the other sources, or None if there is no test."""
    folders = [name for name in _FOLDERS if (root / name).is_dir() and not is_side_folder(root / name)]
    paths = sorted(path for name in folders for path in (root / name).glob("*") if path.suffix in _COMPILERS)
    if len(paths) > MOST_FILES:
        return None
    sources = [
        _Source(os.path.relpath(path, root), path.read_text(errors="replace")) for path in paths if path.is_file()
    ]
    links = [_link(each, sources, folders) for each in sources if each.is_test_program]
    return " && ".join([f"mkdir -p {_OUTPUT}", *links]) if links else None


def _link(program: _Source, sources: list[_Source], folders: list[str]) -> str:
    included = {name for source in sources for name in _INCLUDED.findall(source.text)}
    # A library's file with a test program of its own has no main() without that macro.
    parts = (each for each in sources if each != program and (not each.has_main or each.macros))
    names = [program.name, *(each.name for each in parts if Path(each.name).name not in included)]
    languages = {_COMPILERS[Path(name).suffix] for name in names}
    stem = Path(program.name).stem
    is_unique = sum(Path(each.name).stem == stem for each in sources) == 1
    words = [
        *(f"-D{macro}" for macro in program.macros if not TEST_WORD.search(program.name)),
        *(f"-I{folder}" for folder in folders),
        *(f"./{name}" if name.startswith("-") else name for name in names),
        *("-lm", "-pthread", "-o", f"{_OUTPUT}/{stem if is_unique else re.sub(r'[/.]', '-', program.name)}"),
    ]
    return f"{'$CXX' if '$CXX' in languages else '$CC'} {shlex.join(words)}"
