"""Finds what a package's tests need, wherever the project wrote it down."""

import ast
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sanrig.build.project import Project, read_setup_script
from sanrig.build.systems.package.task_runners import declared_for_development, declared_for_tests
from sanrig.core.frozen import frozen

_TEST_NAMES = ("test", "tests", "testing")
_PLACES = ("*.txt", "requirements*/*.txt", "[Tt]est*/*.txt")
_FILLERS = {"requirements", "requirement", "reqs"}


@frozen
class Requirements:
    extras: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()  # arguments for `pip install`


def needs_of_tests(project: Project, wheel_extras: Sequence[str]) -> Requirements:
    from packaging.utils import canonicalize_name

    wheels = project.pyproject.get("tool", {}).get("cibuildwheel", {})

    def named(topics: Sequence[str], more_groups: Sequence[str] = (), more_extras: Sequence[str] = ()) -> Requirements:
        wanted = {canonicalize_name(name) for name in (*topics, *more_extras)}
        groups = (item for name in (*topics, *more_groups) for item in _group(project, name))
        lists = (f"--requirements={path}" for path, words in requirement_files(project).items() if words <= {*topics})
        return Requirements(
            tuple(extra for extra in wheel_extras if canonicalize_name(extra) in wanted), (*groups, *lists)
        )

    declared = declared_for_tests(project)
    groups, extras = _words(wheels, "test-groups"), _words(wheels, "test-extras")
    stated = named(_TEST_NAMES, [*groups, *declared.groups], [*extras, *declared.extras])
    listed = (*stated.requirements, *_cibuildwheel_requirements(wheels, project), *_tests_require(project))
    if not (stated.extras or listed or set(declared.requirements) - {"pytest"}):
        stated = named(["dev"])
        listed = (*stated.requirements, *declared_for_development(project))
    return Requirements(stated.extras, tuple(dict.fromkeys([*listed, *declared.requirements])))


def requirement_files(project: Project) -> dict[Path, frozenset[str]]:
    """Return the requirements files, each with the words for its purpose: 'test' for test_requirements.txt."""
    found = {}
    for top in dict.fromkeys((project.root, project.directory)):
        for path in sorted(path for place in _PLACES for path in top.glob(place) if path.is_file()):
            words = frozenset(re.split(r"[-_./]", path.relative_to(top).with_suffix("").as_posix().lower()))
            if words & _FILLERS and words - _FILLERS:
                found[path] = words - _FILLERS
    return found


def one_by_one(needs: Requirements, wheel_requires: Sequence[str], python_version: str) -> Iterator[str]:
    """Yield each requirement separately, with those of the extras and of the files expanded."""
    from packaging.requirements import Requirement

    for requirement in map(Requirement, wheel_requires):
        marker, requirement.marker = requirement.marker, None
        environments = ({"extra": extra, "python_version": python_version} for extra in needs.extras)
        if marker and any(map(marker.evaluate, environments)):
            yield str(requirement)
    for item in needs.requirements:
        if item.startswith("--requirements="):
            yield from _listed(Path(item.partition("=")[2]), ())
        else:
            yield item


def _listed(path: Path, within: tuple[Path, ...]) -> Iterator[str]:
    if not path.is_file() or path in within:
        return
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    for line in text.splitlines():
        line = re.sub(r"(^|\s)(#|--hash|\\$).*", "", line).strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[ =]*(.+)", line):
            yield from _listed((path.parent / included[1]).resolve(), (*within, path))
        elif line[:1].isalnum():
            yield line


def _group(project: Project, name: str) -> list[str]:
    """Return a dependency group's requirements. If it cannot be resolved, return its direct entries."""
    groups = project.pyproject.get("dependency-groups", {})
    if not groups:
        return []
    from dependency_groups import resolve

    try:
        return list(resolve(groups, name))
    except (LookupError, TypeError, ValueError):
        return [item for item in groups.get(name, ()) if isinstance(item, str)]


def _words(table: dict[str, Any], key: str) -> list[str]:
    value = table.get(key, [])
    return re.split(r"[,\s]+", value.strip()) if isinstance(value, str) else list(value)


def _tests_require(project: Project) -> list[str]:
    """Return `tests_require` of an older setup.py, if it is a literal list."""
    listing = re.search(r"\btests_require\s*=\s*(\[.*?\])\s*[,)\n]", read_setup_script(project.root), re.DOTALL)
    with suppress(ValueError, SyntaxError):
        return [str(item) for item in ast.literal_eval(listing[1])] if listing else []
    return []


def _cibuildwheel_requirements(table: dict[str, Any], project: Project) -> Iterator[str]:
    value = table.get("test-requires", [])
    items = shlex.split(value) if isinstance(value, str) else value
    for previous, item in zip(["", *items], items, strict=False):
        if previous == "-r" or (item.startswith("-r") and item != "-r"):
            name = item.removeprefix("-r").strip().replace("{project}", ".").replace("{package}", ".")
            yield f"--requirements={project.root / name}"
        elif item != "-r":
            yield item
