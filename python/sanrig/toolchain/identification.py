"""Asks a compiler what it is."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from sanrig.core.errors import CannotVouch
from sanrig.core.process import Command, capture

_SYSTEMS = {"_WIN32": "windows", "__APPLE__": "darwin"}
_MACHINES = {"__x86_64__": "x86_64", "__i386__": "x86", "__aarch64__": "aarch64"}
_BANNER_MACHINES = {"x64": "x86_64", "x86": "x86", "arm64": "aarch64"}
# The words around the version and the processor are translated, and so is their order.
_BANNER_VERSION = re.compile(r"\b(\d\d\.\d\d)\.\d{5}")
_BANNER_MACHINE = re.compile(r"(?i)\b(x64|x86|arm64)\b")


class Identity(NamedTuple):
    family: str
    version: str
    system: str
    machine: str


def identify(compiler: tuple[str, ...]) -> Identity:
    name = Path(compiler[0]).name.lower()
    is_cl = "clang-cl" in name or "--driver-mode=cl" in compiler
    if name in ("cl", "cl.exe"):
        done = capture(Command(compiler[:1]))
        identity = from_banner(done.stderr)
    else:
        question = ("/E", "/clang:-dM", "/TC", "-") if is_cl else ("-dM", "-E", "-x", "c", os.devnull)
        done = capture(Command((*compiler, *question)))
        identity = from_macros(done.stdout, is_cl)
    if not identity:
        message = f"{compiler[0]} was not recognized as gcc, clang or MSVC. {done.stderr.strip()}"
        raise CannotVouch(message.strip(), "Set CC and CXX to a working compiler.")
    return identity


def from_banner(banner: str) -> Identity | None:
    """Identify MSVC from what cl.exe prints when it has no arguments."""
    version, machine = _BANNER_VERSION.search(banner), _BANNER_MACHINE.search(banner)
    if not version:
        return None
    processor = _BANNER_MACHINES[machine[1].lower()] if machine else "other"
    return Identity("msvc", version[1], "windows", processor)


def from_macros(text: str, is_cl: bool = False) -> Identity | None:
    macros = dict(re.findall(r"^#define (\w+) (.*)$", text, re.MULTILINE))
    if "__clang__" in macros:
        family = "clang-cl" if is_cl else "clang"
        parts = ("__clang_major__", "__clang_minor__")
    elif "__GNUC__" in macros:
        family, parts = "gcc", ("__GNUC__", "__GNUC_MINOR__")
    else:
        return None
    return Identity(
        family,
        ".".join(macros[part] for part in parts),
        next((name for macro, name in _SYSTEMS.items() if macro in macros), "linux"),
        next((name for macro, name in _MACHINES.items() if macro in macros), "other"),
    )
