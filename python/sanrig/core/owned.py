"""Tracks which files sanrig made. It is the only place that deletes a folder or replaces a file of the user's.

A folder of sanrig's holds a marker. In a folder where a person might leave a file, the marker also records what sanrig
put there, and everything else is kept.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import field, replace
from pathlib import Path

from sanrig.core import files
from sanrig.core.errors import UsageError
from sanrig.core.frozen import frozen
from sanrig.core.platforms import HOST

MARKER = ".made-by-sanrig"
DEFAULT_FOLDER = ".sanrig"
_BOOKKEEPING = (MARKER, ".gitignore", files.LOCK)
_IGNORE_ALL = "*\n"


@frozen
class Record:
    """The content of a marker. Names are relative to its folder."""

    made: list[str] | None = None  # None if the run was killed, or was one of sanrig 0.1: all but `kept` are sanrig's
    kept: list[str] = field(default_factory=list)  # the user's
    is_deep: bool = False  # the names are those of files at any depth, and not of the folder's own entries
    beside: dict[str, str] = field(default_factory=dict)  # digests of the files that sanrig wrote in the parent folder
    seal: str = ""  # see `report.folder.was_made_here`


def is_ours(folder: Path) -> bool:
    return (folder / MARKER).is_file()


def read_record(folder: Path) -> Record:
    with suppress(OSError, ValueError, TypeError):
        return Record(**json.loads((folder / MARKER).read_bytes()))
    return Record()


def write_record(folder: Path, record: Record) -> None:
    files.update_text(folder / MARKER, json.dumps(vars(record)))


def content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def claim(folder: Path) -> Path:
    """Make a folder of sanrig's own, which git ignores. One that holds other files is refused."""
    if is_ours(folder):
        return folder
    try:
        if folder.parent.name == DEFAULT_FOLDER:
            adopt(folder.parent)
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not is_ours(folder):
            raise UsageError(f"{folder} holds files that sanrig did not make.", "Move them, or name another folder.")
        (folder / MARKER).touch()
    except OSError as error:
        hint = "Name a folder that you can write to, with --build-dir and --report-dir."
        raise UsageError(f"Cannot make {folder}: {error.strerror}.", hint) from error
    files.write_text(folder / ".gitignore", _IGNORE_ALL)
    return folder


def adopt(folder: Path) -> Path:
    """Claim a folder unless it holds other files.

    Then it stays the user's, and sanrig only claims folders inside it.
    """
    return folder if folder.is_dir() and any(folder.iterdir()) else claim(folder)


def give_back(folder: Path, own_files: Collection[str] = ()) -> None:
    """Unmark an adopted folder that the user now uses too. Builds and git would overlook their files in it."""
    if not is_ours(folder) or DEFAULT_FOLDER in folder.parts:
        return
    if any(not (path.name.startswith(".") or path.name in own_files or is_ours(path)) for path in folder.iterdir()):
        ignore = folder / ".gitignore"
        if ignore.is_file() and ignore.read_bytes() == _IGNORE_ALL.encode():
            files.write_text(ignore, "".join(f"/{name}\n" for name in (ignore.name, files.LOCK, *own_files)))
        (folder / MARKER).unlink()


def folders_in(folder: Path) -> list[Path]:
    """Return sanrig's folders among the entries of this one. A link to one is not among them."""
    return sorted(path for path in folder.glob("*") if not path.is_symlink() and os.path.isfile(path / MARKER))


def users_files(folder: Path) -> list[str]:
    """Return the names of what sanrig did not put into a folder of its own."""
    record = read_record(folder)
    present = _names(folder, record.is_deep)
    return sorted(present & set(record.kept) if record.made is None else present - set(record.made))


def begin(folder: Path, kept: Iterable[str], is_deep: bool = False) -> None:
    """Record that all in the folder but `kept` is sanrig's, until `finish`."""
    write_record(folder, Record(None, sorted(kept), is_deep))


def finish(folder: Path, later: Iterable[str] = ()) -> None:
    """Record what has been made since `begin`, and the names that sanrig may use `later`."""
    record = read_record(folder)
    if record.made is None:
        made = {*_names(folder, record.is_deep), *later} - set(record.kept)
        write_record(folder, replace(record, made=sorted(made)))


@contextmanager
def filling(folder: Path, later: Iterable[str] = ()) -> Iterator[None]:
    """Record what the block adds to the build trees in `folder`."""
    for each in _trees(folder):
        begin(each, users_files(each))
    try:
        yield
    finally:
        with suppress(OSError):  # on a full disk, the record stays that of a run that was killed
            for each in _trees(folder):
                finish(each, later)


def _trees(folder: Path) -> list[Path]:
    return [path for path in folders_in(folder) if is_build_tree(path)]


def is_build_tree(folder: Path) -> bool:
    return is_ours(folder) and (folder / "state").is_dir()


def remove(folder: Path, kept: Collection[str] | None = None) -> list[Path]:
    """Delete sanrig's files in a claimed folder, and the folder if that empties it. Return the files that stay."""
    if not folder.exists():
        return []
    if not is_ours(folder):
        raise UsageError(f"sanrig did not make {folder}, so it will not delete it.", "Delete it yourself.")
    kept = users_files(folder) if kept is None else kept
    _empty(folder, {folder / name for name in (*kept, *_BOOKKEEPING)})
    if kept or folder.is_symlink():
        write_record(folder, replace(read_record(folder), made=[]))
    else:
        _delete(folder)  # the marker goes last, so that an interrupted removal can be finished
    return [folder / name for name in kept]


def kept_text(path: Path) -> str:
    return f"Kept {path}, which sanrig did not make."


def discard(path: Path) -> None:
    """Delete a file or a folder, if it exists, inside a folder of sanrig's."""
    if not os.path.lexists(path):
        return
    parent = path.parent.resolve()
    if not any(is_ours(folder) for folder in (parent, *parent.parents)):
        raise UsageError(f"sanrig did not make {path}, so it will not delete it.", "Delete it yourself.")
    _delete(path)


def edit(path: Path, text: str) -> None:
    """Replace the text of a file of the user's. It keeps its encoding, line ends, mode and owner, and links to it."""
    path = path.resolve()
    if not path.exists():
        return files.write_text(path, text)
    before, status = path.read_bytes(), path.stat()
    after = files.encode_like(before, text)
    if after == before:
        return None
    with files.replacing(path) as draft:
        draft.touch(mode=0o600)
        draft.write_bytes(after)
        with suppress(AttributeError, PermissionError):  # root in a container must not take the file over
            os.chown(draft, status.st_uid, status.st_gid)
        shutil.copymode(path, draft)
    return None


def _names(folder: Path, is_deep: bool) -> set[str]:
    if not is_deep:
        return set(os.listdir(folder)) - set(_BOOKKEEPING)
    names: set[str] = set()
    for parent, subfolders, entries in os.walk(folder):
        prefix = Path(parent, "_").relative_to(folder).as_posix()[:-1]
        links = (name for name in subfolders if os.path.islink(os.path.join(parent, name)))
        names.update(prefix + name for name in (*entries, *links))
    return names - set(_BOOKKEEPING)


def _empty(folder: Path, kept: set[Path]) -> None:
    holders = {parent for path in kept for parent in path.parents}
    for entry in list(folder.iterdir()):
        if entry in holders:
            _empty(entry, kept)
        elif entry not in kept:
            _delete(entry)


def _delete(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        return path.unlink()
    try:
        return shutil.rmtree(path)
    except PermissionError:  # a test left a read-only folder; or on Windows, git its read-only files
        _make_writable(path)
        return shutil.rmtree(path)


def _make_writable(folder: Path) -> None:
    folder.chmod(0o700)
    for entry in (entry for entry in folder.iterdir() if not entry.is_symlink()):
        if entry.is_dir():
            _make_writable(entry)
        elif not HOST.has_unix_permissions:
            entry.chmod(0o700)
