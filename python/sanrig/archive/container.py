"""Writes and reads the archive file: a zip of plain files, with the manifest. Reading trusts nothing in it."""

import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from sanrig.archive.manifest import Manifest, parse_manifest
from sanrig.core import files
from sanrig.core.errors import CannotVouch, UsageError
from sanrig.core.platforms import HOST
from sanrig.core.validation import Malformed

MANIFEST = "sanrig-archive.json"
SIZE_LIMIT = 32 << 30  # unpacked
MOST_FILES = 1_000_000
MANIFEST_LIMIT = 64 << 20
_CHUNK = 1 << 20
_DAMAGE = (Malformed, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)


def write(path: Path, manifest: Manifest, members: Mapping[str, Path]) -> None:
    """Write an archive. `members` are files and folders, by their names in it."""
    if path.exists() and not _is_archive(path):
        raise UsageError(f"{path} exists, and is not an archive that sanrig wrote.", "Name another --archive.")
    _check_limits(path, [source.stat().st_size for source in members.values()])
    with (
        files.replacing(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive,
    ):
        archive.writestr(MANIFEST, manifest.render())
        for name, source in members.items():
            try:
                archive.write(source, name)
            except UnicodeEncodeError as error:
                raise CannotVouch(f"{source} cannot be archived: its name is not UTF-8.", "Rename it.") from error
            # Zip's own times are local and coarse, and both CMake and Python's bytecode compare them.
            archive.filelist[-1].comment = b"%d" % max(0, source.stat().st_mtime_ns)


def read_manifest(path: Path) -> Manifest:
    with _opened(path) as archive:
        if MANIFEST not in archive.NameToInfo:
            raise Malformed(f"it has no {MANIFEST}")
        if archive.getinfo(MANIFEST).file_size > MANIFEST_LIMIT:
            raise Malformed(f"its manifest is larger than {MANIFEST_LIMIT >> 20} MiB")
        with archive.open(MANIFEST) as member:
            manifest = parse_manifest(member.read(MANIFEST_LIMIT))
        named = (*manifest.links, *manifest.left_out, *manifest.strays.values(), *manifest.runtimes.values())
        for name in (*archive.namelist(), *named):
            _check_name(name)
        # sanrig writes in the other folders, and must not be led out of them.
        if stray := next((name for name in manifest.links if not re.match("native/.", name)), None):
            raise Malformed(f"{stray!r:.80} cannot be a link")
        return manifest


def extract(path: Path, folder: Path) -> list[Path]:
    """Extract into a folder that holds no links, and return the files. Only new, plain files are made."""
    with _opened(path) as archive:
        members = [member for member in archive.infolist() if member.filename != MANIFEST]
        size = sum(member.file_size for member in members)
        if size > shutil.disk_usage(folder).free:
            raise CannotVouch(
                f"{path} needs {size >> 20:,} MiB in {folder}.", "Free some space, or name another --build-dir."
            )
        return list(filter(None, (_extract(archive, member, folder) for member in members)))


def make_links(links: Mapping[str, str], folder: Path) -> None:
    """Make the symlinks. They come last, and never one inside another, so that nothing is written through a link."""
    for name, target in links.items():
        link = folder / name
        if (
            os.path.lexists(link)
            or link.parent.resolve() != (folder.resolve() / name).parent
            or not link.parent.is_dir()
        ):
            raise CannotVouch(
                f"The archive's link {name} would replace a file, or is not in a real folder.",
                "Make the archive again.",
            )
        link.symlink_to(target)


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, folder: Path) -> Path | None:
    target = folder / _check_name(member.filename)
    try:
        (target if member.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
        if member.is_dir():
            return None
        with archive.open(member) as source, target.open("xb") as file:  # zipfile stops at the size that was stated
            shutil.copyfileobj(source, file, _CHUNK)
    except (FileExistsError, NotADirectoryError) as error:
        raise Malformed(f"it holds {member.filename!r:.80} twice") from error
    if member.external_attr >> 16 & 0o100:
        target.chmod(0o755)
    if re.fullmatch(rb"\d{1,19}", member.comment):
        os.utime(target, ns=(int(member.comment),) * 2)
    return target


def _check_name(name: str) -> str:
    parts = name.removesuffix("/").split("/")
    is_odd_on_windows = HOST.uses_backslashes and any(re.search(r"[\\:]|[. ]$", part) for part in parts)
    if not {"", ".", ".."}.isdisjoint(parts) or is_odd_on_windows:
        raise Malformed(f"{name!r:.80} would lie outside its folder")
    return name


def _check_limits(path: Path, sizes: list[int]) -> None:
    if sum(sizes) > SIZE_LIMIT or len(sizes) > MOST_FILES:
        message = f"{path} is beyond an archive's limits of {SIZE_LIMIT >> 30} GiB unpacked and {MOST_FILES:,} files."
        raise CannotVouch(message, "Build fewer targets, or let each test job build for itself.")


def _is_archive(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with _opened(path) as archive:
        return MANIFEST in archive.NameToInfo


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open an archive, and check its limits from the table of contents before anything is unpacked."""
    if not path.is_file():
        raise UsageError(f"The archive {path} does not exist.", "Make it with 'sanrig build --archive'.")
    _check_limits(path, [path.stat().st_size])
    try:
        with zipfile.ZipFile(path) as archive:
            _check_limits(path, [member.file_size for member in archive.infolist()])
            if any(
                m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or m.header_offset < 0
                for m in archive.infolist()
            ):
                raise Malformed("its table of contents is damaged")
            yield archive
    except _DAMAGE as error:
        hint = "Fetch it again, or make it again with 'sanrig build --archive'."
        raise CannotVouch(f"{path} is not an archive that this sanrig can read: {error}.", hint) from error
