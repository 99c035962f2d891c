"""Lets a Windows build's programs and Python modules find their DLLs without an RPATH, and names a missing one."""

import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from sanrig.build.inventory import Artifact
from sanrig.build.result import Build
from sanrig.core import binary, files
from sanrig.core.errors import CannotVouch
from sanrig.environment.windows_python import load_runtime_first
from sanrig.findings.symbols.windows import host_path
from sanrig.toolchain import Toolchain
from sanrig.toolchain.runtimes import NATIVE_C_LIBRARY


def dll_folders(build: Build, program: Artifact | None, is_python: bool = False) -> tuple[str, ...]:
    """List the DLL folders: those of the program's own DLLs first, then the build's others, then the compiler's."""
    everything = build.products if is_python else build.artifacts
    libraries = [*(build.libraries_of(program) if program else ()), *everything]
    own = (str(artifact.path.parent) for artifact in libraries if artifact.path.suffix.lower() == ".dll")
    return tuple(dict.fromkeys([*own, *build.toolchain.dll_folders]))


def stage_runtime(build: Build) -> None:
    """Copy the runtime's DLLs to where they are found: in sanrig's tree and the installed package, never the wheel."""
    runtime = build.toolchain.runtime(build.profile.sanitizers)
    if not runtime:
        return
    tree = build.tree.path.resolve()
    modules = build.packaged
    programs = [a for a in build.artifacts if a.binary.kind == "program" and a.path.is_relative_to(tree)]
    # Python 3.8 and later look beside an extension module, and not on PATH.
    for folder in {artifact.path.parent for artifact in modules}:
        _copy(Path(runtime), folder)
    if build.installed:
        load_runtime_first(build, build.installed.python, runtime)
    for folder in {artifact.path.parent for artifact in programs}:
        stage_c_library(build.toolchain, folder)


def stage_c_library(toolchain: Toolchain, folder: Path) -> None:
    """Copy Microsoft's C library beside a program. ASan cannot patch Wine's own, and Wine looks nowhere else."""
    if not toolchain.uses_wine:
        return
    sources = [*toolchain.dll_folders, *os.environ.get("WINEPATH", "").split(";")]
    for name in NATIVE_C_LIBRARY:
        path = _find(name, sources)
        if not path:
            hint = "Put a folder that has it on WINEPATH. conda-forge's Python for win-64 is one."
            raise CannotVouch(f"ASan under Wine needs Microsoft's {name}, which was not found.", hint)
        _copy(path, folder)


def _copy(source: Path, folder: Path) -> None:
    if files.signature(folder / source.name) != files.signature(source):
        with files.replacing(folder / source.name) as draft:
            shutil.copy2(source, draft)


def search_path(program: Path, cwd: Path, env: Mapping[str, str], toolchain: Toolchain) -> list[str]:
    """List the folders of "Dynamic-link library search order" in Microsoft's documentation."""
    if toolchain.uses_wine:
        windows = Path(env["WINEPREFIX"], "drive_c", "windows")
        path = env.get("WINEPATH", "")
    else:
        windows, path = Path(env.get("SYSTEMROOT", "C:/Windows")), env.get("PATH", "")
    system = (windows / name for name in ("system32", "syswow64", ""))
    return [*map(str, (program.parent, *system, cwd)), *path.split(";")]


def missing_dlls(program: Path, folders: list[str]) -> list[tuple[str, str]]:
    """Return each DLL that none of the folders has, with the file that imports it."""
    missing, seen, queue = [], set(), [program]
    for current in queue:
        for name in _imports(current):
            # An API set is only a name, which the loader maps to a part of Windows.
            if name.lower() in seen or name.lower().startswith(("api-ms-", "ext-ms-")):
                continue
            seen.add(name.lower())
            path = _find(name, folders)
            if not path:
                missing.append((name, current.name))
            elif path.parent.name.lower() not in ("system32", "syswow64"):
                queue.append(path)
    return missing


def _imports(path: Path) -> tuple[str, ...]:
    with suppress(binary.DamagedBinary, CannotVouch):
        if facts := binary.read(path):
            return facts.needed
        return ()
    return ()


def _find(name: str, folders: Iterable[str]) -> Path | None:
    """Find a file without regard to case, on any host."""
    for folder in map(host_path, filter(None, folders)):
        with suppress(OSError, StopIteration):
            return Path(folder, next(entry for entry in os.listdir(folder) if entry.lower() == name.lower()))
    return None
