"""Decides which code is under test: the project's, or with `sanrig leaks`, that of every installed package."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from functools import lru_cache
from importlib.machinery import EXTENSION_SUFFIXES
from types import ModuleType
from typing import NamedTuple

from .. import config

Native = tuple[str, int]  # module and offset
Python = tuple[str, int, str]  # file, line and function

_SYSTEM = ("/usr/lib", "/usr/bin/", "/lib/", "/lib64/")  # not all of /usr: containers keep projects in /usr/src/app
_SUFFIXES = tuple(EXTENSION_SUFFIXES)
_real = lru_cache(maxsize=None)(os.path.realpath)


class Mapping(NamedTuple):
    start: int
    end: int
    rights: str
    path: str


def mappings() -> list[Mapping]:
    found = []
    with open("/proc/self/maps", "rb") as file:
        for line in file:
            span, rights, _, _, _, *path = os.fsdecode(line).rstrip("\n").split(None, 5)
            start, end = span.split("-")
            found.append(Mapping(int(start, 16), int(end, 16), rights, "".join(path)))
    return found


def tests_installed_packages() -> bool:
    """Whether the code under test was installed, not built for this run. Then one-time set-up is no finding."""
    return bool(config.host().as_installed)


@lru_cache(maxsize=None)  # noqa: UP033
def is_own_binary(module: str) -> bool:
    if not os.path.isabs(module):
        return False
    path = _real(module)
    if not tests_installed_packages():
        return path in _built()
    if "/site-packages/" in path or "/dist-packages/" in path:
        return True
    interpreter = (os.path.join(sys.base_prefix, folder) for folder in ("lib", "lib64", "bin"))
    others = (*interpreter, config.FOLDER, *map(os.path.dirname, config.host().preload))
    return not path.startswith((*_SYSTEM, *(_real(folder) + os.sep for folder in others)))


@lru_cache(maxsize=None)  # noqa: UP033
def _built() -> frozenset[str]:
    return frozenset(map(_real, config.host().binaries))


def own_frames(stack: Iterable[Native]) -> tuple[Native, ...]:
    return tuple(frame for frame in stack if is_own_binary(frame[0]))


def is_foreign_call(stack: Iterable[Native]) -> bool:
    """Whether a script called the library itself, through ctypes or cffi, and so has to free what it gets."""
    return tests_installed_packages() and any("/libffi" in module or "/_ctypes." in module for module, _ in stack)


def has_loaded_own_code() -> bool:
    return any(is_own_binary(mapping.path) for mapping in mappings() if "x" in mapping.rights)


def own_extensions(names: Iterable[str]) -> dict[str, ModuleType]:
    """Return the project's extensions among the named modules, by their files.

    No attribute is looked up, which would wake a lazy module.
    """
    found: dict[str, ModuleType] = {}
    for module in map(sys.modules.get, names):
        if module is not None and issubclass(type(module), ModuleType):
            path = ModuleType.__getattribute__(module, "__dict__").get("__file__")
            if type(path) is str and path.endswith(_SUFFIXES) and is_own_binary(os.path.abspath(path)):
                found.setdefault(_real(path), module)
    return found


def is_own_line(python: tuple[Python, ...]) -> bool:
    """Whether the innermost Python line is in the project's tests or packages."""
    if not python:
        return False
    file, _, function = python[0]
    if (file, function) == ("<string>", "<module>"):  # python -c
        return True
    host, path = config.host(), _real(file)
    site = _real(host.site or os.devnull) + os.sep
    if path.startswith(site):
        top = path[len(site) :].split(os.sep)[0].removesuffix(".py")
        if tests_installed_packages():
            return top not in ("_pytest", "pluggy", "hypothesis")
        return top in host.packages
    return os.path.isfile(path) and not path.startswith((os.path.dirname(os.__file__), _real(config.HERE)))
