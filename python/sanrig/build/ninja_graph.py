"""Asks Ninja what a build folder depends on. A folder without a build.ninja depends on nothing."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from sanrig.build.tools import tool
from sanrig.core.errors import CannotVouch
from sanrig.core.process import Command, capture

NOT_RUN = 127  # see `capture`


def sources(folder: Path) -> list[str]:
    """Return the files that no step makes, the headers, and the files that build.ninja itself is made from."""
    folder = folder.resolve()
    headers = (name for names in _headers(folder).values() for name in names)
    return [os.path.normpath(folder / name) for name in dict.fromkeys([*_declared(folder), *headers])]


def outputs_of(folder: Path, paths: Collection[str]) -> list[str]:
    """Return the outputs that are made directly from these source files."""
    if not paths:
        return []
    folder, wanted = folder.resolve(), set(paths)
    names = [name for name in _declared(folder) if os.path.normpath(folder / name) in wanted]
    outputs = []
    for start in range(0, len(names), 100):  # a command line has a limit
        outputs += _section("outputs:", _ask(folder, "query", *names[start : start + 100]))
    for output, headers in _headers(folder).items():
        if any(os.path.normpath(os.path.join(folder, name)) in wanted for name in headers):
            outputs.append(output)
    return [os.path.normpath(folder / name) for name in outputs]


def _declared(folder: Path) -> list[str]:
    return [*_ask(folder, "targets", "rule").splitlines(), *_section("input:", _ask(folder, "query", "build.ninja"))]


def _headers(folder: Path) -> dict[str, list[str]]:
    blocks = re.findall(r"(?m)^(\S.*): #deps .*\n((?:    .*\n)*)", _ask(folder, "deps"))
    return {output: [line.strip() for line in lines.splitlines()] for output, lines in blocks}


def _section(heading: str, answer: str) -> list[str]:
    """Return the names under each such heading in the answer to a query, where '|' marks an implicit one."""
    blocks = re.findall(rf"(?m)^  {heading}.*\n((?:    .*\n)*)", answer)
    return [line.lstrip(" |") for block in blocks for line in block.splitlines()]


def _ask(folder: Path, *question: str) -> str:
    if not (folder / "build.ninja").is_file():
        return ""
    done = capture(Command((tool("ninja"), "-t", *question), folder), timeout=600)
    if done.returncode == NOT_RUN:  # an empty answer would pass for a build with no inputs
        message = f"ninja could not say what the build reads: {done.stderr.strip()}"
        raise CannotVouch(message, "Run it again, or after 'sanrig clean'.")
    return done.stdout
