"""Turns a profile and a toolchain into flags. Pure, so any platform's flags can be planned on any other."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from sanrig.core.profile import Profile
from sanrig.toolchain import gnu, msvc, nvcc
from sanrig.toolchain.model import Toolchain
from sanrig.toolchain.table import Flag, FlagSet, Row, Stage, select

TABLES = {"gcc": gnu.GCC, "clang": gnu.CLANG, "msvc": msvc.MSVC, "clang-cl": msvc.CLANG_CL}
_LOADER_FOLDER = re.compile(r"(/usr)?/lib(32|64)?(/\w+-linux-\w+)?")


def select_flags(profile: Profile, toolchain: Toolchain, checker_rows: Sequence[Row]) -> FlagSet:
    """Return a build's flags: the compiler's rows, then the checkers', then the profile's own flags."""
    values = {
        "optimize": profile.optimize,
        "optimize_cl": msvc.OPTIMIZATIONS[profile.optimize],
        "instruments": ",".join(profile.instruments),
        "headers": str(Path(__file__).parents[1] / "inside" / "native" / "include"),
        "cxx_library": str(profile.cxx_library),
        "runtime_folder": _runtime_folder(profile, toolchain),
        **_asan_libraries(profile, toolchain),
    }
    own = (
        Flag(Stage.COMPILE, profile.compile_flags, "the profile's 'compile-flags' setting"),
        Flag(Stage.LINK, profile.link_flags, "the profile's 'link-flags' setting"),
    )
    rows = select((*TABLES[toolchain.family], *nvcc.NVCC, *checker_rows), _traits(profile, toolchain), values)
    if profile.is_plain:
        rows = tuple(flag for flag in rows if flag.stage is Stage.TARGET)
    return FlagSet((*rows, *(flag for flag in own if flag.words)))


def _traits(profile: Profile, toolchain: Toolchain) -> set[str]:
    """Return the conditions that hold for this build, as the words that a table's rows ask for."""
    major = int(toolchain.version.split(".")[0])
    conditions = {
        "sanitized": profile.sanitizers,
        "instrumented": profile.instruments,
        "heap": profile.finds_leaks,
        "harden": profile.harden,
        "coverage": profile.coverage,
        "gnu": not toolchain.is_msvc_like,
        "own-runtime": _runtime_folder(profile, toolchain),
        "asan-libs": _asan_libraries(profile, toolchain),
        "altered": profile.sanitizers or profile.harden,
        "optimized": profile.optimize != "0",
        "m32": toolchain.arch == "x86",
        "gcc10": toolchain.family == "gcc" and major >= 10,
        "zeroes-registers": major >= {"gcc": 11, "clang": 16}.get(toolchain.family, major + 1),
        "clang14": toolchain.family == "clang" and major >= 14,
        "cxx-library": profile.cxx_library,
    }
    platform = (toolchain.family, toolchain.system, toolchain.machine)
    return {*profile.sanitizers, *platform, *(name for name, holds in conditions.items() if holds)}


def _runtime_folder(profile: Profile, toolchain: Toolchain) -> str:
    folders = (os.path.dirname(toolchain.libraries[s]) for s in profile.sanitizers if s in toolchain.libraries)
    return next((folder for folder in folders if not _LOADER_FOLDER.fullmatch(folder)), "")


def _asan_libraries(profile: Profile, toolchain: Toolchain) -> dict[str, str]:
    """Return the libraries beside an ASan DLL that was built for MSVC. Only link.exe finds these by itself."""
    folder, name = os.path.split(toolchain.libraries.get("address", ""))
    if "address" not in profile.sanitizers or not name.startswith("clang_rt."):
        return {}
    library = name.removesuffix(".dll") + ".lib"
    thunk = library.replace("_dynamic", "_dynamic_runtime_thunk")
    return {"asan_import": os.path.join(folder, library), "asan_thunk": os.path.join(folder, thunk)}
