"""Finds the shared libraries that a toolchain's programs need: the sanitizers' runtimes, and the C++ library."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from sanrig.core.process import Command, capture
from sanrig.toolchain.model import Toolchain

NATIVE_C_LIBRARY = ("ucrtbase.dll", "vcruntime140.dll")  # Microsoft's, of which Wine has its own versions
_ELF_STEMS = {
    "gcc": {"address": "asan", "undefined": "ubsan", "thread": "tsan", "leak": "lsan"},
    "clang": {"address": "clang_rt.asan", "undefined": "clang_rt.ubsan_standalone", "thread": "clang_rt.tsan"},
}
_DARWIN_STEMS = {"address": "asan", "undefined": "ubsan", "thread": "tsan", "leak": "lsan"}
_MINGW_DLLS = {
    "c++": ("libstdc++-6.dll", "libc++.dll"),
    "unwind": ("libgcc_s_seh-1.dll", "libgcc_s_dw2-1.dll", "libunwind.dll"),
    "threads": ("libwinpthread-1.dll",),
    "stack-protector": ("libssp-0.dll",),
}


def find_libraries(toolchain: Toolchain) -> dict[str, str]:
    finder = {"windows": _windows, "darwin": _darwin}.get(toolchain.system, _linux)
    return {key: str(path.resolve()) for key, path in finder(toolchain).items() if path}


def is_complete(toolchain: Toolchain) -> bool:
    """Whether every runtime was found, so that installing a package could bring nothing more."""
    return toolchain.system == "linux" and toolchain.libraries.keys() >= {*_ELF_STEMS[toolchain.family], "c++"}


def _linux(toolchain: Toolchain) -> dict[str, Path | None]:
    # clang names its runtimes with the processor, or keeps them in a folder for each target.
    suffixes = ("", f"-{_processor(toolchain)}")
    bits = 32 if toolchain.machine == "x86" else 64
    return {
        key: next((p for p in _ask(toolchain, (f"lib{stem}{s}.so" for s in suffixes)) if _bits(p) == bits), None)
        for key, stem in (_ELF_STEMS[toolchain.family] | {"c++": "stdc++"}).items()
    }


def _darwin(toolchain: Toolchain) -> dict[str, Path | None]:
    return {
        key: next(
            _ask(toolchain, [f"{folder}libclang_rt.{stem}_osx_dynamic.dylib" for folder in ("", "lib/darwin/")]), None
        )
        for key, stem in _DARWIN_STEMS.items()
    }


def _windows(toolchain: Toolchain) -> dict[str, Path | None]:
    dll = f"clang_rt.asan_dynamic-{_processor(toolchain)}.dll"
    found = {"address": None if toolchain.family == "gcc" else _dll(toolchain, (f"lib{dll}", dll))}
    if not toolchain.is_msvc_like:
        found |= {key: _dll(toolchain, names) for key, names in _MINGW_DLLS.items()}
    return found


def _dll(toolchain: Toolchain, names: tuple[str, ...]) -> Path | None:
    """Find a DLL.

    MSVC and MinGW keep theirs beside the compiler, and clang in its resource folder. -B adds a folder.
    """
    home = Path(toolchain.cc[0]).resolve().parent
    folders = (home, home.parent / f"{toolchain.machine}-w64-mingw32" / "bin")
    nearby = (folder / name for folder in folders for name in names if (folder / name).is_file())
    told = _ask(toolchain, (folder + name for folder in ("", "lib/windows/") for name in names))
    return next(nearby, None) or (None if toolchain.family == "msvc" else next(told, None))


def _ask(toolchain: Toolchain, names: Iterable[str]) -> Iterator[Path]:
    prefix = "/clang:" if toolchain.family == "clang-cl" else ""
    for name in names:
        answer = capture(Command((*toolchain.c_command, f"{prefix}-print-file-name={name}"))).stdout.strip()
        if os.path.isabs(answer) and os.path.isfile(answer):
            yield Path(answer)


def _processor(toolchain: Toolchain) -> str:
    return "i386" if toolchain.machine == "x86" else toolchain.machine


def _bits(library: Path) -> int:
    """Return an ELF file's word size. Without multilib, gcc answers a 32-bit question with the 64-bit file."""
    with library.open("rb") as file:
        return {b"\x7fELF\x01": 32, b"\x7fELF\x02": 64}.get(file.read(5), 0)
