"""Tells when a project's files have changed in a way that its build system would not notice."""

from collections.abc import Iterable
from pathlib import Path

from sanrig.build.project import Project
from sanrig.build.sources.copier import walk
from sanrig.build.tree import Tree
from sanrig.core import files


def has_changed(tree: Tree, name: str, facts: Iterable[str]) -> bool:
    """Whether the facts differ from those of the last call with this name. The first call finds no change."""
    before, now = files.recall(tree.state(name), ""), files.digest(sorted(facts))
    if before != now:
        files.remember(tree.state(name), "", now)
    return before not in (None, now)


def top_folder(project: Project) -> Path:
    return project.directory if project.root.is_relative_to(project.directory) else project.root


def file_names(project: Project) -> Iterable[str]:
    return (str(path) for path in walk(top_folder(project)) if not path.name.startswith("."))
