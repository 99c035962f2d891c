"""Configures and builds a CMake project with Ninja, or with Make where Ninja cannot."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sanrig.build.advice import optional_parts_hint, preset_hint
from sanrig.build.freshness import never_stale
from sanrig.build.inventory import may_be_linked
from sanrig.build.steps import KEPT_DEPFILES
from sanrig.build.tools import tool
from sanrig.build.tree import Tree
from sanrig.build.workspace import Workspace
from sanrig.core import files, owned
from sanrig.core.process import Command, capture


def defines(workspace: Workspace, build_type: str) -> dict[str, str]:
    """Return the -D options for CMake. `build_type` applies unless the profile or the user names one."""
    ours = {"CMAKE_BUILD_TYPE": workspace.profile.build_type or build_type}
    if toolchain_file := workspace.request.settings.toolchain:
        ours["CMAKE_TOOLCHAIN_FILE"] = str(toolchain_file)
    compilers = ("CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER")  # these reach the build as CC and CXX
    return {name: value for name, value in (ours | workspace.defines).items() if name not in compilers}


def configure(workspace: Workspace, defines: Mapping[str, str]) -> None:
    """Run CMake if the options changed. The build tool itself notices an edited CMakeLists.txt."""
    tree, root, preset = workspace.tree, workspace.project.root, workspace.request.settings.preset
    generator = ["-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={tool('ninja')}"]
    if uses_make(tree):
        generator = ["-G", "Unix Makefiles"]
    argv = [
        files.recall(tree.state("cmake-3"), "") or tool("cmake"),
        *(["--preset", preset] if preset else []),
        *("-S", str(files.plain_path(root)), "-B", str(tree.native), *generator),
        *(f"-D{name}={value}" for name, value in defines.items()),
    ]

    def hint(output: str) -> str:
        return " ".join(filter(None, [optional_parts_hint(tree, output), "" if preset else preset_hint(root)]))

    def run() -> bool:
        tree.announce("Configuring")
        _forget_programs(tree)
        forget_options(tree)
        tree.run("The configure step", argv, _with_generator(tree, workspace.env), hint=hint)
        return True

    if not plan_file(tree).is_file() or not (tree.native / "CMakeCache.txt").is_file():
        tree.state("configure").unlink(missing_ok=True)
    presets = [files.signature(root / name) for name in ("CMakePresets.json", "CMakeUserPresets.json")]
    files.cached(tree.state("configure"), files.digest(argv, presets, workspace.variables), run)


def switch_to_cmake_3(tree: Tree) -> bool:
    """Use a CMake 3 from PATH from now on, as it still has the oldest policies. False if there is none."""
    for path in filter(None, (shutil.which("cmake", path=folder) for folder in os.get_exec_path())):
        if "version 3." in capture(Command((path, "--version"))).stdout:
            owned.discard(tree.native)
            files.remember(tree.state("cmake-3"), "", path)
            return True
    return False


def uses_make(tree: Tree) -> bool:
    return tree.state("uses-make").exists()


def switch_to_make(tree: Tree) -> None:
    owned.discard(tree.native)
    files.remember(tree.state("uses-make"), "", True)


def plan_file(tree: Tree) -> Path:
    """Return the generated file that is written anew whenever CMake runs."""
    return tree.native / ("CMakeFiles/Makefile2" if uses_make(tree) else "build.ninja")


def built_file(tree: Tree) -> Path:
    """Return a file that exists once a build has run."""
    return tree.native / ".ninja_log"


def _with_generator(tree: Tree, env: Mapping[str, str]) -> Mapping[str, str]:
    return {**env, "CMAKE_GENERATOR": "Unix Makefiles"} if uses_make(tree) else env


def forget_options(tree: Tree) -> None:
    """Remove CMake's cache, so that an option which is no longer given has no effect. Compiled objects stay."""
    (tree.native / "CMakeCache.txt").unlink(missing_ok=True)


def _forget_programs(tree: Tree) -> None:
    """Remove the linked programs, since some may be made only with other options. Linking again is quick."""
    if uses_make(tree):
        owned.discard(tree.native)
    for path in _logged_outputs(tree):
        if path.is_relative_to(tree.native) and may_be_linked(str(path)):
            path.unlink()


def regenerate(tree: Tree, env: Mapping[str, str]) -> None:
    """Let CMake run again if its files have changed."""
    with never_stale(tree):
        target = "cmake_check_build_system" if uses_make(tree) else "build.ninja"
        tree.run("The configure step", [_tool(tree), target], env, tree.native)


def _tool(tree: Tree) -> str:
    return "make" if uses_make(tree) else tool("ninja")


def build(tree: Tree, env: Mapping[str, str], jobs: int, *targets: str) -> None:
    tree.announce("Building")
    _outdate_foreign_outputs(tree)
    env = {**_with_generator(tree, env), "CMAKE_BUILD_PARALLEL_LEVEL": str(jobs)}
    argv = [_tool(tree), f"-j{jobs}"]
    if not uses_make(tree):
        argv += ["-d", "keepdepfile"]
        env[KEPT_DEPFILES] = str(tree.native)
    with never_stale(tree):
        tree.run("The build", [*argv, *targets], env, cwd=tree.native)
    if not built_file(tree).exists():  # there was nothing for Ninja to build, and that has been done
        built_file(tree).touch()
    if outputs := outside_outputs(tree):
        files.remember(tree.state("outside"), "", {str(path): files.signature(path) for path in outputs})


def outside_outputs(tree: Tree) -> list[Path]:
    """Return the binaries that the project writes outside its build folder, such as into its own bin/."""
    paths = _logged_outputs(tree, r"(?:/|\.\./|\w:)")
    return [path for path in paths if not path.is_relative_to(tree.native) and may_be_linked(str(path))]


def _logged_outputs(tree: Tree, start: str = "") -> list[Path]:
    with suppress(OSError):
        text = os.fsdecode(built_file(tree).read_bytes())
        names = set(re.findall(rf"^\d+\t\d+\t\d+\t(?!CMakeFiles)({start}.*)\t", text, re.MULTILINE))
        return [Path(os.path.normpath(tree.native / name)) for name in names]
    return []


def _outdate_foreign_outputs(tree: Tree) -> None:
    """Backdate the outside outputs that another profile has overwritten, or Ninja would take them for up to date."""
    for path, signature in (files.recall(tree.state("outside"), "") or {}).items():
        if files.signature(path) not in (signature, "absent"):
            os.utime(path, (1, 1))


def compilers_in(folder: Path) -> dict[str, tuple[str, ...]]:
    """Return the commands that a configured folder uses for C and for CXX."""
    found = {}
    for path in sorted(folder.glob("CMakeFiles/[0-9]*/CMakeC*Compiler.cmake"), key=os.path.getmtime):
        text = os.fsdecode(path.read_bytes())
        if match := re.match(r'set\(CMAKE_(C|CXX)_COMPILER "(.+)"\)\nset\(\w+_ARG1 "(.*)"\)', text):
            found[match[1]] = (match[2], *match[3].split())
    return found
