"""Reads what sanrig wrote about this build, and writes this process's logs."""

from __future__ import annotations

import json
import os
from functools import lru_cache
from typing import Any

from .protocol import Host, WorkerSettings

HERE = os.path.dirname(os.path.abspath(__file__))
FOLDER = os.path.dirname(HERE)  # the tree's `inside`
_first_log_folder = os.environ.get("SANRIG_LOGS")  # a test may clear the environment


@lru_cache(maxsize=None)  # noqa: UP033
def host() -> Host:
    try:
        return Host(**read_json(os.path.join(FOLDER, "host.json")))
    except FileNotFoundError:
        return Host()


def worker_settings() -> WorkerSettings:
    return WorkerSettings(**read_json(os.path.join(FOLDER, "worker.json")))


def read_json(path: str) -> Any:
    with open(path, encoding="utf-8") as file:
        return json.load(file)


def log_folder() -> str | None:
    """Return this process's log folder, or None unless sanrig is collecting logs."""
    folder = os.environ.get("SANRIG_LOGS")
    return folder if folder and os.path.isdir(folder) else _first_log_folder


def log(name: str, lines: list[str]) -> None:
    """Add to this process's log of that name, if sanrig is collecting logs."""
    folder = log_folder()
    if lines and folder and os.path.isdir(folder):
        with open(os.path.join(folder, f"{name}.{os.getpid()}"), "a", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in lines)
