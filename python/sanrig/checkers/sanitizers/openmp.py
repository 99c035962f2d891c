"""Loads Archer, a tool of LLVM's OpenMP runtime, which tells TSan of the barriers that it cannot see.

LLVM's runtime also implements the interface of gcc's, so it can stand in for libgomp. See Archer's README.
"""

import glob
import os
import re
from pathlib import Path

from sanrig.checkers.checker import Built, Needs, Setup
from sanrig.checkers.options import Option
from sanrig.core.errors import CannotVouch

_RUNTIME = re.compile(r"lib(g|i)?omp5?\.so[.\d]*")
_ARCHER = "libarcher.so"
_SYSTEM_FOLDERS = ("/usr/lib/llvm-*/lib", "/usr/lib64", "/usr/lib", "/usr/local/lib")


def needs_for_openmp(setup: Setup, built: Built) -> Needs:
    linked = {name for binary in built.binaries for name in binary.needed if _RUNTIME.fullmatch(name)}
    if not linked:
        return Needs()
    archer, runtime = _find_llvm_openmp(setup)
    folder = built.folder / "openmp"
    for name in linked:
        _link(folder / name, runtime)
    return Needs(
        variables=(
            Option("OMP_TOOL_LIBRARIES", str(archer), "Archer tells TSan of OpenMP's barriers and locks"),
            Option("OMP_TOOL", "enabled", "as above"),
        ),
        options=(Option("ignore_noninstrumented_modules", "1", "the OpenMP runtime's own accesses are not races"),),
        library_folder=Option("openmp", str(folder), "LLVM's OpenMP runtime, which can load Archer"),
        unchecked=("Races inside C library calls such as memcpy: with OpenMP, TSan has to ignore them.",),
    )


def _find_llvm_openmp(setup: Setup) -> tuple[Path, Path]:
    """Find Archer, and the runtime beside it."""
    for folder in _folders(setup):
        runtimes = sorted(folder.glob("libomp.so*"))
        if (folder / _ARCHER).is_file() and runtimes:
            return folder / _ARCHER, runtimes[-1].resolve()
    major = setup.toolchain.version.partition(".")[0]
    version = f"-{major}" if setup.toolchain.family == "clang" else ""
    raise CannotVouch(
        "The project uses OpenMP, and TSan would report false races without LLVM's runtime and libarcher.so.",
        f"Install libomp{version}-dev (Debian's name; Fedora has libomp-devel), "
        f"or name {_ARCHER} in OMP_TOOL_LIBRARIES.",
    )


def _folders(setup: Setup) -> list[Path]:
    """List where Archer may be: the user's choice, or else the compiler's folder and the system's, newest first."""
    named = {**setup.variables, **setup.profile.env}.get("OMP_TOOL_LIBRARIES", "").split(":")
    chosen = [Path(path).parent for path in named if os.path.isabs(path) and Path(path).name == _ARCHER]
    if chosen:
        return chosen
    beside_compiler = Path(setup.toolchain.cc[0]).resolve().parent.parent / "lib"
    installed = (Path(path) for pattern in _SYSTEM_FOLDERS for path in sorted(glob.glob(pattern), reverse=True))
    return [beside_compiler, *installed]


def _link(link: Path, target: Path) -> None:
    if link.resolve() != target:
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target)
