"""Finds the copied files that may be stamps of the user's own test runs, which would let Make skip those tests."""

import math
import re
from pathlib import Path

from sanrig.build.sources.copy import SourceCopy
from sanrig.build.systems.make.makefile import Make, makefile_in

MOST_QUESTIONS = 40
_NO_STAMP = re.compile(
    r"[Mm]akefile.*|configure|\..*ignore|\.dirstamp|stamp-h\d*"
    r"|.*\.(c|cc|cpp|cxx|h|hh|hpp|inl|y|l|am|in|ac|m4|mk|sh|py|pl|d)"
)


def find_stamps(make: Make, copy: SourceCopy) -> tuple[list[str], list[str]]:
    """Return the files to remove and the files to age, by their names in the build system's folder.

    An empty file goes if a rule makes it. Any other may be a test's input, so it is only made to look old, and only
    if it is newer than the user's own build and git does not track it.
    """
    originals, start = copy.originals(), copy.start_of_users_build() or math.inf
    plain = {name: path for name, path in originals.items() if re.fullmatch(r"[\w./+@-]+", name)}
    found = {name: path.stat() for name, path in plain.items() if not _NO_STAMP.fullmatch(path.name) and path.is_file()}
    empty = sorted((name for name in found if not found[name].st_size), key=lambda name: -found[name].st_mtime)
    newer = [name for name in found if found[name].st_mtime >= start]
    tracked = copy.tracked() if newer else set()
    made = [name for name in empty[:MOST_QUESTIONS] if _has_rule(make, make.tree.native / name, make.tree.native)]
    return made, [*empty, *(name for name in newer if originals[name] not in tracked)]


def _has_rule(make: Make, path: Path, native: Path) -> bool:
    folders = (folder for folder in path.parents if folder.is_relative_to(native) and makefile_in(folder))
    return any(make.has_recipe(folder, str(path.relative_to(folder))) for folder in folders)
