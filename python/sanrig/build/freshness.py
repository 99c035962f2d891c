"""Makes an incremental build follow the files on disk.

Build tools compare dates, so they miss a file that is put back with an older one, and a Makefile may not name its
headers at all. So sanrig remembers a stamp of each file that was read, and removes what was made from one that differs.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sanrig.build import ninja_graph
from sanrig.build.steps import Steps, has_new_entries, take_journal
from sanrig.build.tree import Tree
from sanrig.core import files
from sanrig.core.events import Detail
from sanrig.inside.launcher.journal import stamp

FRESHNESS_VERSION = "1"
# Compilers read these, and no command line shows it.
_COMPILER_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "SDKROOT", "INCLUDE", "CL")


@dataclass
class _LastBuild:
    read: dict[str, str] = field(default_factory=dict)  # the stamp of each file that a compile or a link read
    planned: dict[str, str] = field(default_factory=dict)  # and of each source file that Ninja knows
    plan: str = ""  # the signature of build.ninja
    outdated: list[str] = field(default_factory=list)  # outputs whose inputs changed later in the same build
    variables: str = ""
    finished: int = 0


def compiler_variables() -> str:
    return files.digest([os.environ.get(name) for name in _COMPILER_VARIABLES])


def inputs(tree: Tree) -> list[str]:
    """Return every file that the builds in this tree are known to have read."""
    known = _load(tree)
    return [*known.read, *known.planned]


def catch_up(tree: Tree) -> None:
    """Take in the calls of an interrupted build, or of a test that compiled something."""
    if has_new_entries(tree):
        _learn(tree, _load(tree))


@contextmanager
def never_stale(tree: Tree) -> Iterator[None]:
    """Remove stale outputs before the block builds, and record what the build read after it."""
    catch_up(tree)
    known = _load(tree)
    has_changed = _outdate(tree, known)
    try:
        yield
    finally:
        if has_changed or has_new_entries(tree) or known.plan != files.signature(tree.native / "build.ninja"):
            _learn(tree, known)


def _load(tree: Tree) -> _LastBuild:
    return _LastBuild(**files.recall(tree.state("freshness"), FRESHNESS_VERSION) or {})


def _outdate(tree: Tree, known: _LastBuild) -> bool:
    """Remove the outputs of changed files, and return whether there were any. `known` then has the present stamps."""
    changed, replanned = _refresh(known.read), _refresh(known.planned)
    has_new_variables = known.variables not in ("", compiler_variables())
    if not (changed or replanned or has_new_variables or known.outdated):
        return False
    for path in sorted({*changed, *replanned})[:20]:
        tree.emit(Detail(f"Changed since the last build: {path}"))
    steps = Steps.load(tree)
    for output, read in (*steps.compiled.items(), *steps.linked.items()):
        if has_new_variables or output in known.outdated or not changed.isdisjoint(read):
            discard(output, tree)
    backdated = [path for path in replanned if _time_of(path, "st_mtime_ns") <= known.finished]
    for output in ninja_graph.outputs_of(tree.native, backdated):
        discard(output, tree)
    known.outdated = []
    return True


def _refresh(stamps: dict[str, str]) -> set[str]:
    present = {path: stamp(path) for path in stamps}
    changed = {path: now for path, now in present.items() if now != stamps[path]}
    stamps.update(changed)
    return set(changed)


def discard(output: str, tree: Tree) -> None:
    """Delete an output in sanrig's tree. One among the user's files is only backdated, and so is build.ninja.

    Ninja needs that file to make it again.
    """
    with suppress(OSError):
        path = Path(output).resolve()
        if path.is_relative_to(tree.path.resolve()) and path.name != "build.ninja":
            path.unlink()
        elif path.is_file():
            os.utime(path, (1, 1))


def _learn(tree: Tree, known: _LastBuild) -> None:
    steps = Steps.load(tree)
    made = take_journal(tree, steps)
    own = f"{tree.path.resolve()}{os.sep}"
    read = dict(steps.compiled)
    real = files.real_paths()
    for output, paths in steps.linked.items():  # a build system links again for the files that it made itself
        read[output] = [*read.get(output, ()), *(path for path in paths if not real(path).startswith(own))]
    now = _stamps(path for paths in read.values() for path in paths)
    changed_at = {path: _time_of(path, "st_ctime_ns") for path in now if now[path] != known.read.get(path)}
    for output, paths in read.items() if changed_at else ():
        if any(changed_at.get(path, 0) > made.get(output, 0) for path in paths):
            known.outdated.append(output)
    known.read = now
    sources = (path for path in ninja_graph.sources(tree.native) if not path.startswith(own))
    known.planned = {path: known.planned.get(path) or stamp(path) for path in sources}
    known.plan = files.signature(tree.native / "build.ninja")
    known.variables, known.finished = compiler_variables(), time.time_ns()
    files.remember(tree.state("freshness"), FRESHNESS_VERSION, vars(known))


def _stamps(paths: Iterable[str]) -> dict[str, str]:
    return {path: stamp(path) for path in dict.fromkeys(paths)}


def _time_of(path: str, field_name: str) -> int:
    try:
        return int(getattr(os.stat(path), field_name))
    except OSError:
        return 0
