"""Puts `sanrig.inside` into a build tree: the Python code, its settings, and the C helpers compiled for the target."""

import json
import os
import re
import shutil
import zlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sanrig.build.interpreter import Interpreter, find_interpreter, share_bytecode
from sanrig.build.own_code import INSIDE, LIBRARY, DoesNotCompile, OwnCode, compile_own, inside_files, sources_key
from sanrig.build.shared_cache import share_package_bytecode
from sanrig.build.tree import Tree
from sanrig.core import files, owned
from sanrig.core.errors import UsageError
from sanrig.findings.pool_frames import POOLS_LIBRARY
from sanrig.inside.leaks import compiling
from sanrig.inside.protocol import Host, WorkerSettings
from sanrig.toolchain import Toolchain

_POOLS_FLAGS = (
    *(*LIBRARY, "-O2", "-w", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", "-fvisibility=hidden", "-fno-stack-protector"),
    *("-fno-omit-frame-pointer", "-fno-builtin"),
    "-mgeneral-regs-only",  # the project's vector arguments pass through it
    "-ldl",
)
_POOLS = OwnCode(POOLS_LIBRARY, ("pools/*.c",), _POOLS_FLAGS)
_PRELOAD = OwnCode(
    "libsanrig-preload.so", ("native/preload.c", "native/state_watch.c", "native/state.c"), (*LIBRARY, "-O2", "-ldl")
)
_LSAN_SHIM = OwnCode("_sanrig_lsan_shim.so", ("native/lsan_shim.c",), (*LIBRARY, "-O2", "-fno-omit-frame-pointer"))


def copy_python_code(tree: Tree) -> None:
    """Copy the code that runs on the project's interpreter, with the sources of its leak helper."""
    code = [path for path in inside_files(".py") if path.parent.name != "launcher"]

    def copy() -> bool:
        package = tree.inside / "sanrig_inside"
        owned.discard(package)
        for path in [*code, *map(Path, compiling.helper_files())]:
            target = (tree.inside if path.stem == "sitecustomize" else package) / path.relative_to(INSIDE)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
            os.utime(target, (path.stat().st_mtime,) * 2)  # bytecode is valid for one time of its source
        share_package_bytecode(tree, package, key)
        return True

    key = files.digest([zlib.crc32(path.read_bytes()) for path in code], sources_key())
    files.cached(tree.state("inside"), key, copy)


def write_host(tree: Tree, host: Host) -> None:
    files.update_text(tree.inside / "host.json", json.dumps(host._asdict(), indent=1))


def write_worker_settings(tree: Tree, settings: WorkerSettings) -> None:
    files.update_text(tree.inside / "worker.json", json.dumps(settings._asdict(), indent=1))


def hook_into(site: Path, tree: Tree) -> None:
    """Add a .pth file, so that every start of this environment's Python runs `inside/bootstrap.py`."""
    line = f"import sys; sys.path.append({str(tree.inside)!a}); import sanrig_inside.bootstrap as b; b.start()\n"
    files.update_text(site / "0-sanrig.pth", line)


def preload_library(tree: Tree, toolchain: Toolchain) -> Path | None:
    """Compile the library that serves forks and watches state. Tests also run without it, only more slowly."""
    if toolchain.platform.runs_own_code:
        with suppress(DoesNotCompile):
            return compile_own(tree, toolchain, _PRELOAD)
    return None


def pools_library(tree: Tree, toolchain: Toolchain) -> Path:
    """Compile the library that the binaries of a --pools build load while they are tested."""
    return compile_own(tree, toolchain, _POOLS)


def python_preloads(tree: Tree, toolchain: Toolchain, sanitizers: Collection[str]) -> list[str]:
    """List what a Python needs before the runtime. `inside/native/lsan_shim.c` says why."""
    if "leak" in sanitizers and "address" not in sanitizers and toolchain.platform.runs_own_code:
        with suppress(DoesNotCompile):
            return [str(compile_own(tree, toolchain, _LSAN_SHIM))]
    return []


def accounting_library(tree: Tree, toolchain: Toolchain) -> Path:
    """Compile what a build links into its programs, as a library for a program that sanrig did not build."""
    sources = ("native/linked/accounting.c", "native/linked/tree_path.c")
    flags = (*LIBRARY, "-O2", f"-DSANRIG_INSIDE={json.dumps(str(tree.inside))}")
    return compile_own(tree, toolchain, OwnCode("_sanrig_accounting.so", sources, flags))


def restart_library(tree: Tree, toolchain: Toolchain) -> Path:
    flags = (*LIBRARY, "-O2", "-Wl,-z,initfirst")
    return compile_own(tree, toolchain, OwnCode("_sanrig_restart.so", ("native/restart.c",), flags))


def tracer_library(tree: Tree, toolchain: Toolchain, has_sanitizer: bool) -> Path:
    """Compile the library that counts what a process holds, for a program with or without a sanitizer's allocator."""
    name, heap = ("_sanrig_growth_hooks.so", "sanitizer") if has_sanitizer else ("_sanrig_growth.so", "allocator")
    sources = ("growth/tracer/*.c", f"growth/tracer/heap/{heap}.c")
    flags = (*LIBRARY, "-O2", "-fvisibility=hidden", "-fno-plt", "-fexceptions", "-pthread", "-ldl")
    return compile_own(tree, toolchain, OwnCode(name, sources, flags))


def leak_module_obstacle(tree: Tree, toolchain: Toolchain, interpreter: Interpreter) -> str:
    """Compile the helper for leak checks in Python. Return why they cannot work, if they cannot."""
    if interpreter.implementation != "cpython" or interpreter.minor < 10:
        return f"they need CPython 3.10 or later, and this is {interpreter.label}"
    if not toolchain.platform.runs_own_code:
        return "they need Linux"
    name = compiling.helper_name(interpreter.label)
    if (tree.inside / name).exists():
        return ""
    code = OwnCode(name, ("leaks/helper/**/*.c",), compiling.FLAGS, (interpreter.include, interpreter.platform_include))
    fallback = replace(code, flags=(*code.flags, compiling.FALLBACK_FLAG))
    try:
        compile_own(tree, toolchain, replace(code, fallback=fallback))
    except DoesNotCompile as error:
        reason = compiling.missing_headers(interpreter.include) or error.errors
        return f"sanrig's helper does not compile for {interpreter.label}:\n{reason}"
    return ""


def prepare_found_pythons(tree: Tree, toolchain: Toolchain) -> None:
    """Compile the leak helper for each Python that CMake found.

    Any other compiles it as it starts, within its test's time limit.
    """
    cache = tree.cmake_cache("FILEPATH", "INTERNAL")
    for path in {value for name, value in cache.items() if re.fullmatch(r"(?i)_?python3?_executable", name)}:
        with suppress(UsageError):
            if os.path.isfile(path):
                interpreter = find_interpreter(path, tree.path / "state")
                share_bytecode(tree, interpreter.executable)
                leak_module_obstacle(tree, toolchain, interpreter)
