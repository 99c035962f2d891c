"""Keeps each build tree's `History` between runs."""

from pathlib import Path

from sanrig.build.tree import Tree
from sanrig.build.workspace import cache_dir
from sanrig.core import files
from sanrig.engine.planning.history import History
from sanrig.settings import Request

VERSION = "1"


def load_history(request: Request, tree: Tree) -> History:
    return History.from_json(files.recall(_path(request, tree), VERSION))


def save_history(request: Request, tree: Tree, history: History) -> None:
    files.remember(_path(request, tree), VERSION, history.to_json())


def _path(request: Request, tree: Tree) -> Path:
    """Return the file's path. It lies outside the tree, so that it outlasts a rebuild."""
    return cache_dir(request) / f"history-{tree.path.name}.json"
