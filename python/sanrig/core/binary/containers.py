"""Lists and unpacks the files in folders and wheels."""

import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn
from zipfile import BadZipFile, ZipFile, ZipInfo

from sanrig.core.binary.facts import DamagedBinary
from sanrig.core.binary.reader import looks_linked
from sanrig.core.errors import CannotVouch, UsageError

_NOT_SHIPPED = {".git", ".sanrig", "CMakeFiles"}  # CMakeFiles holds CMake's own trial programs
_ZIP_ERRORS = (BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeDecodeError, NotImplementedError, RuntimeError)


def files_in(path: Path) -> list[Path]:
    """List a file itself, or every file below a folder, in a stable order with symbolic links last."""
    if not path.exists():
        raise UsageError(f"{path} does not exist.", "Name a program, a library, a wheel, or a folder of them.")
    if not path.is_dir():
        return [path]
    found: list[Path] = []
    for folder, subfolders, names in os.walk(path, onerror=_refuse_folder):
        subfolders[:] = set(subfolders) - _NOT_SHIPPED
        found += filter(os.path.isfile, (Path(folder, name) for name in names))
    return sorted(found, key=lambda file: (file.is_symlink(), file))


def is_wheel(path: Path) -> bool:
    return path.suffix.lower() == ".whl"


@contextmanager
def open_wheel(path: Path) -> Iterator[ZipFile]:
    """Open a wheel, and turn zip errors into `DamagedBinary`. Any read can fail, so this covers the `with` body too."""
    try:
        wheel = ZipFile(path)
    except OSError as error:
        raise CannotVouch(f"Cannot read {path}: {error.strerror}.", "Check the path and its permissions.") from error
    except _ZIP_ERRORS as error:
        raise DamagedBinary(str(path), "it is cut short, or is not a zip archive") from error
    with wheel:
        if any(member.header_offset < 0 for member in wheel.infolist()):
            raise DamagedBinary(str(path), "its list of contents points outside the file")
        try:
            yield wheel
        except _ZIP_ERRORS as error:
            raise DamagedBinary(str(path), f"its contents cannot be unpacked ({error})") from error


def may_be_linked(wheel: ZipFile, member: ZipInfo) -> bool:
    try:
        with wheel.open(member) as stream:
            return looks_linked(stream.read(8))
    except (OSError, ValueError) as error:  # bzip2 reports bad data this way, and so does a seek to nowhere
        raise BadZipFile(f"{member.filename}: {error}") from error


def unpack(wheel: ZipFile, member: ZipInfo, folder: Path) -> Path:
    """Write one member below a folder, even if its name has `..` or a drive."""
    try:
        return Path(wheel.extract(member, folder))
    except OSError as error:
        raise CannotVouch(
            f"Cannot unpack {member.filename} from {wheel.filename}: {error.strerror}.",
            f"Check that there is room in {folder.parent}, or set TMPDIR to a larger disk.",
        ) from error


def _refuse_folder(error: OSError) -> NoReturn:
    raise CannotVouch(f"Cannot list {error.filename}: {error.strerror}.", "Check the folder's permissions.")
