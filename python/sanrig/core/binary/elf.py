"""Facts from an ELF file."""

from collections import defaultdict
from mmap import mmap

from sanrig.core.binary import elf_tables as tags
from sanrig.core.binary import sanitizers
from sanrig.core.binary.elf_tables import ElfTables
from sanrig.core.binary.facts import Binary, Image, Kind, Protection
from sanrig.core.binary.raw import decode

_DF_BIND_NOW, _DF_1_NOW, _DF_1_PIE = 0x8, 0x1, 0x08000000
_PF_X = 0x1
_SMALL_UNIT = 64 * 1024
_LINKED = (2, 3)  # ET_EXEC, ET_DYN
_GPUS = (190, 224)  # EM_CUDA, EM_AMDGPU: kernels, which no host loader runs
_CONSTRUCTORS = {"address": "asan.module_ctor", "thread": "tsan.module_ctor", "memory": "msan.module_ctor"}

_Dynamic = defaultdict[int, list[int]]


def parse(path: str, file: mmap) -> tuple[Image, ...]:
    if not _is_linked_for_a_host(file[:20]):
        return ()
    elf = ElfTables(file)
    if elf.holds_only_debug_info():
        return ()
    elf.check_segments()
    dynamic = elf.dynamic()
    needed = _strings(elf, dynamic, tags.DT_NEEDED)
    folders = _strings(elf, dynamic, tags.DT_RPATH) + _strings(elf, dynamic, tags.DT_RUNPATH)
    static_runtimes = sanitizers.static_runtimes(elf.section(".rodata"))
    has_dwarf = bool(elf.section(".debug_info") or elf.section(".zdebug_info"))
    binary = Binary(
        path=path,
        format="elf",
        kind=_kind(elf, dynamic),
        bits=elf.bits,
        needed=needed,
        # An empty entry means the current folder, but the loader ignores a list that is empty as a whole.
        search_path=tuple(entry for entries in folders if entries for entry in entries.split(":")),
        build_id=elf.build_id(),
        instrumented=sanitizers.in_order(_instrumented(elf, static_runtimes)),
        runtimes=sanitizers.in_order(sanitizers.shared_runtimes(needed) | static_runtimes),
        has_debug_info=has_dwarf and not _describes_only_the_runtime(elf),
    )
    return (Image(binary, _lacks(elf, dynamic), has_dwarf=has_dwarf),)


def _is_linked_for_a_host(head: bytes) -> bool:
    """Tell a program or library for a CPU from its header alone, so that a cut-off core dump or object is skipped."""
    kind, machine = (head[16], head[18]) if head[5] == 1 else (head[17], head[19])
    return kind in _LINKED and machine not in _GPUS


def _strings(elf: ElfTables, dynamic: _Dynamic, tag: int) -> tuple[str, ...]:
    if not dynamic[tag]:
        return ()
    strings = elf.at_address(dynamic[tags.DT_STRTAB][0], dynamic[tags.DT_STRSZ][0], "its library names")
    return tuple(map(strings.string, dynamic[tag]))


def _has_flag(dynamic: _Dynamic, tag: int, flag: int) -> bool:
    return any(flags & flag for flags in dynamic[tag])


def _kind(elf: ElfTables, dynamic: _Dynamic) -> Kind:
    if elf.header.e_type == "ET_EXEC" or _has_flag(dynamic, tags.DT_FLAGS_1, _DF_1_PIE):
        return "program"
    # Older linkers set no PIE flag. A library that can also be run, like libc, has a name of its own.
    return "program" if elf.segment("PT_INTERP") and not dynamic[tags.DT_SONAME] else "library"


def _instrumented(elf: ElfTables, static_runtimes: set[str]) -> set[str]:
    found = sanitizers.called(elf.references(sanitizers.SYMBOL_PREFIXES))
    # A static runtime leaves no references, but each instrumented source has a constructor: clang's, or gcc's.
    for sanitizer, constructor in _CONSTRUCTORS.items():
        if sanitizer in static_runtimes and (elf.has_symbol(constructor) or elf.has_symbol("_sub_I_00099_")):
            found.add(sanitizer)
    # Simple code needs no UBSan check at all, so there the recorded flags count too.
    recorded = elf.section(".GCC.command.line")
    if recorded and any(map(sanitizers.asks_for_ubsan, decode(recorded.read()).split("\0"))):
        found.add("undefined")
    return found


def _describes_only_the_runtime(elf: ElfTables) -> bool:
    """Whether the only debug information is that of the start-up object that gcc links into sanitized programs."""
    units = elf.section(".debug_info")
    if not units or units.size > _SMALL_UNIT or int.from_bytes(units.read()[:4], "little") + 4 != units.size:
        return False
    return any(b"san_preinit.c" in (elf.section(name) or b"") for name in (".debug_str", ".debug_line_str"))


def _lacks(elf: ElfTables, dynamic: _Dynamic) -> frozenset[Protection]:
    stack = elf.segment("PT_GNU_STACK")
    binds_now = (
        dynamic[tags.DT_BIND_NOW]
        or _has_flag(dynamic, tags.DT_FLAGS, _DF_BIND_NOW)
        or _has_flag(dynamic, tags.DT_FLAGS_1, _DF_1_NOW)
    )
    imports_nothing = not dynamic[tags.DT_NEEDED] and not dynamic[tags.DT_JMPREL]
    is_static = _kind(elf, dynamic) == "program" and not elf.segment("PT_INTERP")
    present = {
        Protection.RELRO: elf.segment("PT_GNU_RELRO"),
        Protection.BIND_NOW: binds_now or imports_nothing or is_static,
        Protection.NX_STACK: stack and not stack.p_flags & _PF_X,  # with no such segment, the stack may be executable
        Protection.PIE: elf.header.e_type == "ET_DYN",
    }
    return frozenset(protection for protection, has in present.items() if not has)
