"""Rewrites the paths that a build has remembered: in CTest's files, scripts, RPATHs and compiled-in strings.

A path inside a binary cannot change its length. A shorter one is padded with slashes, and a longer one is replaced
by a short link to it.
"""

import mmap
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from sanrig.core import files
from sanrig.core.platforms import HOST

TEXT_LIMIT = 64 << 20
SHORTEST_LINK = 4  # characters of a digest
_PATCHABLE = (b"\x7fELF", b"MZ", b"\x80\x04", b"\x80\x05")  # and Meson's pickles; Mach-O would lose its signature


class Moves:
    """Replaces whole paths and their leading parts. The longest that matches wins."""

    def __init__(self, new_by_old: Mapping[str, str]) -> None:
        self._new = {os.fsencode(old): os.fsencode(new) for old, new in new_by_old.items()}
        # The look behind comes after the path, because a pattern that starts with plain text is searched far faster.
        olds = (re.escape(old) for old in sorted(self._new, key=len, reverse=True))
        # In a pickle, a short string has the byte 0x8c and its length before it, and that may look like a letter.
        whole = rb"%s(?:(?<![\w.-]%s)|(?<=\x8c.%s))(?![\w.+-])"
        self._pattern = re.compile(b"|".join(whole % (old, old, old) for old in olds), re.DOTALL)

    def __bool__(self) -> bool:
        return any(old != new for old, new in self._new.items())

    def __call__(self, text: str) -> str:
        return os.fsdecode(self.rewrite(os.fsencode(text)))

    def rewrite(self, data: bytes) -> bytes:
        return self._pattern.sub(lambda match: self._new[match[0]], data) if self else data

    def patch(self, path: Path) -> None:
        """Replace the paths in a binary in place, so every path has to keep its length."""
        with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
            for start, old in [(match.start(), match[0]) for match in self._pattern.finditer(data)]:
                data[start : start + len(old)] = self._new[old]


def same_length(old: str, new: Path) -> str | None:
    """Return a path to `new` that is exactly as long as `old`, if there can be one."""
    room = len(os.fsencode(old))
    plain = files.plain_path(new)
    name = plain if len(os.fsencode(plain)) <= room else _short_link(new, room)
    if not name:
        return None
    head, _, tail = name.as_posix().rpartition("/")
    return head + "/" * (room - len(os.fsencode(head + tail))) + tail


def _short_link(target: Path, room: int) -> Path | None:
    if not HOST.has_symlinks:
        return None
    folder = files.link_folder()
    length = room - len(str(folder)) - 1
    if length < SHORTEST_LINK:
        return None
    link = folder / files.digest(str(target))[:length]
    with suppress(FileExistsError):
        link.symlink_to(target)
    return link if link.readlink() == target else None


def relocate(paths: Iterable[Path], in_text: Moves, in_binaries: Moves) -> None:
    if not in_text:
        return
    for path in paths:
        with path.open("rb") as file:
            start = file.read(4096)
        status = path.stat()
        if b"\0" in start:
            if not (in_binaries and start.startswith(_PATCHABLE)):
                continue
            in_binaries.patch(path)
        elif status.st_size > TEXT_LIMIT or not _rewrite(path, in_text) or path.suffix == ".py":
            continue  # a module's new time outdates its bytecode
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _rewrite(path: Path, moves: Moves) -> bool:
    before = path.read_bytes()
    if b"\0" in before:
        return False
    after = moves.rewrite(before)
    if after == before:
        return False
    path.write_bytes(after)
    return True
