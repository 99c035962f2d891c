"""Finds the program that a user's command means among those that sanrig has built."""

import os
from itertools import takewhile
from pathlib import Path

from sanrig.build.result import Build
from sanrig.core import binary
from sanrig.core.errors import UsageError


def built_program(word: str, build: Build) -> Path | None:
    """Return the built program of this name, unless the word is the path of a script or of a built file."""
    given = Path(word)
    if os.path.dirname(word) and given.is_file() and (build.artifact(given) or not _is_binary(given)):
        return None
    programs = [artifact.path for artifact in build.artifacts if artifact.binary.kind == "program"]
    named = [path for path in programs if given.name in (path.name, path.name.removesuffix(".exe"))]
    if os.path.dirname(word) and not given.resolve().is_relative_to(build.project.directory):
        return None
    best = max((_shared_parts(path, given) for path in named), default=0)
    named = [path for path in named if _shared_parts(path, given) == best]
    if len(named) > 1:
        listing = "".join(f"\n  {path}" for path in named)
        raise UsageError(f"Several built programs are called {given.name}:{listing}", "Give the path of one.")
    return named[0] if named else None


def _is_binary(path: Path) -> bool:
    try:
        return binary.read(path) is not None
    except (OSError, binary.DamagedBinary):
        return False


def _shared_parts(built: Path, given: Path) -> int:
    """Count the folders that the two paths have in common, from the file up."""
    pairs = zip(reversed(built.parent.parts), reversed(given.parent.parts), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
