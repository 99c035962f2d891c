"""Links miniature ELF, PE and Mach-O files with real tools, and skips the test when a tool is missing."""

import shutil
import subprocess
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import pytest

SOURCE = """\
int pick(int *values, int index) {
  return values[index] + index;
}
int main(int count, char **words) { int value = 0; return pick(&value, count - 1); }
"""
HARDENED = ("-fPIE", "-pie", "-Wl,-z,relro,-z,now,-z,noexecstack,--build-id")
HARDENED_LIBRARY = ("-fPIC", "-shared", HARDENED[2])

# What the C runtime would supply: the load configuration that points Windows at the linker's CFG tables.
_LOAD_CONFIG = """\
    .section .rdata,"dr"
    .globl _load_config_used
    .p2align 3
_load_config_used:
    .long 256
    .fill 124, 1, 0
    .quad __guard_fids_table
    .quad __guard_fids_count
    .long __guard_flags
    .fill 128, 1, 0
"""


def tool(name: str) -> str:
    return shutil.which(f"{name}-19") or shutil.which(name) or pytest.skip(f"{name} is not installed")


def run(name: str, *arguments: str | Path, cwd: Path | None = None) -> str:
    result = subprocess.run([tool(name), *arguments], cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def link(compiler: str, output: Path, *arguments: str | Path) -> Path:
    """Skips when the compiler is there but a runtime or start-up file that these flags need is not."""
    result = subprocess.run([tool(compiler), *arguments, "-o", output], capture_output=True, text=True)
    if any(words in result.stderr for words in ("cannot find", "cannot open", "invalid linker name")):
        pytest.skip(f"{compiler} lacks a part: {result.stderr.splitlines()[0]}")
    assert result.returncode == 0, result.stderr
    return output


def elf(output: Path, *flags: str | Path, compiler: str = "gcc", source: str = SOURCE) -> Path:
    if "linux" not in run(compiler, "-dumpmachine"):
        pytest.skip(f"{compiler} does not build for Linux")
    return link(compiler, output, write(output.with_name(f"{output.name}.c"), source), *flags)


def mingw(output: Path, *flags: str) -> Path:
    return link("x86_64-w64-mingw32-gcc", output, write(output.with_suffix(".c"), SOURCE), *flags)


def pe(
    output: Path, *link_flags: str | Path, compile: Sequence[str] = (), source: str = SOURCE, guard_tables: bool = False
) -> Path:
    """MSVC-style, without an SDK."""
    code = write(output.with_suffix(".c"), source)
    objects = [output.with_suffix(".obj")]
    run("clang-cl", "/c", "/Z7", "/GS-", "/Zl", *compile, f"/Fo{objects[0]}", "--", code)
    if guard_tables:
        assembly = write(output.with_suffix(".s"), _LOAD_CONFIG)
        objects.append(link("clang", output.with_suffix(".cfg.obj"), "--target=x86_64-windows-msvc", "-c", assembly))
    kind = ("/entry:main", "/subsystem:console") if output.suffix == ".exe" else ("/dll", "/noentry")
    run("lld-link", *kind, "/nodefaultlib", f"/out:{output}", *objects, *link_flags)
    return output


def import_library(folder: Path, dll: str, functions: Sequence[str]) -> Path:
    definition = write(folder / f"{dll}.def", "\n".join([f'LIBRARY "{dll}"', "EXPORTS", *functions]))
    run("llvm-dlltool", "-m", "i386:x86-64", "-d", definition, "-l", folder / f"{dll}.lib")
    return folder / f"{dll}.lib"


def pe_calling(output: Path, dll: str, *flags: str | Path, guard_tables: bool = False) -> Path:
    source = "int work(void);\nint call(void) { return work(); }\nvoid *__delayLoadHelper2(void) { return 0; }\n"
    return pe(output, import_library(output.parent, dll, ["work"]), *flags, source=source, guard_tables=guard_tables)


def macho(output: Path, *link_flags: str | Path, compile: Sequence[str] = (), arch: str = "arm64") -> Path:
    code, target = write(output.with_suffix(".c"), SOURCE), f"--target={arch}-apple-macos12"
    compiled = link("clang", output.with_suffix(".o"), target, "-c", "-fno-stack-protector", *compile, code)
    kind = ["-dylib"] if output.suffix == ".dylib" else ["-bundle"] if output.suffix == ".so" else []
    platform = ("-arch", arch, "-platform_version", "macos", "12", "12", "-fixup_chains")
    run("ld64.lld", *platform, *kind, compiled, *link_flags, "-o", output)
    return output


def universal(output: Path, *slices: Path) -> Path:
    run("llvm-lipo", "-create", *slices, "-output", output)
    return output


def wheel(folder: Path, members: Mapping[str, Path | str]) -> Path:
    """An installable wheel of files and texts."""
    path = folder / "demo-1.0-py3-none-any.whl"
    metadata = {
        "demo-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n",
        "demo-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
        "demo-1.0.dist-info/RECORD": "",
    }
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {**members, **metadata}.items():
            if isinstance(content, Path):
                archive.write(content, name)
            else:
                archive.writestr(name, content)
    return path
