"""The file in which a build notes how to start its runner, so that a test run need not ask the build system."""

import json
import os
from pathlib import Path
from typing import Any

from sanrig.build.tree import Tree
from sanrig.core import files
from sanrig.core.errors import CannotVouch

VERSION = 2  # version 1, which archives may hold, has a command for each test under "tests"


def listing_file(tree: Tree) -> Path:
    """Return the file's path. It is in the build system's folder, so an archive includes it and rewrites its paths."""
    return tree.native / "sanrig-tests.json"


def write_listing(tree: Tree, content: dict[str, Any]) -> None:
    files.update_text(listing_file(tree), json.dumps({"version": VERSION, **content}, ensure_ascii=False))


def read_listing(tree: Tree) -> dict[str, Any]:
    try:
        document = dict(json.loads(os.fsdecode(listing_file(tree).read_bytes())))
        if document.get("version") not in (1, VERSION):
            raise ValueError(f"its version is not {VERSION}")
    except (OSError, ValueError, TypeError) as error:
        raise CannotVouch(f"The build's list of tests cannot be read: {error}.", "Build it again.") from error
    return document
