"""Just enough of Visual Studio's headers and libraries for clang-cl and lld-link to make programs that run."""

import subprocess
from pathlib import Path

from support import ROOT, needs
from support.wine import COMPILER_RT, TOOLS, windows_path

SOURCES = ROOT / "tests/core/platforms/sdk"
MINGW = "x86_64-w64-mingw32-gcc-posix"
_C_LIBRARY = """abort atoi calloc exit free malloc memcpy memset strcmp
    _configure_narrow_argv _crt_atexit _initterm _initterm_e __p___argc __p___argv"""
_CMAKE_ALWAYS_LINKS = "kernel32 user32 gdi32 winspool shell32 ole32 oleaut32 uuid comdlg32 advapi32"

needs_llvm = needs("clang-cl-19", "lld-link-19", "llvm-dlltool-19", "llvm-lib-19", MINGW)


def _run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def import_library(path, dll, functions):
    path.with_suffix(".def").write_text("\n".join([f"LIBRARY {dll}", "EXPORTS", *functions]))
    _run("llvm-dlltool-19", "-m", "i386:x86-64", "-d", path.with_suffix(".def"), "-l", path)
    return path


def make_libraries(folder):
    """What goes on LIB."""
    folder.mkdir(parents=True, exist_ok=True)
    startup, imports = folder / "startup.obj", import_library(folder / "ucrt.lib", "ucrtbase.dll", _C_LIBRARY.split())
    options = ("/c", "/O1", "/GS-", "/Zl", f"/I{SOURCES / 'include'}", f"/Fo{startup}")
    _run("clang-cl-19", *options, "--", SOURCES / "startup.c")
    for name in ("msvcrt", "msvcrtd", "libcmt", "oldnames"):
        _run("llvm-lib-19", f"/out:{folder / name}.lib", startup, imports)
    for name in _CMAKE_ALWAYS_LINKS.split():
        (folder / f"{name}.lib").symlink_to(Path(_run(MINGW, f"-print-file-name=lib{name}.a").strip()).resolve())
    return folder


def make_command_prompt(folder):
    """clang-cl.exe and lld-link.exe, and the variables that Visual Studio's command prompt would set."""
    programs, zig = make_libraries(folder / "lib").with_name("bin"), f"Z:{TOOLS}/ziglang/zig.exe"
    programs.mkdir()
    clang = f"clang --driver-mode=cl -fuse-ld=lld -resource-dir=Z:{COMPILER_RT.parents[1]}"
    for name, command in {"clang-cl": clang, "lld-link": "lld-link", "rc": "rc"}.items():
        _run(MINGW, SOURCES / "forward.c", f'-DTARGET=L"{zig} {command}"', "-o", programs / f"{name}.exe")
    _run(MINGW, SOURCES / "random.c", "-shared", "-ladvapi32", "-o", programs / "bcryptprimitives.dll")
    return {
        "WINEPATH": windows_path(programs),
        "INCLUDE": windows_path(SOURCES / "include"),
        "LIB": windows_path(folder / "lib"),
        "LDFLAGS": "/MANIFEST:NO",  # there is no mt.exe
    }
