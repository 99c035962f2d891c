"""Compiles the library in `inside/refusal/`, and gets it into a test's processes."""

import zlib
from collections.abc import Mapping
from pathlib import Path

from sanrig import files
from sanrig.allocations.calls import LIBRARY_NAME
from sanrig.errors import CannotVouch
from sanrig.process import Command, capture
from sanrig.project.build import Build
from sanrig.project.helper_cache import copy_or_compile
from sanrig.project.tree import first_error

SOURCES = Path(__file__).parents[1] / "inside" / "refusal"
_FLAGS = (
    *("-shared", "-fPIC", "-O1", "-w", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", "-fvisibility=hidden"),
    "-fexceptions",  # std::bad_alloc passes through it
    "-fno-builtin",  # or the compiler would turn its loops into calls that ASan checks
    *("-fno-omit-frame-pointer", "-fno-optimize-sibling-calls"),
    "-Wl,-z,now",  # the loader's lazy binding would leave the registers' contents on the stack
)
_ASAN_OPTIONS = (
    "verify_asan_link_order=0",  # the library has to come first, and passes every call on
    "detect_stack_use_after_return=0",  # frames that an exception has ended would keep lost blocks reachable
    "malloc_context_size=128",  # a block's stack has to reach the test
    "handle_abort=0",
)


def obstacle(build: Build) -> str:
    """Why this build's allocations cannot be refused, if they cannot."""
    if (build.toolchain.system, build.toolchain.machine) != ("linux", "x86_64"):
        return "it needs Linux on x86-64"
    if "address" not in build.profile.sanitizers:
        return "it needs a profile with the address sanitizer"
    return ""


def compile_library(build: Build) -> Path:
    output, paths = build.tree.inside / LIBRARY_NAME, sorted(SOURCES.glob("*.[ch]*"))

    def attempt(pattern: str) -> str:
        sources = map(str, sorted(SOURCES.glob(pattern)))
        done = capture(Command((*build.toolchain.c_command, *_FLAGS, *sources, "-ldl", "-o", str(output))))
        return (first_error(done.stderr, limit=3) or "It printed no error.") if done.returncode else ""

    def attempt_both() -> str:
        """A compiler that has no C++ has built no code that throws."""
        return attempt("*.c*") and attempt("*.c")

    def run() -> bool:
        if error := copy_or_compile(build.tree, build.toolchain, output, _FLAGS, attempt_both):
            message = f"{build.toolchain.cc[0]} cannot compile the library for --fail-allocations:\n{error}"
            raise CannotVouch(message, "It needs glibc's and Linux's headers.")
        return True

    if not output.exists():
        build.tree.state(output.stem).unlink(missing_ok=True)
    key = files.digest(_FLAGS, [zlib.crc32(path.read_bytes()) for path in paths])
    files.cached(build.tree.state(output.stem), key, run)
    return output


def with_library(variables: Mapping[str, str], library: Path, folder: Path, is_python: bool) -> dict[str, str]:
    """A Python starts again with the runtime, and puts SANRIG_PRELOAD_FIRST before it."""
    changes = {
        "SANRIG_ALLOCATIONS": str(folder),
        "SANRIG_PRELOAD_FIRST": str(library),
        "ASAN_OPTIONS": ":".join([variables.get("ASAN_OPTIONS", ""), *_ASAN_OPTIONS]),
        "OPENBLAS_NUM_THREADS": "1",  # numpy's idle threads would rule out forking
    }
    if not is_python:
        changes["LD_PRELOAD"] = ":".join(filter(None, [str(library), variables.get("LD_PRELOAD")]))
    return {**variables, **changes}
