"""Collects the logs of processes that have lost their environment. `accounting.c` files them by session id."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sanrig.core.platforms import HOST
from sanrig.execute.context import RunContext

UNCLAIMED = "unclaimed"


@contextmanager
def collecting(context: RunContext) -> Iterator[None]:
    """Link the build tree to the folder for such logs. The link goes through /proc, so it dies with sanrig."""
    if not HOST.has_proc:
        yield
        return
    folder, link = context.logs / UNCLAIMED, context.build.tree.inside / UNCLAIMED
    folder.mkdir(exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    own = f"/proc/{os.getpid()}/fd/{descriptor}"
    earlier = _target(link) if link.exists() else None  # several `sanrig exec` may run at once
    try:
        _point(link, own)
        yield
    finally:
        if _target(link) == own:
            _point(link, earlier)
        os.close(descriptor)


def _target(link: Path) -> str | None:
    with suppress(OSError):
        return os.readlink(link)
    return None


def _point(link: Path, target: str | None) -> None:
    link.unlink(missing_ok=True)
    if target:
        link.parent.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(target)


def own_session() -> int:
    return os.getsid(0) if HOST.has_sessions else 0


def sessions(logs: Path) -> list[str]:
    with suppress(FileNotFoundError):
        return os.listdir(logs / UNCLAIMED)
    return []


def claim(logs: Path, session: int | str, folder: Path) -> None:
    """Move a session's logs among those of its test. Each test process leads a session of its own."""
    source = logs / UNCLAIMED / str(session)
    with suppress(FileNotFoundError):
        for name in os.listdir(source):
            stem, dot, pid = name.partition(".")
            number = len(os.listdir(folder))  # a name may come twice
            (source / name).rename(folder / f"{stem}-unclaimed{number}{dot}{pid}")
