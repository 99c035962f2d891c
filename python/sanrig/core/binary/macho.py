"""Facts from a Mach-O file, thin or universal."""

from collections.abc import Iterator
from mmap import mmap
from pathlib import Path
from typing import Any

from macholib import mach_o
from macholib.MachO import MachO, lc_str_value

from sanrig.core.binary import sanitizers
from sanrig.core.binary.facts import Binary, DamagedBinary, Image, Kind, Protection
from sanrig.core.binary.raw import ByteRange, SymbolTable, decode

_KINDS: dict[int, Kind] = {mach_o.MH_EXECUTE: "program", mach_o.MH_DYLIB: "library", mach_o.MH_BUNDLE: "library"}
_LOADS = (mach_o.LC_LOAD_DYLIB, mach_o.LC_LOAD_WEAK_DYLIB, mach_o.LC_REEXPORT_DYLIB, mach_o.LC_LOAD_UPWARD_DYLIB)
_SEGMENTS = (mach_o.LC_SEGMENT, mach_o.LC_SEGMENT_64)
_VARIANTS = {("arm64", 2): "arm64e", ("x86_64", 8): "x86_64h"}
_N_OSO = 0x66  # a symbol that names the object file which holds the debug information
_UNDEFINED_EXTERNAL, _N_WEAK_REF = 0x01, 0x40


def parse(path: str, file: mmap) -> tuple[Image, ...]:
    if _is_universal_archive(file):
        return ()
    headers = [h for h in MachO(path, allow_unknown_load_commands=True).headers if h.header.filetype in _KINDS]
    return tuple(_image(path, file, header, is_universal=len(headers) > 1) for header in headers)


def thin(path: Path, architecture: str) -> bytes:
    """Extract one processor's part of a universal file, which is a whole Mach-O file in itself."""
    try:
        headers = MachO(str(path), allow_unknown_load_commands=True).headers
        header = next(header for header in headers if _architecture(header) == architecture)
        with open(path, "rb") as file:
            file.seek(header.offset)
            return file.read(header.size)
    except Exception as error:
        raise DamagedBinary(str(path), f"its part for {architecture} cannot be read") from error


def _is_universal_archive(file: mmap) -> bool:
    if file[:3] != b"\xca\xfe\xba":
        return False
    first = int.from_bytes(file[16:24] if file[3] == 0xBF else file[16:20])
    return file[first : first + 7] == b"!<arch>"


def _image(path: str, file: mmap, header: Any, is_universal: bool) -> Image:
    for _, segment, _ in _commands(header, *_SEGMENTS):
        ByteRange(file, header.offset + segment.fileoff, segment.filesize, "its segments")
    bits = 64 if header.mach_header is mach_o.mach_header_64 else 32
    tables = [_symbols(file, header, command, bits) for _, command, _ in _commands(header, mach_o.LC_SYMTAB)]
    needed = tuple(_string(command[1].name, command) for command in _commands(header, *_LOADS))
    own_names = [_string(command[1].name, command) for command in _commands(header, mach_o.LC_ID_DYLIB)]
    binary = Binary(
        path=path,
        format="macho",
        kind=_KINDS[header.header.filetype],
        bits=bits,
        needed=needed,
        search_path=tuple(_string(command[1].path, command) for command in _commands(header, mach_o.LC_RPATH)),
        build_id=next((bytes(command.uuid).hex().upper() for _, command, _ in _commands(header, mach_o.LC_UUID)), ""),
        instrumented=sanitizers.in_order(sanitizers.called(name for table in tables for name in _references(table))),
        runtimes=sanitizers.in_order(sanitizers.shared_runtimes([*needed, *own_names])),
        has_debug_info=any(_N_OSO in table.records.read()[4 :: table.record_size] for table in tables),
    )
    architecture = _architecture(header) if is_universal else ""
    return Image(binary, _lacks(binary.kind, header.header.flags), architecture)


def _architecture(header: Any) -> str:
    name: str = mach_o.CPU_TYPE_NAMES.get(header.header.cputype, str(header.header.cputype)).lower()
    return _VARIANTS.get((name, header.header.cpusubtype & 0xFF), name)


def _commands(header: Any, *kinds: int) -> list[Any]:
    return [command for command in header.commands if command[0].cmd in kinds]


def _string(offset: int, command: Any) -> str:
    return decode(lc_str_value(offset, command).partition(b"\0")[0])


def _symbols(file: mmap, header: Any, command: Any, bits: int) -> SymbolTable:
    size = 16 if bits == 64 else 12
    records = ByteRange(file, header.offset + command.symoff, command.nsyms * size, "its symbols")
    names = ByteRange(file, header.offset + command.stroff, command.strsize, "its symbol names")
    return SymbolTable(records, names, size, little_endian=header.endian == "<")


def _references(table: SymbolTable) -> Iterator[str]:
    """Yield the sanitizers' undefined symbols, without the underscore that Mach-O puts before every C name."""
    for name, record in table.starting_with(*(f"_{prefix}" for prefix in sanitizers.SYMBOL_PREFIXES)):
        description = int.from_bytes(record[6:8], "little" if table.little_endian else "big")
        if record[4] == _UNDEFINED_EXTERNAL and not description & _N_WEAK_REF:
            yield name[1:]


def _lacks(kind: Kind, flags: int) -> frozenset[Protection]:
    present = {
        Protection.PIE: kind == "library" or flags & mach_o.MH_PIE,
        Protection.NX_STACK: not flags & mach_o.MH_ALLOW_STACK_EXECUTION,
    }
    return frozenset(protection for protection, has in present.items() if not has)
