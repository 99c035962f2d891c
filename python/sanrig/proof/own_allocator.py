"""Detects code that brings its own allocator, which hides its heap from a sanitizer."""

import re
from collections.abc import Iterable

from sanrig.build.inventory import EXPORTED_MALLOC, OWN_MALLOC, Artifact
from sanrig.build.result import Build
from sanrig.checkers import checkers_of
from sanrig.core.model import Problem
from sanrig.proof.link_inputs import link_inputs

_SWITCH = re.compile(r"(?i)alloc|override|(^|_)new($|_)")
_NEGATIVE = re.compile(r"(?i)disable|without|system|(^|_)(no|std|libc)_")
_TRUE = ("ON", "1", "TRUE", "YES")


def own_allocators(artifacts: Iterable[Artifact], build: Build) -> dict[str, str]:
    """Return the allocation function that each binary replaces, by its file name."""
    if not any(checker.needs_own_malloc for checker in checkers_of(build.profile)):
        return {}
    own_heap = link_inputs(build).own_heap
    replaced = {}
    for artifact in artifacts:
        # A tool has no allocator that is loaded first, so there a library's exported one is used.
        if OWN_MALLOC in artifact.markers or (build.profile.tool and EXPORTED_MALLOC in artifact.markers):
            replaced[artifact.path.name] = "malloc"
        elif artifact.path.name in own_heap:
            replaced[artifact.path.name] = "operator new"
    return replaced


def allocator_problem(replaced: dict[str, str], build: Build) -> Problem:
    switches = ", ".join(_switches(build))
    remedy = "Build it with the system's allocator."
    if switches:
        remedy = f"These options look like its switch: {switches}."
    return Problem(describe(replaced), f"{remedy} A test of the allocator itself can be left out with -E.")


def describe(replaced: dict[str, str]) -> str:
    functions = " and ".join(sorted(set(replaced.values())))
    names = ", ".join(sorted(replaced)[:8])
    return f"The heap of {names}: the project's own {functions} hides it from the checker, and may crash it at start."


def _switches(build: Build) -> list[str]:
    """Return the CMake options that would turn a custom allocator off, or the system's on."""
    switches = []
    for name, value in build.tree.cmake_cache("BOOL").items():
        is_set = value.upper() in _TRUE
        if _SWITCH.search(name) and is_set != bool(_NEGATIVE.search(name)):
            switches.append(f"-D {name}={'OFF' if is_set else 'ON'}")
    return switches
