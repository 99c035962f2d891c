"""The tables of an ELF file.

pyelftools decodes the headers. Its section and segment objects are avoided: making them parses whole hash
tables, which takes seconds in a large library.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from mmap import mmap
from typing import Any

from elftools.elf.elffile import ELFFile

from sanrig.core.binary.raw import BadStructure, ByteRange, SymbolTable

DT_NEEDED = 1
DT_STRTAB = 5
DT_STRSZ = 10
DT_SONAME = 14
DT_RPATH = 15
DT_BIND_NOW = 24
DT_RUNPATH = 29
DT_FLAGS = 30
DT_JMPREL, DT_FLAGS_1 = 23, 0x6FFFFFFB
_NT_GNU_BUILD_ID = 3
_SHF_EXECINSTR = 4
_PAGE = 4096


class ElfTables:
    def __init__(self, file: mmap) -> None:
        self._file = file
        stream: Any = file
        self._elf: Any = ELFFile(stream)
        self._order = "<" if self._elf.little_endian else ">"
        self.header: Any = self._elf.header
        self.bits: int = self._elf.elfclass
        self._segments = self._headers(self._elf.structs.Elf_Phdr, "e_ph", self._elf.num_segments(), "its segments")
        self._sections = self._headers(self._elf.structs.Elf_Shdr, "e_sh", self._elf.num_sections(), "its sections")
        self._by_name = {}
        if self._sections:
            names = self._contents(self._sections[self._elf.get_shstrndx()], "its section names")
            self._by_name = {names.string(section.sh_name): section for section in self._sections}

    def segment(self, kind: str) -> Any:
        return next((segment for segment in self._segments if segment.p_type == kind), None)

    def section(self, name: str) -> ByteRange | None:
        header = self._by_name.get(name)
        return self._contents(header, f"its {name} section") if header else None

    def holds_only_debug_info(self) -> bool:
        """Detect the output of `objcopy --only-keep-debug`, which has the sections' headers but not their bytes."""
        return any(self._by_name[name].sh_type == "SHT_NOBITS" for name in self._by_name.keys() & {".text", ".dynamic"})

    def check_segments(self) -> None:
        if not self.segment("PT_LOAD"):
            raise BadStructure("it has nothing to load")
        for segment in self._segments:
            ByteRange(self._file, segment.p_offset, segment.p_filesz, "its segments")
            if segment.p_type == "PT_LOAD" and (segment.p_vaddr - segment.p_offset) % min(segment.p_align or 1, _PAGE):
                raise BadStructure("a segment is misaligned, so no loader will accept it")

    def dynamic(self) -> defaultdict[int, list[int]]:
        """Return the values of each tag in the dynamic table."""
        tags = defaultdict(list)
        if segment := self.segment("PT_DYNAMIC"):
            entries = ByteRange(self._file, segment.p_offset, segment.p_filesz, "its dynamic table").read()
            layout = "QQ" if self.bits == 64 else "II"
            for tag, value in struct.iter_unpack(self._order + layout, entries):
                if tag == 0:
                    break
                tags[tag].append(value)
        return tags

    def at_address(self, address: int, size: int, what: str) -> ByteRange:
        for segment in self._segments:
            if segment.p_type == "PT_LOAD" and 0 <= address - segment.p_vaddr < segment.p_filesz:
                return ByteRange(self._file, segment.p_offset + address - segment.p_vaddr, size, what)
        raise BadStructure(f"no segment holds {what}")

    def build_id(self) -> str:
        for segment in self._segments:
            if segment.p_type == "PT_NOTE":
                notes = ByteRange(self._file, segment.p_offset, segment.p_filesz, "its notes").read()
                if found := self._find_build_id(notes):
                    return found
        section = self.section(".note.gnu.build-id")  # patchelf may move it out of every note segment
        return self._find_build_id(section.read()) if section else ""

    def references(self, prefixes: tuple[str, ...]) -> Iterator[str]:
        """Yield the undefined symbols with these prefixes.

        Weak ones are left out: clang adds them at every ASan link.
        """
        for name, record in self._symbols(".dynsym", prefixes):
            symbol = self._elf.structs.Elf_Sym.parse(record)
            if symbol.st_shndx == "SHN_UNDEF" and symbol.st_info.bind == "STB_GLOBAL":
                yield name

    def has_symbol(self, prefix: str) -> bool:
        return any(self._symbols(".symtab", (prefix,)))

    def bindings(self, *symbols: str) -> set[str]:
        """Return how the file defines any of these symbols, such as STB_LOCAL. Empty if it does not."""
        records = (record for name, record in self._symbols(".symtab", tuple(f"{s}\0" for s in symbols)))
        entries = map(self._elf.structs.Elf_Sym.parse, records)
        return {entry.st_info.bind for entry in entries if entry.st_shndx != "SHN_UNDEF"}

    def has_code(self) -> bool:
        """Whether the file holds machine code, or gcc's input for link-time optimization."""
        has_machine_code = any(section.sh_flags & _SHF_EXECINSTR and section.sh_size for section in self._sections)
        return has_machine_code or any(name.startswith(".gnu.lto_") for name in self._by_name)

    def address_of(self, symbol: str) -> int | None:
        """Return the address of an exported symbol. A static function of the same name does not count."""
        for _, record in self._symbols(".symtab", (f"{symbol}\0", f"{symbol}@")):
            entry = self._elf.structs.Elf_Sym.parse(record)
            if entry.st_shndx != "SHN_UNDEF" and entry.st_info.bind != "STB_LOCAL":
                return int(entry.st_value)
        return None

    def _symbols(self, table: str, prefixes: tuple[str, ...]) -> Iterator[tuple[str, bytes]]:
        if records := self.section(table):
            names = self._contents(self._sections[self._by_name[table].sh_link], "its symbol names")
            size = self._elf.structs.Elf_Sym.sizeof()
            yield from SymbolTable(records, names, size, self._elf.little_endian).starting_with(*prefixes)

    def _find_build_id(self, notes: bytes) -> str:
        start = notes.find(struct.pack(self._order + "I4s", _NT_GNU_BUILD_ID, b"GNU"))
        if start < 8:
            return ""
        (size,) = struct.unpack_from(self._order + "I", notes, start - 4)
        return notes[start + 8 : start + 8 + size].hex()

    def _headers(self, layout: Any, field: str, count: int, what: str) -> list[Any]:
        size = layout.sizeof()
        table = ByteRange(self._file, self.header[field + "off"], count * size, f"the table of {what}").read()
        return [layout.parse(table[start : start + size]) for start in range(0, len(table), size)]

    def _contents(self, section: Any, what: str) -> ByteRange:
        size = 0 if section.sh_type == "SHT_NOBITS" else section.sh_size
        return ByteRange(self._file, section.sh_offset, size, what)
