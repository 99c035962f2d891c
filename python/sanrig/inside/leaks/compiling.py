"""Says how the C helper of the leak checks is compiled for one interpreter.

sanrig compiles it for a package's interpreter. Any other, such as one that CTest starts, does so for itself.
"""

from __future__ import annotations

import os
import zlib

FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "helper")
FLAGS = ("-shared", "-fPIC", "-O1", "-DNDEBUG", "-fvisibility=hidden", "-fno-omit-frame-pointer", "-pipe")
FALLBACK_FLAG = "-DSANRIG_PUBLIC_API_ONLY"  # for an interpreter whose internals have changed


def helper_files() -> list[str]:
    return sorted(os.path.join(folder, name) for folder, _, names in os.walk(FOLDER) for name in names)


def helper_name(label: str) -> str:
    """Name the helper after the interpreter and the sources, so that one from another sanrig is never loaded."""
    checksum = 0
    for path in helper_files():
        with open(path, "rb") as file:
            checksum = zlib.crc32(file.read(), checksum)
    return f"_sanrig_leaks-{label}-{checksum:08x}.so"


def missing_headers(include: str) -> str:
    if os.path.exists(os.path.join(include, "Python.h")):
        return ""
    return f"{include} has no Python.h. Install this Python's headers, such as Debian's python3-dev."
