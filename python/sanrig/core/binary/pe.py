"""Facts from a PE file, after Microsoft's "PE Format" page."""

import struct
from collections.abc import Iterator
from itertools import count
from mmap import mmap
from typing import Any

import pefile

from sanrig.core.binary import sanitizers
from sanrig.core.binary.facts import Binary, Image, Protection
from sanrig.core.binary.raw import BadStructure, ByteRange, decode

_IMPORTS, _DEBUG, _LOAD_CONFIG, _DELAY_IMPORTS, _CLR = 1, 6, 10, 13, 14  # indexes of data directories
_GUARD_CF_INSTRUMENTED = 0x100
_CLR_IL_ONLY = 0x1
_COFF_SYMBOL_SIZE = 18


def parse(path: str, file: mmap) -> tuple[Image, ...]:
    signature = int.from_bytes(file[0x3C:0x40], "little")
    if file[signature : signature + 4] != b"PE\0\0":
        if path.lower().endswith((".dll", ".exe", ".pyd")):
            raise BadStructure("it has no PE header")
        return ()  # two letters are a weak magic number: this may be any text
    pe = pefile.PE(data=file, fast_load=True)
    sections = _sections(pe, file)
    if ".text" in sections and not sections[".text"].size and ".debug_info" in sections:
        return ()  # made by `objcopy --only-keep-debug`
    pe.parse_data_directories(directories=[_DEBUG, _LOAD_CONFIG])
    imports = {_string(pe, row[3]): row[0] or row[4] for row in _rows(pe, _IMPORTS, "<5I")}
    delay_loaded = tuple(_delay_loaded(pe))
    build_id, pdb = _pdb(pe)
    runtimes = sanitizers.shared_runtimes([*imports, *delay_loaded])
    binary = Binary(
        path=path,
        format="pe",
        kind="library" if pe.FILE_HEADER.IMAGE_FILE_DLL else "program",
        bits=_bits(pe),
        needed=tuple(imports),
        search_path=(),
        build_id=build_id,
        instrumented=sanitizers.in_order(sanitizers.called(_runtime_functions(pe, imports))),
        runtimes=sanitizers.in_order(runtimes | sanitizers.static_runtimes(sections.get(".rdata"))),
        has_debug_info=bool(pdb) or ".debug_info" in sections,
    )
    base, has_dwarf = pe.OPTIONAL_HEADER.ImageBase, ".debug_info" in sections
    return (Image(binary, _lacks(pe), delay_loaded=delay_loaded, pdb=pdb, base=base, has_dwarf=has_dwarf),)


def _bits(pe: Any) -> int:
    return 64 if pe.PE_TYPE == pefile.OPTIONAL_HEADER_MAGIC_PE_PLUS else 32


def _sections(pe: Any, file: mmap) -> dict[str, ByteRange]:
    if len(pe.sections) != pe.FILE_HEADER.NumberOfSections:  # pefile stops at a bad one, without an error
        raise BadStructure("its sections are cut short or make no sense")
    long_names = pe.FILE_HEADER.PointerToSymbolTable + pe.FILE_HEADER.NumberOfSymbols * _COFF_SYMBOL_SIZE
    sections = {}
    for section in pe.sections:
        name = decode(section.Name.rstrip(b"\0"))
        if name.startswith("/") and name[1:].isdigit() and pe.FILE_HEADER.PointerToSymbolTable:
            name = ByteRange(file, 0, len(file), "the file").string(long_names + int(name[1:]))
        sections[name] = ByteRange(file, section.PointerToRawData, section.SizeOfRawData, "its sections")
    return sections


def _directory(pe: Any, index: int) -> int:
    directories = pe.OPTIONAL_HEADER.DATA_DIRECTORY
    return int(directories[index].VirtualAddress) if index < len(directories) else 0


def _rows(pe: Any, directory: int, layout: str) -> Iterator[tuple[int, ...]]:
    """Yield the rows of an import table. pefile's own parser silently drops every DLL after 8,192 functions."""
    address = _directory(pe, directory)
    return _until_zero(pe, address, layout) if address else iter(())


def _until_zero(pe: Any, address: int, layout: str) -> Iterator[tuple[int, ...]]:
    size = struct.calcsize(layout)
    for start in count(address, size):
        row = struct.unpack(layout, pe.get_data(start, size))
        if not any(row):
            return
        yield row


def _string(pe: Any, address: int) -> str:
    name = pe.get_data(address, 512).partition(b"\0")[0]
    if not name:
        raise BadStructure("an import has no name")
    return decode(name)


def _delay_loaded(pe: Any) -> Iterator[str]:
    base = pe.OPTIONAL_HEADER.ImageBase
    for is_relative, name, *_ in _rows(pe, _DELAY_IMPORTS, "<8I"):
        yield _string(pe, name if is_relative or name < base else name - base)  # old linkers wrote whole addresses


def _runtime_functions(pe: Any, imports: dict[str, int]) -> Iterator[str]:
    for dll, table in imports.items():
        if sanitizers.shared_runtimes([dll]):
            for (entry,) in _until_zero(pe, table, "<Q" if _bits(pe) == 64 else "<I"):
                if not entry >> (_bits(pe) - 1):  # the top bit marks an import by number
                    yield _string(pe, entry + 2)


def _pdb(pe: Any) -> tuple[str, str]:
    """Return the symbol server's key, and the PDB's path."""
    for debug in getattr(pe, "DIRECTORY_ENTRY_DEBUG", ()):
        if key := getattr(debug.entry, "Signature_String", ""):
            return key, decode(getattr(debug.entry, "PdbFileName", b"").partition(b"\0")[0])
    return "", ""


def _lacks(pe: Any) -> frozenset[Protection]:
    if not _has_machine_code(pe):
        return frozenset()
    header = pe.OPTIONAL_HEADER
    present = {
        Protection.ASLR: header.IMAGE_DLLCHARACTERISTICS_DYNAMIC_BASE and not pe.FILE_HEADER.IMAGE_FILE_RELOCS_STRIPPED,
        Protection.NX_STACK: header.IMAGE_DLLCHARACTERISTICS_NX_COMPAT or _bits(pe) == 64,  # 64-bit code always has it
        Protection.CFG: header.IMAGE_DLLCHARACTERISTICS_GUARD_CF and _has_guard_tables(pe),
    }
    return frozenset(protection for protection, has in present.items() if not has)


def _has_machine_code(pe: Any) -> bool:
    """Whether any section is native code. A DLL of resources, forwarders or .NET bytecode has nothing to harden."""
    clr = _directory(pe, _CLR)
    if clr and pe.get_dword_at_rva(clr + 16) & _CLR_IL_ONLY:
        return False
    return any(section.IMAGE_SCN_MEM_EXECUTE for section in pe.sections)


def _has_guard_tables(pe: Any) -> bool:
    """Whether the load configuration has CFG tables. lld sets the header's CFG bit even when there are none."""
    config = getattr(pe, "DIRECTORY_ENTRY_LOAD_CONFIG", None)
    return bool(config and getattr(config.struct, "GuardFlags", 0) & _GUARD_CF_INSTRUMENTED)
