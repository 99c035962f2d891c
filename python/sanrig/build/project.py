"""A project: its kind, and its folders."""

import re
from pathlib import Path
from typing import Any

from sanrig.core.frozen import frozen
from sanrig.settings.build_systems import KindName

_SIDE_FOLDER = re.compile(
    r"(?i)docs?|examples?|samples?|bench\w*|fuzz\w*|third.?party|3rd.?party|vendor|extern(al)?s?|deps|subprojects"
    r"|test_package|node_modules|site-packages"
)


@frozen
class Project:
    kind: KindName
    directory: Path  # what the user named; tests run from here
    root: Path  # holds the build system's top file
    pyproject: dict[str, Any]
    is_built_in_a_copy: bool = False
    passed_over: tuple[Path, ...] = ()  # other projects in the directory
    guessed_build: str = ""  # a shell command, where there is no build file


def read_setup_script(root: Path) -> str:
    """Return the text of setup.py, or "" if there is none."""
    path = root / "setup.py"
    return path.read_text(errors="replace") if path.is_file() else ""


def is_side_folder(folder: Path) -> bool:
    """Whether it holds documents, examples or someone else's code."""
    return _SIDE_FOLDER.fullmatch(folder.name) is not None
