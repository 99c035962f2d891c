"""Keeps each version of a binary that the tests link again or delete, so that an earlier report still has its lines.

A version is a hard link, at FOLDER/DIGEST OF THE PATH/TIME/NAME. A linker makes a new file, and leaves the old one be.
"""

from __future__ import annotations

import os
from _blake2 import blake2b

FOLDER = "linked-versions"  # in the build's tree


def keep(tree: str, binary: str) -> None:
    """Keep the binary that has just been linked."""
    try:
        folder = os.path.join(_versions_of(tree, binary), str(os.stat(binary).st_mtime_ns))
        os.makedirs(folder)
        os.link(binary, os.path.join(folder, os.path.basename(binary)))
    except OSError:
        pass  # a report then says that its lines may be wrong


def version_at(binary: str, nanoseconds: int) -> str | None:
    """Return the version of a binary inside a build's tree that was current at that time."""
    tree = os.path.dirname(binary)
    while not os.path.isdir(os.path.join(tree, FOLDER)):
        if tree == os.path.dirname(tree):
            return None
        tree = os.path.dirname(tree)
    folder = _versions_of(tree, binary)
    times = [int(name) for name in os.listdir(folder)] if os.path.isdir(folder) else []
    latest = max((time for time in times if time <= nanoseconds), default=0)
    path = os.path.join(folder, str(latest), os.path.basename(binary))
    return path if os.path.isfile(path) else None


def _versions_of(tree: str, binary: str) -> str:
    return os.path.join(tree, FOLDER, blake2b(os.fsencode(os.path.realpath(binary)), digest_size=8).hexdigest())
