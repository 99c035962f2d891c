"""The names by which sanrig knows pytest's tests. They are the same in every process of a run."""

from __future__ import annotations

import json
import os
from collections import defaultdict, deque
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import pytest

from .. import config

_real = lru_cache(maxsize=None)(Path.resolve)


def by_name(items: list[pytest.Item], listing: str) -> dict[str, pytest.Item]:
    """Map names to items. The first process writes its names to the file `listing`, and the later ones use them."""
    found: dict[str, pytest.Item] = {}
    for item in items:
        name = _portable_id(item)
        found[f"{name}#{len(found)}" if name in found else name] = item
    if os.path.exists(listing):
        return _renamed(found, json.loads(Path(listing).read_text(encoding="utf-8")))
    with suppress(FileNotFoundError):  # the run is over, and this is a debugger's process
        Path(listing).write_text(json.dumps(list(found)), encoding="utf-8")
    return found


def _renamed(found: dict[str, pytest.Item], listed: list[str]) -> dict[str, pytest.Item]:
    """Give items the names that the first process listed.

    An id may hold a pid, a time or an address. Then a function's tests are matched in their order.
    """
    unmatched: dict[str, deque[str]] = defaultdict(deque)
    for name in listed:
        if name not in found:
            unmatched[name.partition("[")[0]].append(name)
    known, renamed = set(listed), {}
    for name, item in found.items():
        waiting = unmatched.get(name.partition("[")[0])
        renamed[waiting.popleft() if waiting and name not in known else name] = item
    return renamed


def _portable_id(item: pytest.Item) -> str:
    """Return a test's id. One inside an installed package is named from its package, wherever that lies."""
    site = config.host().site
    if not site or "site-packages" not in item.path.parts or not _real(item.path).is_relative_to(_real(Path(site))):
        return item.nodeid
    _, separator, rest = item.nodeid.partition("::")
    return f"{_real(item.path).relative_to(_real(Path(site))).as_posix()}{separator}{rest}"
