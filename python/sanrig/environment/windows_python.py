"""Gives a package's environment on Windows a python.exe that loads ASan before the interpreter.

ASan replaces the C library's allocator when its DLL is loaded. If an import does that, Python already holds blocks
from the old allocator, and ASan calls the first `realloc` of one a bad free. Windows has no LD_PRELOAD to prevent it.
"""

import os
import shutil
import struct
from pathlib import Path

from sanrig.build.own_code import INSIDE
from sanrig.build.result import Build
from sanrig.build.tree import first_error
from sanrig.core import files
from sanrig.core.errors import CannotVouch
from sanrig.core.process import Command, capture
from sanrig.toolchain import Toolchain

SOURCE = INSIDE / "native" / "windows_python.c"
STACK_BYTES = 16 << 20  # python.exe reserves 2 to 4 MiB, and frames are larger under ASan
_ASK = """
import ctypes, sys
name = ctypes.create_unicode_buffer(32768)
ctypes.windll.kernel32.GetModuleFileNameW(ctypes.c_void_p(sys.dllhandle), name, len(name))
sys.stdout.buffer.write(name.value.encode())
"""


def load_runtime_first(build: Build, python: Path, runtime: str) -> None:
    """Replace the virtual environment's `python`, which only starts the real one, with one that loads the runtime."""
    state = build.tree.state("windows-python")
    folder = build.tree.inside / "windows-python"
    inputs = (files.signature(SOURCE), runtime)
    if files.recall(state, files.digest(inputs, files.signature(python))):
        return
    files.write_text(folder / "paths.h", _define("RUNTIME", runtime) + _define("PYTHON", _python_dll(python)))
    done = capture(Command(compile_command(build.toolchain), folder))
    if done.returncode:
        message = f"sanrig's python.exe does not compile:\n{first_error(done.stdout + done.stderr, 4)}"
        raise CannotVouch(message, "Check that the compiler can link kernel32 and shell32.")
    shutil.copyfile(folder / "python.exe", python)
    files.remember(state, files.digest(inputs, files.signature(python)), True)


def compile_command(toolchain: Toolchain) -> tuple[str, ...]:
    if toolchain.is_msvc_like:
        linking = ("/link", f"/STACK:{STACK_BYTES}", "kernel32.lib", "shell32.lib", *toolchain.link_flags)
        return (*toolchain.cc, "/nologo", "/MD", "/I.", f"/Tc{SOURCE}", "/Fepython.exe", *linking)
    return (*toolchain.cc, "-I.", str(SOURCE), "-o", "python.exe", f"-Wl,--stack,{STACK_BYTES}", *toolchain.link_flags)


def _python_dll(python: Path) -> str:
    done = capture(Command((str(python), "-I", "-S", "-c", _ASK)))
    if not os.path.isfile(done.stdout):
        raise CannotVouch(f"{python} does not name its DLL. {done.stderr[-400:]}".strip(), "Give --python a CPython.")
    return done.stdout


def _define(name: str, path: str) -> str:
    """Define a path as UTF-16 code units, because compilers differ on the encoding of a source file."""
    units = struct.iter_unpack("<H", os.path.normpath(path).encode("utf-16-le", "surrogatepass"))
    return f"#define {name} {', '.join(str(unit) for (unit,) in units)}\n"
