"""Lists and copies a project's source files. `copy.py` and `mirror.py` say where the copies go."""

import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from sanrig.core import owned

_BUILD_FOLDER_MARKS = (owned.MARKER, "pyvenv.cfg", "CMakeCache.txt", "meson-private", "CACHEDIR.TAG")


def is_build_folder(folder: Path) -> bool:
    """Whether a tool has made the folder, so that it holds no sources."""
    return folder.name == "__pycache__" or any(os.path.exists(folder / mark) for mark in _BUILD_FOLDER_MARKS)


def is_hidden_or_built(folder: Path) -> bool:
    return folder.name.startswith(".") or is_build_folder(folder)


def walk(root: Path, is_skipped: Callable[[Path], bool] = is_hidden_or_built) -> Iterator[Path]:
    """Yield the files and links below a folder, in a fixed order. Links to folders are not followed."""
    for parent, subfolders, names in os.walk(root):
        folder = Path(parent)
        links = [name for name in subfolders if (folder / name).is_symlink()]
        subfolders[:] = sorted(name for name in subfolders if not is_skipped(folder / name))
        yield from (folder / name for name in sorted([*names, *links]))


def copy_file(original: Path, copy: Path) -> None:
    """Copy a file with its date. The copy is writable, and replaces a link instead of writing through it."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.unlink(missing_ok=True)
    shutil.copy2(original, copy)
    copy.chmod(copy.stat().st_mode | 0o200)
