"""Routes every compiler call through `inside/launcher/main.py`, so that sanrig has the last word on flags.

There are three routes, so that a project which closes one still takes another: CMake's launcher variables, CC and CXX,
and the compilers' usual names on PATH. All three are in the environment, so they reach ExternalProject, setuptools and
Meson. Windows has only the first: a batch file cannot pass every argument on, nor more than 8,191 characters.
"""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from sanrig.build.injection import fast_path
from sanrig.build.interpreter import can_write_cache
from sanrig.build.own_code import INSIDE
from sanrig.build.steps import journal_folder
from sanrig.build.tools import tool
from sanrig.build.tree import Tree
from sanrig.checkers.options import as_builds_own
from sanrig.checkers.sanitizers import occasions
from sanrig.core import files, owned
from sanrig.core.errors import CannotVouch
from sanrig.core.platforms import HOST
from sanrig.inside.launcher import versions
from sanrig.inside.launcher.policy import FlagPolicy, LauncherPolicy
from sanrig.toolchain import FlagSet, Stage, Toolchain

_LINK_GUARD = [sys.executable, "-P", "-m", "sanrig.build.injection.link_guard"]
_USUAL_NAMES = {"gcc": ("gcc", "g++"), "clang": ("clang", "clang++")}
_LANGUAGES = ("C", "CXX", "CUDA")
_STEPS = ("COMPILER", "LINKER")
# pybind11 and others strip after the link. This keeps the symbols, and copies the file if -o asks for another.
_STRIP = """#!/bin/sh
copy=
for word; do
  if [ "$previous" = -o ]; then copy=$word; elif [ -f "$word" ]; then original=$word; fi
  previous=$word
done
[ -z "$copy" ] || [ "$copy" -ef "$original" ] || cp "$original" "$copy"
"""


def policy(flags: FlagSet, toolchain: Toolchain | None = None) -> FlagPolicy:
    return {
        "dialect": ["msvc" if toolchain and toolchain.is_msvc_like else "gnu"],
        "target": flags.words(Stage.TARGET),
        "default": flags.words(Stage.DEFAULT),
        "compile": flags.words(Stage.COMPILE, Stage.BOTH),
        "link": flags.words(Stage.LINK, Stage.BOTH),
        "program": flags.words(Stage.PROGRAM),
        "objects": [],
        "library-objects": [],
        "cuda": flags.words(Stage.CUDA),
        "drop": flags.words(Stage.DROP),
    }


def inject(
    tree: Tree,
    toolchain: Toolchain,
    flags: FlagSet,
    use_cache: bool,
    objects: Sequence[str],
    library_objects: Sequence[str] = (),
) -> dict[str, str]:
    """Write the launcher's files, and return the environment to build in.

    `objects` are added to the link of each program, and `library_objects` to that of each shared library.
    """
    folder, policy_file = tree.path / "bin", tree.path / "policy.json"
    wrappers = _wrappers(folder, toolchain)
    # ccache takes clang-cl-19 for a gcc, and then writes its object to the wrong place.
    may_cache = use_cache and not toolchain.is_msvc_like and can_write_cache("ccache", "CCACHE_DIR")
    cache = shutil.which("ccache") if may_cache else None
    rules: LauncherPolicy = {
        **policy(flags, toolchain),
        "objects": list(objects),
        "library-objects": list(library_objects),
        "journal": [str(journal_folder(tree))],
        "cache": [cache] if cache else [],
        "wrappers": [str(path) for path in wrappers],
        "compilers": [json.dumps(command) for command in wrappers.values()],
        "guard": _LINK_GUARD if toolchain.platform.uses_dlls else [],
        "after-link": _dsymutil(toolchain) if toolchain.platform.uses_dsyms else [],
    }
    files.update_text(policy_file, json.dumps(rules, indent=1))
    journal_folder(tree).mkdir(exist_ok=True)
    _forget_old_versions(tree)
    launch = (sys.executable, "-I", "-S", str(INSIDE / "launcher" / "launch.py"), str(policy_file))
    launcher = _write_scripts(folder, launch, rules, wrappers) if HOST.has_shell_scripts else ";".join(launch)
    launchers = {f"CMAKE_{language}_{step}_LAUNCHER": launcher for language in _LANGUAGES for step in _STEPS}
    return {**os.environ, **launchers, **_variables(tree, toolchain), "CCACHE_EXTRAFILES": str(policy_file)}


def _forget_old_versions(tree: Tree) -> None:
    """Remove the old versions of binaries that have been linked again. Only a run's own reports need them."""
    for path in list((tree.path / versions.FOLDER).glob("*/*/*")):
        if path.stat().st_nlink == 1:
            owned.discard(path.parent)


def _write_scripts(
    folder: Path, launch: tuple[str, ...], rules: LauncherPolicy, wrappers: dict[Path, tuple[str, ...]]
) -> str:
    """Write the launcher's script and the wrappers. Return the launcher's path."""
    files.write_executable(folder / "launch", fast_path.script(launch, rules, folder, wrappers))
    files.write_executable(folder / "strip", _STRIP)
    for path, command in wrappers.items():
        _write_script(path, (str(folder / "launch"), *command))
    for name in ("cmake", "ctest", "ninja"):
        _write_script(folder / name, (tool(name),))
    return str(folder / "launch")


def _dsymutil(toolchain: Toolchain) -> list[str]:
    """Find dsymutil, which gathers the debug information that a Mach-O file only points at into a dSYM bundle."""
    folder = str(Path(toolchain.cc[0]).resolve().parent)
    if path := shutil.which("dsymutil", path=folder) or shutil.which("dsymutil"):
        return [path]
    raise CannotVouch("dsymutil was not found, so reports would have no lines.", "Install Xcode's tools, or LLVM.")


def _wrappers(folder: Path, toolchain: Toolchain) -> dict[Path, tuple[str, ...]]:
    # A toolchain file names its own compilers, and those on PATH may be for host tools.
    if toolchain.file or not HOST.has_shell_scripts:
        return {}
    c_name, cxx_name = _USUAL_NAMES[toolchain.family]
    commands = {"cc": toolchain.cc, "c++": toolchain.cxx, c_name: toolchain.cc, cxx_name: toolchain.cxx}
    if fortran := _gfortran(toolchain):
        commands |= {"gfortran": (fortran,), "f95": (fortran,)}
    return {folder / name: command for name, command in commands.items()}


def _gfortran(toolchain: Toolchain) -> str | None:
    """Find the gfortran that belongs to this gcc, and so brings the same sanitizer runtime."""
    gcc = Path(toolchain.cc[0]).resolve()
    if "gcc" not in gcc.name:
        return None
    return shutil.which(str(gcc.with_name(gcc.name.replace("gcc", "gfortran"))))


def _variables(tree: Tree, toolchain: Toolchain) -> dict[str, str]:
    folder = tree.path / "bin"
    variables = {
        **as_builds_own(occasions.IN_A_BUILD),
        **toolchain.emulator_env,
        "PATH": os.pathsep.join([str(folder), *os.get_exec_path()]),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(tree.inside), os.environ.get("PYTHONPATH")])),
        "PYTHONPYCACHEPREFIX": str(tree.bytecode),
        "CMAKE_GENERATOR": "Ninja",
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # CMake 4 refuses projects that ask for less
    }
    if toolchain.platform.uses_dlls:
        name = toolchain.loader.search
        variables[name] = ";".join(filter(None, [*toolchain.dll_folders, variables.get(name, os.getenv(name))]))
    return variables if toolchain.file else variables | _compiler_variables(folder, toolchain)


def _compiler_variables(folder: Path, toolchain: Toolchain) -> dict[str, str]:
    # nvcc's host compiler must bring the same sanitizer runtime as the rest.
    variables = {"CUDAHOSTCXX": os.environ.get("CUDAHOSTCXX", toolchain.cxx[0])}
    if not HOST.has_shell_scripts:
        return variables | {"CC": HOST.join_command(toolchain.cc), "CXX": HOST.join_command(toolchain.cxx)}
    cc, cxx = (folder / name for name in _USUAL_NAMES[toolchain.family])
    module = toolchain.platform.module_link_flags
    return variables | {"CC": str(cc), "CXX": str(cxx), "LDSHARED": f"{cc} {module}", "LDCXXSHARED": f"{cxx} {module}"}


def _write_script(path: Path, command: tuple[str, ...]) -> None:
    files.write_executable(path, f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
