"""CMake projects, with the tests that they register with CTest."""

import os
import re
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from sanrig.build import advice
from sanrig.build.project import Project, is_side_folder
from sanrig.build.result import Build
from sanrig.build.sources.changes import file_names
from sanrig.build.systems.cmake import ctest_discovery, driver, gtest_discovery, sources, targets
from sanrig.build.systems.protocols import Kind
from sanrig.build.tree import StepFailed
from sanrig.build.workspace import Workspace
from sanrig.core import files, owned
from sanrig.core.events import Remark
from sanrig.core.frozen import frozen
from sanrig.core.platforms import HOST

# An ExternalProject's library without BYPRODUCTS, $(MAKE) in a command, or two rules for one file.
_NEEDS_MAKE = re.compile(
    r"no known rule to make it|bad \$-escape|multiple rules generate|dependency cycle|MAKE: not found"
)


_NEEDS_CMAKE_3 = re.compile(
    r"LOCATION property may not be read|may not be set to\s+OLD|should not be called; see CMP00"
)
_FORCES_TESTING = "forces-testing"


@frozen
class CMake:
    workspace: Workspace

    def configure(self) -> None:
        self._with_either_tool(self._configure)

    def has_tests(self) -> bool:
        tree = self.workspace.tree
        if ctest_discovery.is_damaged(tree):
            tree.state("configure").unlink(missing_ok=True)
            self.configure()
        elif not ctest_discovery.may_have_tests(tree):
            driver.regenerate(tree, self.workspace.env)
            if not tree.state(_FORCES_TESTING).exists() and _forgets_enable_testing(self.workspace.project):
                files.remember(tree.state(_FORCES_TESTING), "", True)
                self.configure()
        return ctest_discovery.may_have_tests(tree)

    def test_switches(self) -> list[tuple[str, str]]:
        return advice.test_switches(self.workspace.tree, self.workspace.project.root)

    def build(self) -> None:
        self._with_either_tool(self._build)

    def result(self) -> Build | None:
        tree = self.workspace.tree
        if not driver.built_file(tree).is_file():
            return None
        return self.workspace.inventory(driver.outside_outputs(tree))

    def _configure(self) -> None:
        tree = self.workspace.tree
        try:
            driver.configure(self.workspace, self._defines())
        except StepFailed as failure:
            if not _NEEDS_CMAKE_3.search(failure.output) or not driver.switch_to_cmake_3(tree):
                raise
            tree.emit(Remark(f"[{tree.profile}] CMake 4 cannot read this project, so sanrig uses CMake 3."))
            driver.configure(self.workspace, self._defines())
        self._check_compilers()

    def _build(self) -> None:
        space = self.workspace
        self._configure()
        sources.follow(space)
        gtest_discovery.speed_up(space.tree, space.env)
        driver.build(space.tree, space.env, space.jobs)
        targets.build_for_tests(space.tree, space.env, space.jobs)

    def _with_either_tool(self, step: Callable[[], None]) -> None:
        tree = self.workspace.tree
        try:
            step()
        except StepFailed as failure:
            has_make = HOST.has_shell_scripts and shutil.which("make")
            if driver.uses_make(tree) or not has_make or not _NEEDS_MAKE.search(failure.output):
                raise
            tree.emit(Remark(f"[{tree.profile}] Ninja cannot build this project, so sanrig uses Make."))
            driver.switch_to_make(tree)
            try:
                step()
            except StepFailed:
                tree.state("uses-make").unlink()  # the fault was the project's, and Ninja may do once it is mended
                owned.discard(tree.native)
                raise

    def _defines(self) -> dict[str, str]:
        # Debug keeps the assertions that tests rely on.
        defines = driver.defines(self.workspace, build_type="Debug")
        if self.workspace.tree.state(_FORCES_TESTING).exists():
            defines |= {"CMAKE_TESTING_ENABLED": "1"}  # which is all that enable_testing() sets
        if interpreter := self.workspace.interpreter:
            return {f"{name}_EXECUTABLE": interpreter.executable for name in ("Python", "Python3", "PYTHON")} | defines
        return defines

    def _check_compilers(self) -> None:
        """Switch to the compiler that the project or a preset sets, since the flags and the runtime must match it."""
        tree, toolchain = self.workspace.tree, self.workspace.toolchain
        ours = {os.path.realpath(command[0]) for command in (toolchain.cc, toolchain.cxx)}
        forced = {
            language: shlex.join(command)
            for language, command in driver.compilers_in(tree.native).items()
            if os.path.realpath(command[0]) not in ours and not Path(command[0]).is_relative_to(tree.path)
        }
        self.workspace.restart_with_compilers(forced)


def _forgets_enable_testing(project: Project) -> bool:
    """Whether the project calls add_test() and never enable_testing(), without which CTest sees no test."""
    names = (name for name in file_names(project) if name.endswith(("CMakeLists.txt", ".cmake")))
    own = (
        Path(name) for name in names if not any(map(is_side_folder, Path(os.path.relpath(name, project.root)).parents))
    )
    text = b"\n".join(path.read_bytes() for path in own if path.is_file())
    enables = re.search(rb"(?im)^\s*(enable_testing\s*\(|include\s*\(\s*CTest\s*\))", text)
    return not enables and re.search(rb"(?im)^\s*(add_test|\w+_discover_tests|gtest_add_tests)\s*\(", text) is not None


def _is_whole_project(root: Path) -> bool:
    """Whether the file is more than a part for another's build, as a component of an embedded SDK is."""
    text = (root / "CMakeLists.txt").read_bytes()
    is_component = re.search(rb"(?im)^\s*(register_component|idf_component_register|zephyr_\w+)\s*\(", text)
    return not is_component or re.search(rb"(?im)^\s*project\s*\(", text) is not None


KIND = Kind(
    "CMakeLists.txt",
    lambda root: (root / "CMakeLists.txt").is_file(),
    CMake,
    ctest_discovery.CTest(),
    _is_whole_project,
    optional_parts=lambda workspace: advice.optional_parts(workspace.tree),
)
