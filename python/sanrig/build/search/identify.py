"""Tells which kind of project a folder holds."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from sanrig.build.project import Project, is_side_folder
from sanrig.build.search.unregistered import guess_build
from sanrig.build.sources.copier import is_build_folder
from sanrig.build.systems import KINDS, kind_named
from sanrig.core.errors import UsageError
from sanrig.settings import Settings
from sanrig.settings.build_systems import KindName
from sanrig.settings.loading import read_pyproject

_DEPTH = 2
_UNIT_TESTS = re.compile(r"(?i)unit[-_]?tests?|tests?")


def identify(directory: Path, settings: Settings) -> Project:
    if project := next(candidates(directory, settings), None):
        return project
    root = (settings.root or directory).resolve()
    project = None if settings.kind or _nested_roots(root, settings) else without_build_file(directory, root)
    if project:
        return project
    raise UsageError(f"{root} has no {_wanted(settings)}.", _advice(root, settings))


def without_build_file(directory: Path, root: Path) -> Project | None:
    """Return the project as one that a script or a guessed command builds, if there is either."""
    bare = project_of("command", directory, root)
    command = guess_build(bare)
    return None if command is None else replace(bare, guessed_build=command)


def candidates(directory: Path, settings: Settings) -> Iterator[Project]:
    """Yield each way to build what the folder holds, the likeliest first."""
    root = (settings.root or directory).resolve()
    if settings.kind == "command" and not settings.build_command:
        raise UsageError("The kind 'command' needs a command.", "Give it with --build-command.")
    if settings.build_command:
        yield project_of("command", directory, root)
        return
    yield from (project_of(name, directory, root) for name in _kinds_in(root, settings))
    nested = [] if settings.root else _nested_roots(root, settings)
    # Folders such as build/cmake and build/meson are ways to build one project.
    are_one_project = len(nested) == 1 or all(folder.name.lower() in KINDS for folder in nested)
    for folder in nested if are_one_project else _only_one_with_tests(nested):
        others = () if are_one_project else tuple(other for other in nested if other != folder)
        for name in _kinds_in(folder, settings):
            yield replace(project_of(name, directory, folder), passed_over=others)


def _only_one_with_tests(folders: list[Path]) -> list[Path]:
    """Return the one folder that has tests, or the unit tests among other tests. Empty if that leaves a choice."""
    chosen = [folder for folder in folders if any(map(_mentions_tests, chain([folder], folder.rglob("*"))))]
    if all(map(_mentions_tests, chosen)) and len(chosen) > 1:
        chosen = [folder for folder in chosen if _UNIT_TESTS.fullmatch(folder.name)]
    return chosen if len(chosen) == 1 else []


def _mentions_tests(path: Path) -> bool:
    if path.name in ("CMakeLists.txt", "meson.build", "Makefile", "makefile", "Makefile.am") and path.is_file():
        return re.search(rb"(?im)test|^check", path.read_bytes()) is not None
    return "test" in path.name.lower()


def project_of(kind: KindName, directory: Path, root: Path) -> Project:
    return Project(kind, directory, root, read_pyproject(root), kind_named(kind).builds_in_a_copy)


def _kinds_in(folder: Path, settings: Settings) -> Iterator[KindName]:
    for name in [settings.kind] if settings.kind else KINDS:
        kind = kind_named(name)
        if kind.has_files(folder) and (settings.kind or kind.is_likely(folder)):
            yield name


def _nested_roots(root: Path, settings: Settings) -> list[Path]:
    """Return the nearest subfolders that hold a project, such as expat/ or build/cmake/."""
    level = [root]
    for _ in range(_DEPTH):
        level = sorted(path for parent in level for path in parent.glob("[!.]*/") if _may_be_root(path))
        if found := [folder for folder in level if any(_kinds_in(folder, settings))]:
            return found
    return []


def _may_be_root(folder: Path) -> bool:
    return not (is_build_folder(folder) or is_side_folder(folder) or _is_cmake_subfolder(folder))


def _is_cmake_subfolder(folder: Path) -> bool:
    own, parents = folder / "CMakeLists.txt", folder.parent / "CMakeLists.txt"
    return own.is_file() and parents.is_file() and not re.search(rb"(?i)\bproject\s*\(", own.read_bytes())


def _wanted(settings: Settings) -> str:
    if settings.kind:
        return kind_named(settings.kind).files
    marks = [kind_named(name).files for name in KINDS if not kind_named(name).needs_python]
    return f"{', '.join(marks[:-1])} or {marks[-1]} for native code, and no package that builds any"


def _advice(root: Path, settings: Settings) -> str:
    if nested := [path.relative_to(root).as_posix() for path in _nested_roots(root, settings)]:
        return f"These folders in it hold a project: {', '.join(nested[:12])}. Name one, or set 'root' in sanrig.toml."
    if (root / "pyproject.toml").is_file() or (root / "setup.py").is_file():
        return 'If this package does build native code, put kind = "package" in sanrig.toml.'
    return "Name the project's top folder, or give --build-command and --test-command."
