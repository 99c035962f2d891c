"""Learns which compilers and emulator a CMake toolchain file names, by configuring an empty project with it."""

import os
import shlex
from dataclasses import replace
from pathlib import Path

from sanrig.build.tools import tool
from sanrig.build.tree import first_error
from sanrig.core import files, owned
from sanrig.core.errors import UsageError
from sanrig.core.process import Command, capture
from sanrig.toolchain import Toolchain, detect

_PROJECT = """cmake_minimum_required(VERSION 3.20)
project(probe C CXX)
foreach(language C CXX)
  set(command "${CMAKE_${language}_COMPILER}")
  if(CMAKE_${language}_COMPILER_TARGET)
    list(APPEND command "--target=${CMAKE_${language}_COMPILER_TARGET}")
  endif()
  if(CMAKE_SYSROOT)
    list(APPEND command "--sysroot=${CMAKE_SYSROOT}")
  endif()
  separate_arguments(flags NATIVE_COMMAND "${CMAKE_${language}_COMPILER_ARG1} ${CMAKE_${language}_FLAGS_INIT}")
  list(APPEND command ${flags})
  file(WRITE "${CMAKE_BINARY_DIR}/${language}.txt" "${command}")
endforeach()
separate_arguments(flags NATIVE_COMMAND "${CMAKE_EXE_LINKER_FLAGS_INIT}")
file(WRITE "${CMAKE_BINARY_DIR}/link.txt" "${flags}")
file(WRITE "${CMAKE_BINARY_DIR}/emulator.txt" "${CMAKE_CROSSCOMPILING_EMULATOR}")
"""
_ANSWERS = ("C", "CXX", "link", "emulator")
# No debugger waits after a crash, no dialog offers Mono or Gecko, and no menu entry lands in the home folder.
_WINE_DISABLED = "winedbg.exe,winemenubuilder.exe,mscoree,mshtml=d"


def toolchain_from_file(file: Path, arch: str | None, cache: Path) -> Toolchain:
    key = files.digest(str(file), files.signature(file), _PROJECT)
    cc, cxx, link_flags, emulator = files.cached(
        cache / f"cross-{key}.json", key, lambda: _ask(file, files.plain_path(cache) / "cross")
    )
    found = detect(shlex.join(cc), shlex.join(cxx), arch, cache)
    identity = files.digest(found.identity, key)
    toolchain = replace(
        found, file=str(file), identity=identity, link_flags=tuple(link_flags), emulator=tuple(emulator)
    )
    if not toolchain.uses_wine:
        return toolchain
    return replace(toolchain, emulator_env=_wine_variables(cache))


def _wine_variables(cache: Path) -> dict[str, str]:
    return {
        "WINEPREFIX": os.environ.get("WINEPREFIX") or str(cache / "wine"),
        "WINEDEBUG": os.environ.get("WINEDEBUG", "-all"),
        "WINEDLLOVERRIDES": ";".join(filter(None, [_WINE_DISABLED, os.environ.get("WINEDLLOVERRIDES")])),
    }


def _ask(file: Path, folder: Path) -> list[list[str]]:
    owned.discard(folder)
    files.write_text(folder / "CMakeLists.txt", _PROJECT)
    options = ("-GNinja", f"-DCMAKE_MAKE_PROGRAM={tool('ninja')}", f"-DCMAKE_TOOLCHAIN_FILE={file}")
    done = capture(Command((tool("cmake"), "-S", str(folder), "-B", str(folder / "out"), *options)), timeout=600)
    if done.returncode:
        message = f"CMake cannot use the toolchain file {file}:\n{first_error(done.stderr)}"
        raise UsageError(message, "Check that the compilers that it names are installed.")
    texts = ((folder / "out" / f"{name}.txt").read_text(encoding="utf-8") for name in _ANSWERS)
    return [[word for word in text.split(";") if word] for text in texts]
