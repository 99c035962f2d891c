"""Compiles the library in `inside/trials/`, and gets it into a test's processes."""

from collections.abc import Mapping
from pathlib import Path

from sanrig.build.own_code import OwnCode, compile_own
from sanrig.build.result import Build
from sanrig.trials.calls import LIBRARY_NAME

_FLAGS = (
    *("-shared", "-fPIC", "-O1", "-w", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", "-fvisibility=hidden"),
    "-fexceptions",  # std::bad_alloc passes through it
    "-fno-builtin",  # or the compiler would turn its loops into calls that ASan checks
    *("-fno-omit-frame-pointer", "-fno-optimize-sibling-calls"),
    "-Wl,-z,now",  # the loader's lazy binding would leave the registers' contents on the stack
    "-ldl",
)
_ASAN_OPTIONS = (
    "verify_asan_link_order=0",  # the library has to come first, and passes every call on
    "detect_stack_use_after_return=0",  # frames that an exception has ended would keep lost blocks reachable
    "malloc_context_size=128",  # a block's stack has to reach the test
    "handle_abort=0",
)


def obstacle(build: Build) -> str:
    """Why this build's allocations cannot be refused, if they cannot."""
    if not build.toolchain.platform.runs_own_code or build.toolchain.machine != "x86_64":
        return "it needs Linux on x86-64"
    if "address" not in build.profile.sanitizers:
        return "it needs a profile with the address sanitizer"
    return ""


def compile_library(build: Build) -> Path:
    c_only = OwnCode(LIBRARY_NAME, ("trials/*.c",), _FLAGS)  # a compiler without C++ has built no code that throws
    return compile_own(build.tree, build.toolchain, OwnCode(LIBRARY_NAME, ("trials/*.c*",), _FLAGS, fallback=c_only))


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
