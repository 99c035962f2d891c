"""Compiles sanrig's own C code into a build tree, without instrumentation, and keeps it for the next tree."""

import os
import shutil
import zlib
from functools import cache
from pathlib import Path

from sanrig.build.shared_cache import shared_folder_of
from sanrig.build.tree import Tree
from sanrig.core import files
from sanrig.core.errors import CannotVouch
from sanrig.core.frozen import frozen
from sanrig.inside.compiler import run_compiler
from sanrig.toolchain import Toolchain

INSIDE = Path(__file__).parents[1] / "inside"
LIBRARY = ("-shared", "-fPIC")


@frozen
class OwnCode:
    """A library or an object file."""

    name: str  # of the output. Reports leave out the frames of a module whose name starts with `_sanrig_`.
    sources: tuple[str, ...]  # glob patterns under `inside/`
    flags: tuple[str, ...]
    includes: tuple[str, ...] = ()  # folders, which may be elsewhere on the machine that unpacks an archive
    fallback: "OwnCode | None" = None  # tried if this does not compile


class DoesNotCompile(CannotVouch):
    def __init__(self, compiler: str, name: str, errors: str) -> None:
        self.errors = errors
        hint = "Check that the C library's and Linux's headers are installed, and that the disk has room."
        super().__init__(f"{compiler} cannot compile sanrig's {name}:\n{errors}", hint)


def compile_own(tree: Tree, toolchain: Toolchain, code: OwnCode) -> Path:
    """Return the compiled file in the tree, making it if need be. Raises `DoesNotCompile`."""
    output = tree.inside / code.name
    state, key = tree.state(output.stem), files.digest(code.flags, sources_key())
    if output.exists() and files.recall(state, key):
        return output
    headers = [files.signature(Path(folder)) for folder in code.includes]
    identity = files.digest(toolchain.identity, toolchain.c_command, code, headers, key)
    kept = shared_folder_of(tree) / "helpers" / f"{identity}-{code.name}"
    if kept.is_file():
        copy_atomically(kept, output)
    else:
        output.parent.mkdir(parents=True, exist_ok=True)
        attempts = [_arguments(each, output) for each in (code, code.fallback) if each]
        if errors := run_compiler(toolchain.c_command, attempts, str(output)):
            raise DoesNotCompile(toolchain.cc[0], code.name, errors)
        copy_atomically(output, kept)
    files.remember(state, key, True)
    return output


@cache
def sources_key() -> str:
    """Digest all of sanrig's C code by content, so that an archive's helpers are current under another install."""
    return files.digest([zlib.crc32(path.read_bytes()) for path in inside_files(".c", ".cc", ".h")])


def inside_files(*suffixes: str) -> list[Path]:
    found = []
    for folder, subfolders, names in os.walk(INSIDE):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        found += [os.path.join(folder, name) for name in names if name.endswith(suffixes)]
    return [Path(path) for path in sorted(found)]


def _arguments(code: OwnCode, output: Path) -> list[str]:
    sources = [path for pattern in code.sources for path in sorted(INSIDE.glob(pattern))]
    includes = list(code.includes)
    if output.suffix == ".o":
        # A symbol table names the main source file. By that name, native/state.c knows sanrig's own variables.
        files.write_text(output.with_suffix(".c"), f"#include <{sources[0].name}>\n")
        includes.append(str(sources[0].parent))
        sources = [output.with_suffix(".c")]
    return [*map(str, sources), *(f"-I{folder}" for folder in includes), *code.flags]


def copy_atomically(source: Path, target: Path) -> None:
    """Copy it in one step, since another run may be reading the target."""
    with files.replacing(target) as draft:
        shutil.copy(source, draft)
