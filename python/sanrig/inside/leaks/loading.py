"""Loads the C helper that suits this interpreter."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from typing import Any

from .. import config
from ..compiler import run_compiler
from .compiling import FALLBACK_FLAG, FLAGS, helper_files, helper_name, missing_headers

IS_FREE_THREADED = "t" in getattr(sys, "abiflags", "")
LABEL = f"py{sys.version_info[0]}.{sys.version_info[1]}{getattr(sys, 'abiflags', '')}"


class CheckFailed(Exception):
    pass


def load_helper() -> Any:
    if sys.implementation.name != "cpython" or sys.hexversion < 0x030A0000:
        raise CheckFailed(f"they need CPython 3.10 or later, and {sys.executable} is not")
    path = os.path.join(config.FOLDER, helper_name(LABEL))
    try:
        if not os.path.exists(path):
            _compile(path)
        loader = ExtensionFileLoader("_sanrig_leaks", path)
        return loader.create_module(ModuleSpec("_sanrig_leaks", loader, origin=path))
    except (ImportError, OSError) as error:
        raise CheckFailed(str(error)) from error


def _compile(path: str) -> None:
    import fcntl
    import sysconfig

    includes = [sysconfig.get_path("include"), sysconfig.get_path("platinclude")]
    sources = [file for file in helper_files() if file.endswith(".c")]
    arguments = [*FLAGS, *(f"-I{folder}" for folder in includes), *sources]
    attempts = [arguments, [*arguments, FALLBACK_FLAG]]
    with open(os.path.join(config.FOLDER, "helper.lock"), "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # tests start side by side
        if os.path.exists(path):
            return
        error = missing_headers(includes[0]) or run_compiler(config.host().compiler, attempts, path)
    if error:
        raise CheckFailed(f"sanrig's helper does not compile for {LABEL}: {error}")
