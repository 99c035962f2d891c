"""What the readers of the three formats return."""

from enum import Enum, auto
from typing import Literal

from sanrig.core.errors import SanrigError
from sanrig.core.frozen import frozen

Kind = Literal["program", "library"]


@frozen
class Binary:
    """A linked program or library. Every field fits in JSON, so that it can be cached."""

    path: str
    format: Literal["elf", "pe", "macho"]
    kind: Kind  # a PIE is a program; a loadable module is a library
    bits: int
    needed: tuple[str, ...]  # DT_NEEDED, DLLs imported at start, dylibs
    search_path: tuple[str, ...]  # RPATH, RUNPATH and LC_RPATH entries, as written
    build_id: str  # GNU build id, PDB GUID and age, or Mach-O UUID, in hexadecimal; "" if none
    instrumented: tuple[str, ...]  # what the code was compiled with: "address", "undefined", "thread"
    runtimes: tuple[str, ...]  # what it was linked with, shared or static: those three and "leak"
    has_debug_info: bool  # holds debug information, or names the PDB or the objects that do


class Protection(Enum):
    """Hardening that the linker records in the file."""

    RELRO = auto()
    BIND_NOW = auto()
    NX_STACK = auto()
    PIE = auto()
    ASLR = auto()
    CFG = auto()


@frozen
class Image:
    """The code for one processor, with what a release needs to know. Only universal Mach-O files hold several."""

    binary: Binary
    lacks: frozenset[Protection]  # only those that make sense for this format and kind
    architecture: str = ""  # named only within a universal file
    delay_loaded: tuple[str, ...] = ()
    pdb: str = ""  # the PDB's path, as the linker wrote it
    base: int = 0  # the address that a PE file asks to be loaded at
    has_dwarf: bool = False  # inside this very file


class DamagedBinary(SanrigError):
    """A file starts like a program or library, but its tables cannot be read."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path} is damaged: {problem}.", "Build or download the file again.")
        self.problem = problem
