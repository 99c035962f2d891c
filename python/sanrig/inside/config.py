"""What sanrig wrote about this build, and where this process logs."""

from __future__ import annotations

import json
import os
from functools import lru_cache
from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))
FOLDER = os.path.dirname(HERE)  # the tree's `inside`
_first_log_folder = os.environ.get("SANRIG_LOGS")  # a test may clear the environment


@lru_cache(maxsize=None)  # noqa: UP033
def read(name: str) -> dict[str, Any]:
    """`host` and `worker` are written by `sanrig.build.injection.inside_install`."""
    try:
        with open(os.path.join(FOLDER, f"{name}.json"), encoding="utf-8") as file:
            return dict(json.load(file))
    except FileNotFoundError:
        return {}


def log_folder() -> str | None:
    """None unless sanrig is collecting logs."""
    folder = os.environ.get("SANRIG_LOGS")
    return folder if folder and os.path.isdir(folder) else _first_log_folder


def log(name: str, lines: list[str]) -> None:
    """Add to this process's log of that name, if sanrig is collecting logs."""
    folder = log_folder()
    if lines and folder and os.path.isdir(folder):
        with open(os.path.join(folder, f"{name}.{os.getpid()}"), "a", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in lines)
