"""Atomic writes, user files, JSON caches, folder locks, and paths without special characters."""

import codecs
import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from sanrig.core.errors import CannotVouch, UsageError
from sanrig.core.platforms import HOST

LOCK = ".sanrig-lock"
USER_FILE_LIMIT = 16 << 20
CACHE_VERSION = 1


def write_text(path: Path, text: str) -> None:
    """Replace a file in one step, so that a reader never sees half of it."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="surrogateescape", newline="\n")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def update_text(path: Path, text: str) -> None:
    """Write a file only if its text changes, because build tools compare modification times."""
    with suppress(OSError):
        if path.read_text(encoding="utf-8", errors="surrogateescape") == text:
            return
    write_text(path, text)


def write_executable(path: Path, text: str) -> None:
    update_text(path, text)
    if not os.access(path, os.X_OK):
        path.chmod(0o755)


def read_user_text(path: Path, limit: int = USER_FILE_LIMIT) -> str:
    """Read a file that a person saved, in UTF-8 or UTF-16, with or without a BOM, and with any line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error
    if len(data) > limit:
        raise UsageError(f"{path} is larger than the limit of {limit >> 20} MiB.", "Check that it is the right file.")
    try:
        return re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8 text.", "Save the file as UTF-8.") from error


def read_toml(path: Path, limit: int = USER_FILE_LIMIT) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(read_user_text(path, limit))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.", "Correct that line.") from error


def encode_like(before: bytes, text: str) -> bytes:
    """Encode the text with the encoding, the byte order mark and the usual line end of a file's earlier content."""
    encoding = json.detect_encoding(before).removesuffix("-sig")
    if encoding == "utf-16":
        encoding = "utf-16-le" if before.startswith(codecs.BOM_UTF16_LE) else "utf-16-be"
    old = before.decode(encoding, "replace")
    if 2 * old.count("\r\n") > old.count("\n"):
        text = text.replace("\n", "\r\n")
    mark = "\ufeff" if old.startswith("\ufeff") else ""
    return (mark + text).encode(encoding, "surrogateescape")


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def real_paths() -> Callable[[str], str]:
    """Return an `os.path.realpath` for many files in few folders, which resolves each folder once."""
    real_folder = cache(os.path.realpath)

    def real(path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.realpath(path) if os.path.islink(path) else os.path.join(real_folder(folder), name)

    return real


def signature(path: str | Path) -> str:
    """Return the modification time and size of a file, as a cache key."""
    try:
        status = os.stat(path)
    except OSError:
        return "absent"
    return f"{status.st_mtime_ns}:{status.st_size}"


def recall(path: Path, key: str) -> Any:
    """Return what `remember` stored under this key, or None. A damaged file is a cache miss."""
    try:
        entry = json.loads(path.read_bytes())
        if (entry["version"], entry["key"]) != (CACHE_VERSION, key):
            return None
        return entry["value"]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def remember(path: Path, key: str, value: Any) -> None:
    write_text(path, json.dumps({"version": CACHE_VERSION, "key": key, "value": value}))


def cached(path: Path, key: str, compute: Callable[[], Any]) -> Any:
    """Return the cached value for this key, or else compute and store it."""
    value = recall(path, key)
    if value is None:
        path.unlink(missing_ok=True)  # an interrupted step must not look done under its old key
        value = compute()
        remember(path, key, value)
    return value


@contextmanager
def locked(folder: Path, on_wait: Callable[[], object]) -> Iterator[None]:
    """Keep other runs out of a folder. The system lifts the lock if this one is killed."""
    with (_lock_folder if HOST.has_unix_permissions else _lock_file)(folder, on_wait):
        yield


@contextmanager
def _lock_file(folder: Path, on_wait: Callable[[], object]) -> Iterator[None]:
    """Lock a file inside the folder, because Windows cannot lock a folder."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _lock_folder(folder: Path, on_wait: Callable[[], object]) -> Iterator[None]:
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def plain_path(folder: Path) -> Path:
    """Return the folder, or a symlink to it, with only characters that LD_PRELOAD, PATH and make all accept."""
    if not HOST.has_symlinks or is_plain(folder):
        return folder
    link = link_folder() / digest(str(folder))
    with suppress(FileExistsError):
        link.symlink_to(folder)
    return link


def is_plain(path: Path) -> bool:
    return re.fullmatch(r"[A-Za-z0-9_./+-]+", str(path)) is not None


def link_folder() -> Path:
    import tempfile

    for parent in (Path(tempfile.gettempdir()), Path("/tmp")):
        folder = parent / f"sanrig-{os.getuid()}"
        with suppress(OSError):
            if is_plain(folder):
                folder.mkdir(mode=0o700, exist_ok=True)
                if folder.lstat().st_uid == os.getuid():
                    return folder
    raise CannotVouch("There is no temporary folder with a plain name.", "Set TMPDIR to one without spaces or colons.")


def tail(path: Path, limit: int) -> bytes:
    """Read at most the last `limit` bytes of a file."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - limit))
        return file.read(limit)
