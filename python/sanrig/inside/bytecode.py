"""Links an interpreter's existing bytecode into a build tree: `python bytecode.py PREFIX [PACKAGE_FOLDER]...`

With PYTHONPYCACHEPREFIX, Python looks nowhere else, and would compile its standard library again for each tree.
It replaces a stale link instead of writing through it.
"""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from importlib.util import cache_from_source

_SKIPPED = {"__pycache__", "site-packages", "dist-packages", "test", "tests", "idlelib", "lib2to3", "tkinter"}


def _modules(top: str) -> Iterator[str]:
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [name for name in subfolders if name not in _SKIPPED]
        yield from (os.path.join(folder, name) for name in names if name.endswith(".py"))


def _link_all(prefix: str, folders: list[str]) -> None:
    originals = {source: cache_from_source(source) for folder in folders for source in _modules(folder)}
    sys.pycache_prefix = prefix
    place = shutil.copyfile if os.name == "nt" else os.symlink  # links need a privilege on Windows
    for source, original in originals.items():
        target = cache_from_source(source)
        if os.path.isfile(original) and not os.path.lexists(target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            place(original, target)


if __name__ == "__main__":
    _link_all(sys.argv[1], [os.path.dirname(os.__file__), *sys.argv[2:]])
