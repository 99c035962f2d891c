"""The traces that sanitizers leave in a linked file, whatever its format."""

import re
from collections.abc import Iterable

from sanrig.core.binary.raw import ByteRange

_ORDER = ("address", "undefined", "thread", "leak", "memory")

# Only compiled code calls these. `__asan_init` and `__tsan_init` prove nothing: the link step alone refers to them.
_CALLS = {
    "address": ("__asan_report_load", "__asan_report_store", "__asan_load", "__asan_store", "__asan_version_mismatch"),
    "undefined": ("__ubsan_handle_",),
    "thread": ("__tsan_func_entry", "__tsan_read", "__tsan_write"),
    "memory": ("__msan_",),
}
SYMBOL_PREFIXES = ("__asan_", "__ubsan_", "__tsan_", "__msan_")

# libasan.so.8, libasan-1a2b3c4d.so.8 (renamed by auditwheel), clang_rt.asan_dynamic-x86_64.dll,
# @rpath/libclang_rt.tsan_osx_dynamic.dylib
_RUNTIME_FILE = re.compile(r"(?:^|/)(?:lib|(?:lib)?clang_rt\.)(asan|ubsan|tsan|lsan)[-_.][^/]*$", re.IGNORECASE)
_SHORT_NAMES = {"asan": "address", "tsan": "thread", "msan": "memory", "lsan": "leak", "ubsan": "undefined"}

# The help text of an option that every runtime has. Unlike symbols, it survives stripping.
_RUNTIME_TEXT = b"Verbosity level (0 - silent, 1 - a bit of output, 2+ - more output)."


def in_order(sanitizers: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(sanitizers), key=_ORDER.index))


def called(references: Iterable[str]) -> set[str]:
    """Return the sanitizers whose check functions are among a file's undefined symbols."""
    return {sanitizer for name in references for sanitizer, calls in _CALLS.items() if name.startswith(calls)}


def left_traces(sanitizer: str, object_file: bytes) -> bool:
    """Whether an object calls this sanitizer's runtime, or has recorded the flag for it."""
    if any(call.encode() in object_file for call in _CALLS.get(sanitizer, ())):
        return True
    return re.search(rb"-fsanitize=[\w,-]*" + sanitizer.encode(), object_file) is not None


def shared_runtimes(needed: Iterable[str]) -> set[str]:
    matches = filter(None, map(_RUNTIME_FILE.search, needed))
    return {_SHORT_NAMES[match[1].lower()] for match in matches}


def static_runtimes(constants: ByteRange | None) -> set[str]:
    """Find a statically linked runtime by the strings that it leaves in the read-only data."""
    if constants is None or _RUNTIME_TEXT not in constants:
        return set()
    # The first match is the runtime's own variable: ASan's runtime also holds LSan and UBSan, and so on down.
    for short_name, sanitizer in _SHORT_NAMES.items():
        if f"{short_name.upper()}_OPTIONS\0".encode() in constants:
            return {sanitizer}
    return set()


def asks_for_ubsan(command_line: str) -> bool:
    """Whether a command line, as recorded by `-frecord-gcc-switches`, leaves UBSan on."""
    if command_line.startswith("GNU GIMPLE"):
        return False  # gcc's link-time step, which comes too late to add UBSan's checks
    enabled = False
    for negated, names in re.findall(r"(?<!\S)-f(no-)?sanitize=(\S+)", command_line):
        if {"undefined", "all"} & set(names.split(",")):
            enabled = not negated
    return enabled
