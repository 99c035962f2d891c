"""Lists the programs and libraries that a build made, with what each says about itself."""

import mmap
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sanrig.checkers.options import weakening_in
from sanrig.core import binary, files
from sanrig.core.binary import Binary, is_cuda_dll
from sanrig.core.frozen import frozen
from sanrig.core.platforms import HOST
from sanrig.frameworks.native import FRAMEWORKS
from sanrig.frameworks.reported import MARKED_FORMATS

if TYPE_CHECKING:
    from sanrig.core.binary.elf_tables import ElfTables

OWN_SUPPRESSIONS = "own suppressions"
DEVICE_CODE = "device code"
RUST = "Rust"
BUILT_IN_OPTION = "option "  # the start of a marker, which goes on with name=value
OWN_MALLOC = "own malloc"
EXPORTED_MALLOC = "exported malloc"
OWN_NEW = "own operator new"  # sanrig's oversized_new.c counts too
OWN_DELETE = "own operator delete"
AVX512 = "AVX-512"
# vmovaps, vmovapd, vmovdqa32 and vmovdqa64 on 512 bits, by their EVEX encoding
_ALIGNED_MOVE = rb"\x62[\x61\x71\xe1\xf1\x41\x51\xc1\xd1][\x7c\x7d\xfd][\x48-\x4f\xc9-\xcf][\x28\x29\x6f\x7f]"
_DEFAULT_OPTIONS = [f"__{letter}san_default_options" for letter in "altm"]
_OPERATOR_DELETE = "_ZdlPv"
OPERATOR_NEW = ("_Znwm", "_Znwj")
_MARKERS = {
    RUST: b"rustc version ",  # among the compilers that the file lists
    **{name: framework.marker for name, framework in FRAMEWORKS.items()},
    **{name: known.marker for name, known in MARKED_FORMATS.items()},
    OWN_SUPPRESSIONS: b"san_default_suppressions",
    DEVICE_CODE: b".nv_fatb",  # the section's name, which PE cuts to eight characters
}
_NOT_OUTPUT = ("CMakeFiles", "meson-private", ".git", "site-packages", "Testing")
_LIBRARY_ENDINGS = (".so", ".dylib", ".dll", ".pyd", ".exe")


@frozen
class Artifact:
    binary: Binary
    markers: tuple[str, ...]  # the test frameworks in it, and the other things that are named above

    @property
    def path(self) -> Path:
        return Path(self.binary.path)

    @property
    def uses_cuda(self) -> bool:
        calls_it = any(name.startswith(("libcuda.", "libcudart.")) or is_cuda_dll(name) for name in self.binary.needed)
        return calls_it or DEVICE_CODE in self.markers


def take_inventory(paths: Iterable[Path], cache: Path) -> tuple[Artifact, ...]:
    """Describe the binaries among these files. Only files that changed since the last time are read."""
    key = files.digest(_MARKERS, _ALIGNED_MOVE, _DEFAULT_OPTIONS)
    before = files.recall(cache, key) or {}
    now: dict[str, list[Any]] = {}
    for path in sorted({os.path.realpath(path) for path in paths}):
        signature = files.signature(path)
        is_unchanged = before.get(path, [None])[0] == signature
        now[path] = before[path] if is_unchanged else [signature, _inspect(Path(path))]
    if now != before:
        files.remember(cache, key, now)
    return tuple(_artifact(facts) for _, facts in now.values() if facts)


def candidates(folder: Path) -> Iterator[Path]:
    """Yield the files under a build folder that may be linked binaries."""
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if _may_hold_outputs(parent, name)]
        yield from (Path(parent, name) for name in names if may_be_linked(os.path.join(parent, name)))


def _may_hold_outputs(parent: str, name: str) -> bool:
    return not (name in _NOT_OUTPUT or name.endswith(".dSYM") or (parent.endswith("_deps") and "-src" in name))


def may_be_linked(path: str) -> bool:
    is_executable = HOST.has_unix_permissions and os.access(path, os.X_OK)
    return (path.endswith(_LIBRARY_ENDINGS) or ".so." in path or is_executable) and os.path.isfile(path)


def _inspect(path: Path) -> dict[str, Any] | None:
    with suppress(binary.DamagedBinary):  # test data may be damaged on purpose
        if facts := binary.read(path):
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                markers = [name for name, marker in _MARKERS.items() if data.find(marker) >= 0]
                if facts.format == "elf":
                    markers += _elf_markers(facts, data)
            if facts.format == "pe" and OWN_SUPPRESSIONS in markers:  # ASan's part of every module has that name
                markers.remove(OWN_SUPPRESSIONS)
            return {"binary": asdict(facts), "markers": markers}
    return None


def _elf_markers(facts: Binary, data: mmap.mmap) -> list[str]:
    from sanrig.core.binary.elf_tables import ElfTables

    tables = ElfTables(data)
    markers = _own_allocators(facts, tables)
    if "STB_GLOBAL" in tables.bindings(*_DEFAULT_OPTIONS):  # a static runtime's own are weak
        markers += [f"{BUILT_IN_OPTION}{option}" for option in weakening_in(data)]
    code = tables.section(".text")
    if code and "address" in facts.instrumented and code.has_match(_ALIGNED_MOVE):
        markers.append(AVX512)
    return markers


def _own_allocators(facts: Binary, tables: "ElfTables") -> list[str]:
    """Return markers for the allocators that a binary defines.

    A library's exported allocator loses to the sanitizer's, which is loaded before it. A hidden one does not.
    """
    if tables.bindings("__interceptor_malloc"):  # a static runtime, whose allocator this is
        return []
    defined = {OWN_MALLOC: tables.bindings("malloc"), OWN_NEW: tables.bindings(*OPERATOR_NEW)}
    names = [name for name, how in defined.items() if "STB_LOCAL" in how or (how and facts.kind == "program")]
    if defined[OWN_MALLOC] and OWN_MALLOC not in names:
        names.append(EXPORTED_MALLOC)
    if facts.kind == "program" and tables.bindings(_OPERATOR_DELETE):
        return [*names, OWN_DELETE]
    return names


def _artifact(facts: dict[str, Any]) -> Artifact:
    fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in facts["binary"].items()}
    return Artifact(Binary(**fields), tuple(facts["markers"]))
