"""Tells when a project's files have changed in a way that its build system would not notice."""

import os
from collections.abc import Iterable
from pathlib import Path

from sanrig.build.project import Project
from sanrig.build.sources.places import BUILD_FOLDER_MARKS
from sanrig.build.tree import Tree
from sanrig.core import files


def has_changed(tree: Tree, name: str, facts: Iterable[str]) -> bool:
    """Since the last call with this name. The first call finds no change."""
    before, now = files.recall(tree.state(name), ""), files.digest(sorted(facts))
    if before != now:
        files.remember(tree.state(name), "", now)
    return before not in (None, now)


def top_folder(project: Project) -> Path:
    return project.directory if project.root.is_relative_to(project.directory) else project.root


def file_names(project: Project) -> Iterable[str]:
    for parent, subfolders, names in os.walk(top_folder(project)):
        subfolders[:] = [name for name in subfolders if name[0] != "." and not _is_output(os.path.join(parent, name))]
        yield from (os.path.join(parent, name) for name in names if name[0] != ".")


def _is_output(folder: str) -> bool:
    marks = (os.path.join(folder, mark) for mark in BUILD_FOLDER_MARKS)
    return folder.endswith("__pycache__") or any(map(os.path.exists, marks))
