"""The remedies for a compile or a link that sanrig's flags have broken. docs/remedies.md lists them.

Each changes one call, and none takes the checks of the heap away. `sanrig.remedies` has those for tests.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import NamedTuple

Change = Callable[[list[str], str], list[str]]  # gets the call's arguments and its error


class BuildRemedy(NamedTuple):
    name: str
    symptom: str  # a regular expression for the error
    change: Change
    unchecked: str  # the words for the user, with {} for the files
    needs_plain_success: bool = False  # the project may count on this error, as in a check for a feature


_GCC_ASM = r"cannot be used in .?asm|impossible constraint|can.t find a register|unable to find a register"
_CLANG_ASM = r"inline assembly requires more registers|invalid operand for inline asm|Interference usage of base"
_SYSTEM_ARCHIVE = r"(/usr(/local)?)?/lib(32|64)?/.*\.a"
_C_LIBRARY = r"(?:-l|-l:lib|/.*/lib)(c|m|mvec|dl|rt|pthread|resolv|util)(?:\.a)?"
_STATIC_C_LIBRARY = r"/lib(c|m|m-[\d.]+|mvec|dl|pthread|resolv)\.a\b|static link of dynamic|cannot find -lgcc_s"


def _adding(*flags: str) -> Change:
    return lambda arguments, errors: [*arguments, *flags]


def _with_shared_c_library(arguments: list[str], errors: str) -> list[str]:
    changed = []
    for word in arguments:
        part = re.fullmatch(_C_LIBRARY, word)
        changed += ["-Wl,--push-state,-Bdynamic", f"-l{part[1]}", "-Wl,--pop-state"] if part else [word]
    return [*changed, "-Wl,-Bdynamic"]


def _with_shared_libraries(arguments: list[str], errors: str) -> list[str]:
    refused = (word for word in arguments if re.fullmatch(_SYSTEM_ARCHIVE, word) and f"{word}(" in errors)
    shared = {archive: archive.removesuffix(".a") + ".so" for archive in refused}
    return [shared[word] if os.path.isfile(shared.get(word, "")) else word for word in arguments]


# In the order in which they are tried. Each is added to those before it, for as long as the call fails.
BUILD_REMEDIES = (
    BuildRemedy(
        "warnings",
        r"\[-Werror[=,]|error: .*\[-W[\w=-]+\]",
        _adding("-w"),
        "Warnings in {}. The sanitizer's flags cause one that the project makes an error, so sanrig added -w.",
        needs_plain_success=True,
    ),
    BuildRemedy(
        "frame-pointer",
        f"{_GCC_ASM}|{_CLANG_ASM}",
        _adding("-fomit-frame-pointer"),
        "Some callers in stacks through {}. Inline assembly needs the register, so sanrig added -fomit-frame-pointer.",
    ),
    BuildRemedy(
        "optimizer",
        f"{_GCC_ASM}|{_CLANG_ASM}|inlining failed in call to .?always_inline|must be an? .*immediate",
        _adding("-O2"),
        "Accesses that the optimizer removes from {}. That code compiles only when optimized, so sanrig added -O2.",
    ),
    BuildRemedy(
        "gcc-stack",
        _GCC_ASM,
        _adding("--param=asan-stack=0"),
        "Overflows of local variables in {}. Inline assembly needs the register that ASan would guard them with.",
    ),
    BuildRemedy(
        "clang-stack",
        _CLANG_ASM,
        _adding("-mllvm", "-asan-stack=0"),
        "Overflows of local variables in {}. Inline assembly needs the register that ASan would guard them with.",
    ),
    BuildRemedy(
        "old-test-framework",
        r"(catch|doctest)\S*\.h(pp)?\b.*error: .*(sysconf|altStackMem|sigStackSize)",
        _adding("-DCATCH_CONFIG_NO_POSIX_SIGNALS", "-DDOCTEST_CONFIG_NO_POSIX_SIGNALS"),
        "The test framework's signal handlers in {}. They do not compile with this C library, so sanrig left them out.",
    ),
    BuildRemedy(
        "static-c-library",
        _STATIC_C_LIBRARY,
        _with_shared_c_library,
        "The static link of {}. A checker works only with the shared C library, so sanrig linked that.",
    ),
    BuildRemedy(
        "system-archive",
        r"recompile with -fPI[CE]",
        _with_shared_libraries,
        "The link of {} with a system archive that was built without -fPIC. sanrig linked its shared library.",
    ),
)
