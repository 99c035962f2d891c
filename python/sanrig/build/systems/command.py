"""Any other build, from `--build-command`; and `--test-command`, on top of any build."""

import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from sanrig.build.freshness import never_stale
from sanrig.build.result import Build
from sanrig.build.sources.copy import copy_of_root, start_afresh, undo_tests
from sanrig.build.systems.cmake.ctest_discovery import CTest
from sanrig.build.systems.protocols import Kind
from sanrig.build.workspace import Workspace
from sanrig.core import files
from sanrig.core.events import Remark
from sanrig.core.frozen import frozen
from sanrig.core.model import Problem
from sanrig.core.platforms import HOST
from sanrig.frameworks.suite import Rules, Suite, Test
from sanrig.runners.script import Script
from sanrig.settings import Settings

_SIMPLE_COMMAND = re.compile(r"[\w.+/-]*/[\w.+-]+( +[\w.,:=+/@%-]+)* *")


class OwnBuild:
    def __init__(self, workspace: Workspace) -> None:
        workspace.require_plain_compilers("a command of your own")
        self._workspace, self._tree = workspace, workspace.tree
        self._command = workspace.request.settings.build_command or workspace.project.guessed_build
        self._copy = workspace.source_copy()

    def configure(self) -> None:
        self._copy.refresh(files.digest(self._command, self._workspace.defines, self._workspace.variables))

    def has_tests(self) -> bool:
        return True

    def test_switches(self) -> list[tuple[str, str]]:
        return []

    def build(self) -> None:
        """Run the build command.

        It runs every time and may build in a new folder, so everything but sources and objects is removed first.
        """
        self.configure()
        self._tree.announce("Building")
        hint = ""
        if self._workspace.project.guessed_build:
            self._tree.emit(
                Remark(f"[{self._tree.profile}] No build file makes the tests, so sanrig runs: {self._command}")
            )
            hint = "That command was a guess. --build-command replaces it."
        root = self._copy.root
        env = {**self._workspace.env, **self._workspace.defines, "PWD": str(root)}
        self._tree.state("built").unlink(missing_ok=True)
        self._copy.discard_outputs(keep_objects=True)
        with self._copy.building(), never_stale(self._tree):
            self._tree.run("The build", _in_shell(self._command), env, root, hint)
        files.remember(self._tree.state("built"), "", True)

    def result(self) -> Build | None:
        if not self._tree.state("built").exists():
            return None
        return self._copy.own_part(self._workspace.inventory())


class RegisteredTests(CTest):
    """The tests registered with CTest, in case the build command has run CMake."""

    def no_tests(self, build: Build) -> Problem:
        return Problem("Nothing says how to run the tests of this build.", "Give --test-command.")


@frozen
class OwnCommand:
    """The `TestSource` of `--test-command`.

    A command that is only a built program is split into its cases. Any other is treated as a runner.
    """

    command: str

    def suites(self, build: Build, settings: Settings, env: Mapping[str, str]) -> list[Suite]:
        built_in = copy_of_root(build)
        folder = self._folder(built_in, build)
        argv, runner, reset = _in_shell(self.command), None, None
        if _SIMPLE_COMMAND.fullmatch(self.command) and build.artifact(folder / self.command.split()[0]):
            argv = tuple(self.command.split())
            reset = partial(undo_tests, build.tree)
        elif HOST.has_shell_scripts:
            runner = Script(self.command, folder, built_in, partial(start_afresh, build))
        variables = {
            "SANRIG_SOURCE_DIR": str(build.project.directory),
            "SANRIG_BINARY_DIR": str(built_in),
            "PATH": os.pathsep.join(_program_folders(build)),
        }
        test = Test(self.command, is_goal=runner is not None)
        rules = Rules(environment=tuple(variables.items()))
        return [Suite(self.command, (test,), argv, folder, rules, runner=runner, reset=reset)]

    def no_tests(self, build: Build) -> Problem:
        return Problem("The test command ran no tests.", "Check --test-command.")

    def _folder(self, built_in: Path, build: Build) -> Path:
        """Return the working folder: the build's, unless the command's first file exists only in the sources."""
        if build.installed:
            return build.project.directory
        for word in re.findall(r"[\w.+/-]*\w[\w.+/-]*", self.command):
            if not os.path.isabs(word) and (built_in / word).is_file():
                break
            if not os.path.isabs(word) and (build.project.directory / word).is_file():
                return build.project.directory
        return built_in


def _program_folders(build: Build) -> list[str]:
    """Return the folders for PATH. The build's come first, or an installed program of that name would be tested."""
    programs = (artifact.path for artifact in build.artifacts if artifact.binary.kind == "program")
    folders = [path.parent.parent if path.parent.name == ".libs" else path.parent for path in programs]
    first = [build.installed.python.parent] if build.installed else []
    return [*(str(files.plain_path(folder)) for folder in dict.fromkeys([*first, *folders])), *os.get_exec_path()]


def _in_shell(command: str) -> tuple[str, ...]:
    return (*HOST.shell, command)


KIND = Kind("build command", lambda root: True, OwnBuild, RegisteredTests(), is_searched=False, builds_in_a_copy=True)
