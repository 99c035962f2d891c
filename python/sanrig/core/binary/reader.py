"""Recognizes a file by its first bytes, and hands it to the reader of its format."""

import os
from collections.abc import Callable
from mmap import ACCESS_READ, mmap
from pathlib import Path

from sanrig.core.binary.facts import Binary, DamagedBinary, Image
from sanrig.core.binary.raw import BadStructure
from sanrig.core.errors import CannotVouch

_MACHO = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xfe\xed\xfa\xcf", b"\xfe\xed\xfa\xce")
_UNIVERSAL = (b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
_OLDEST_JAVA = 45  # class files share the universal magic, and have their version where it has a count


def read(path: Path) -> Binary | None:
    """Read the facts about a linked program or library; None for any other file. See `read_images` for errors.

    A universal Mach-O file is described by its first architecture.
    """
    images = read_images(path)
    return images[0].binary if images else None


def read_images(path: Path) -> tuple[Image, ...]:
    """Read one image for each architecture in a linked file, and none for any other file.

    Raises DamagedBinary for a damaged file, and CannotVouch for one that cannot be opened.
    """
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # opening a named pipe would block
            return ()
        with open(path, "rb") as stream:
            name = _format_of(stream.read(8))
            if not name:
                return ()
            with mmap(stream.fileno(), 0, access=ACCESS_READ) as file:
                return _parse(name, str(path), file)
    except OSError as error:
        raise CannotVouch(f"Cannot read {path}: {error.strerror}.", "Check the path and its permissions.") from error


def symbol_address(path: Path, symbol: str) -> int | None:
    """Return the address of an exported symbol in an ELF file or its separate debug file; None if it has none."""
    from sanrig.core.binary.elf_tables import ElfTables

    try:
        with open(path, "rb") as stream, mmap(stream.fileno(), 0, access=ACCESS_READ) as file:
            return ElfTables(file).address_of(symbol) if _format_of(file[:8]) == "ELF" else None
    except Exception as error:
        raise DamagedBinary(str(path), "its symbols cannot be read") from error


def looks_linked(head: bytes) -> bool:
    """Whether a file that starts with these 8 bytes is worth reading."""
    return bool(_format_of(head))


def _format_of(head: bytes) -> str:
    if head.startswith(b"\x7fELF"):
        return "ELF"
    if head.startswith(b"MZ"):
        return "PE"
    if head.startswith(_MACHO) or (head.startswith(_UNIVERSAL) and int.from_bytes(head[4:8]) < _OLDEST_JAVA):
        return "Mach-O"
    return ""


def _parse(format_name: str, path: str, file: mmap) -> tuple[Image, ...]:
    parse = _parser(format_name)
    try:
        return parse(path, file)
    except BadStructure as error:
        raise DamagedBinary(path, str(error)) from error
    except Exception as error:  # on bad input, the three libraries raise errors of every kind
        raise DamagedBinary(path, f"its {format_name} headers are cut short or make no sense") from error


def _parser(format_name: str) -> Callable[[str, mmap], tuple[Image, ...]]:
    """Import the parser of one format only, since each library takes tens of milliseconds to import."""
    if format_name == "ELF":
        from sanrig.core.binary.elf import parse
    elif format_name == "PE":
        from sanrig.core.binary.pe import parse
    else:
        from sanrig.core.binary.macho import parse
    return parse
