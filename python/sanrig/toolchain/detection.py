"""Finds the compilers and asks them what they are."""

import os
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from sanrig.core.errors import CannotVouch, UsageError
from sanrig.core.files import cached, digest, signature
from sanrig.core.platforms import HOST
from sanrig.toolchain.identification import identify
from sanrig.toolchain.model import Toolchain
from sanrig.toolchain.runtimes import find_libraries, is_complete

_CACHES = ("ccache", "sccache")
_DRIVERS = (("clang-cl", "clang-cl"), ("clang", "clang++"), ("gcc", "g++"), ("cc", "c++"), ("cl", "cl"))
# Visual Studio's command prompt puts cl on PATH, and whoever opened one means to use it.
_USUAL = (HOST.c_compilers, HOST.cxx_compilers)


def detect(cc: str | None, cxx: str | None, arch: str | None, cache: Path) -> Toolchain:
    """Find and identify the compilers.

    `cc` and `cxx` are commands, as in CC and CXX; a missing one follows the other.
    """
    c_command = _locate(cc or _sibling(cxx, 0) or _first_present(*_USUAL[0]))
    cxx_command = _locate(cxx or _sibling(cc, 1) or _first_present(*_USUAL[1]))
    key = digest(c_command, cxx_command, arch, signature(c_command[0]), signature(cxx_command[0]))
    facts = cached(cache / f"compilers-{key}.json", key, lambda: _examine(c_command, cxx_command, arch))
    family, version, system, machine = facts["identity"]
    libraries = facts["libraries"]
    toolchain = Toolchain(family, version, system, machine, c_command, cxx_command, libraries, arch, identity=key)
    if is_complete(toolchain):
        return toolchain
    return _with_new_runtimes(toolchain, cache / f"runtimes-{key}.json")


def _with_new_runtimes(toolchain: Toolchain, cache: Path) -> Toolchain:
    """Look again for missing runtimes once a package has been installed, as the error about them advises."""
    databases = ("/var/lib/dpkg/status", "/var/lib/rpm", "/var/lib/pacman/local", "/lib/apk/db/installed")
    folders = [word[2:] for word in toolchain.cc if word.startswith("-B")]
    key = digest([signature(path) for path in (*databases, *folders)])
    return replace(toolchain, libraries=cached(cache, key, lambda: find_libraries(toolchain)))


def _first_present(*names: str) -> str:
    if name := next(filter(shutil.which, names), None):
        return name
    raise CannotVouch(
        f"There is no compiler: none of {', '.join(names)} is on PATH.",
        "Install g++ or clang. On Windows, open Visual Studio's command prompt.",
    )


def _sibling(command: str | None, language: int) -> str | None:
    """Find the compiler for the other language: clang++-19 for clang-19, and the other way round."""
    if not command:
        return None
    program, *arguments = _locate(command)
    for pair in _DRIVERS:
        head, found, tail = Path(program).name.rpartition(pair[1 - language])
        sibling = Path(program).with_name(head + pair[language] + tail)
        if found and sibling.exists():
            return shlex.join([str(sibling), *arguments])
    return None


def _locate(command: str) -> tuple[str, ...]:
    """Return the real compiler's path and arguments, without ccache or sccache: the launcher adds that itself."""
    try:
        words = [command] if Path(command).is_file() else shlex.split(_escaped(command))
    except ValueError as error:
        raise UsageError(f"Cannot read the compiler command '{command}': {error}.", "Check CC and CXX.") from error
    name, *arguments = [word for word in words if Path(word).stem not in _CACHES] or [command]
    candidates = [shutil.which(name), *(shutil.which(Path(name).name, path=folder) for folder in os.get_exec_path())]
    if candidates[0]:
        for path in filter(None, candidates):
            if Path(path).resolve().name not in _CACHES:
                return (os.path.abspath(path), *arguments)
    raise UsageError(f"The compiler '{name}' was not found.", "Install it, or correct CC and CXX.")


def _escaped(command: str) -> str:
    """Replace Windows' backslashes, which shlex would take for escapes, with forward slashes."""
    return command.replace("\\", "/") if HOST.uses_backslashes else command


def _examine(cc: tuple[str, ...], cxx: tuple[str, ...], arch: str | None) -> dict[str, object]:
    identity = identify((*cc, "-m32") if arch == "x86" else cc)
    if identify(cxx).family != identity.family:
        hint = "Their sanitizer runtimes do not mix. Set CC and CXX to compilers of one family."
        raise UsageError(f"{cc[0]} and {cxx[0]} are of different families.", hint)
    if arch and identity.family == "msvc" and identity.machine != arch:
        raise UsageError(f"{cc[0]} builds for {identity.machine} only.", f"Use Visual Studio's {arch} command prompt.")
    toolchain = Toolchain(*identity, cc=cc, cxx=cxx, arch=arch)
    return {"identity": identity, "libraries": find_libraries(toolchain)}
