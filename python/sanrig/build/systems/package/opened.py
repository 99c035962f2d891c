"""Records which files in some folders any program opens during a build. It needs Linux: see inotify(7)."""

import os
import select
import struct
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sanrig.core.platforms import HOST

_IN_OPEN, _IN_Q_OVERFLOW, _IN_ISDIR = 0x20, 0x4000, 0x40000000
_EVENT = struct.Struct("iIII")


@dataclass
class OpenedFiles:
    paths: set[Path] = field(default_factory=set)
    is_complete: bool = False


@contextmanager
def watch_opens(folders: Iterable[Path]) -> Iterator[OpenedFiles]:
    """Watch the folders while the block runs. The result is filled in as the block ends."""
    opened = OpenedFiles()
    watched: dict[int, list[Path]] = defaultdict(list)
    descriptor = _start(folders, watched)
    if descriptor < 0:
        yield opened
        return
    events: set[tuple[int, int, bytes]] = set()
    stop, ask_to_stop = os.pipe()
    reader = threading.Thread(target=_read_events, args=(descriptor, stop, events), daemon=True)
    reader.start()
    try:
        yield opened
    finally:
        os.write(ask_to_stop, b"x")
        reader.join()
        for each in (descriptor, stop, ask_to_stop):
            os.close(each)
    for watch, mask, name in events:
        if name and not mask & _IN_ISDIR:
            opened.paths.update(folder / os.fsdecode(name) for folder in watched[watch])
    # Every build opens something. If nothing was seen, this file system does not tell.
    opened.is_complete = bool(opened.paths) and not any(mask & _IN_Q_OVERFLOW for _, mask, _ in events)


def _start(folders: Iterable[Path], watched: dict[int, list[Path]]) -> int:
    """Start watching, and return the descriptor: -1 where there is no inotify or the user's limit is reached."""
    if not HOST.has_proc:
        return -1
    import ctypes

    libc = ctypes.CDLL(None)
    descriptor = int(libc.inotify_init1(os.O_CLOEXEC))
    if descriptor < 0:
        return descriptor
    for folder in folders:
        watch = libc.inotify_add_watch(descriptor, os.fsencode(folder), _IN_OPEN)
        if watch < 0:
            os.close(descriptor)
            return -1
        watched[watch].append(folder)
    return descriptor


def _read_events(descriptor: int, stop: int, events: set[tuple[int, int, bytes]]) -> None:
    """Read events until `stop` is readable and none is left.

    The kernel's queue is short, so this runs at the same time as the build.
    """
    while descriptor in select.select([descriptor, stop], [], [])[0]:
        data, offset = os.read(descriptor, 1 << 16), 0
        while offset < len(data):
            watch, mask, _, length = _EVENT.unpack_from(data, offset)
            offset += _EVENT.size + length
            events.add((watch, mask, data[offset - length : offset].rstrip(b"\0")))
