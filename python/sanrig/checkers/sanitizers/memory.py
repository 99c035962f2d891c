"""clang's MemorySanitizer. See "Handling external code" on its page in clang's manual.

It treats memory that uninstrumented code wrote as uninitialized, so sanrig refuses a build that links such code.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from sanrig.checkers.checker import Built, Checker, Needs, Setup
from sanrig.checkers.logs.log_files import SANITIZER_LOG
from sanrig.checkers.sanitizers import runtimes
from sanrig.checkers.sanitizers.cxx_library import LIBRARY_CHECKS
from sanrig.core import binary
from sanrig.core.errors import CannotVouch
from sanrig.core.profile import Profile
from sanrig.toolchain.table import Row, Stage

_USE_VALGRIND = "Use -p valgrind, which needs nothing rebuilt"
# The runtime intercepts the C library, and the unwinders write nothing that a program reads.
_UNDERSTOOD = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|gcc_s|unwind))\.so.*")
_CXX_LIBRARY = re.compile(r"lib(std)?c\+\+")
_FLAGS = (
    Row("", Stage.COMPILE, "-fsanitize-memory-track-origins=1", "says where each value was created"),
    Row("clang14", Stage.COMPILE, "-fno-sanitize-memory-param-retval", "passing a value on does not count as using it"),
    Row("", Stage.DROP, "-ftrivial-auto-var-init=.*", "it would hide uninitialized variables"),
    Row("", Stage.DROP, r"-static-libstdc\+\+", "sanrig has to see which C++ library is linked"),
    Row("", Stage.LINK, "-Wl,-z,undefs", "a library gets the runtime from the program, so --no-undefined would fail"),
    Row("", Stage.PROGRAM, "-Wl,-z,defs", "a program must still have all its symbols"),
    Row("cxx-library", Stage.DROP, "-stdlib=.*", "the profile's 'cxx-library' setting"),
    Row("cxx-library", Stage.COMPILE, "-stdlib++-isystem {cxx_library}/include/c++/v1", "as above"),
    Row("cxx-library", Stage.LINK, "-stdlib=libc++ -L{cxx_library}/lib -Wl,-rpath,{cxx_library}/lib", "as above"),
    *LIBRARY_CHECKS,
)


def _needs(setup: Setup, built: Built) -> Needs:
    if built.is_package:
        raise CannotVouch("MSan would report false errors: Python itself is not built with it.", f"{_USE_VALGRIND}.")
    plain = sorted(set(_uninstrumented(built.binaries)))
    if not plain:
        return Needs()
    library, user = plain[0]
    message = f"MSan would report false errors: {user} links {library}, which is not built with it."
    if setup.profile.cxx_library or not any(_CXX_LIBRARY.match(name) for name, _ in plain):
        raise CannotVouch(message, f"{_USE_VALGRIND}, or build that library with -fsanitize=memory.")
    raise CannotVouch(message, f"{_USE_VALGRIND}, or name a libc++ that has MSan as the profile's 'cxx-library'.")


def _uninstrumented(binaries: Iterable[binary.Binary]) -> Iterator[tuple[str, str]]:
    """Yield each library from outside the build that lacks MSan, with a binary that links it."""
    binaries = list(binaries)
    own = {_stem(built.path) for built in binaries}
    for user in binaries:
        for name in user.needed:
            if not (_UNDERSTOOD.fullmatch(name) or _stem(name) in own or _has_msan(name, user)):
                yield name, os.path.basename(user.path)


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".so")[0]


def _has_msan(name: str, user: binary.Binary) -> bool:
    """Whether a library on the binary's own search path has MSan. System libraries never do."""
    folders = (entry.replace("$ORIGIN", os.path.dirname(user.path)) for entry in user.search_path)
    path = next(filter(Path.is_file, (Path(folder, name) for folder in folders)), None)
    with suppress(binary.DamagedBinary):
        facts = binary.read(path.resolve()) if path else None
        return facts is not None and "memory" in facts.instrumented
    return False


MEMORY = Checker(
    name="memory",
    title="memory sanitizer",
    platforms={"linux": ("clang",)},
    elsewhere="MSan needs Linux and clang: install clang, or name it in CC. '-p valgrind' works with gcc too.",
    # The optimizer gives an uninitialized variable whichever value suits it, and the bug is gone.
    profiles=(Profile("msan", ("memory",), optimize="0"),),
    needs_own_malloc=True,
    probes=(runtimes.UNINITIALIZED_PROBE,),
    log=SANITIZER_LOG,
    read_log=runtimes.read_log,
    flags=_FLAGS,
    # Not oversized_new.c: MSan's operator new is linked statically, so nothing can come before it.
    linked=(*runtimes.LINKED, "deep_stack.c"),
    needs=_needs,
    options=runtimes.allocator_options,
    unchecked=runtimes.unchecked,
)
