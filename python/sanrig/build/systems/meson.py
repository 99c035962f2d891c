"""Meson projects, built with Meson and Ninja from their wheels."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from sanrig.build import advice
from sanrig.build.freshness import never_stale
from sanrig.build.interpreter import share_bytecode
from sanrig.build.result import Build
from sanrig.build.sources.changes import file_names, has_changed
from sanrig.build.steps import KEPT_DEPFILES
from sanrig.build.systems.protocols import Kind
from sanrig.build.systems.runner_file import listing_file, read_listing, write_listing
from sanrig.build.tools import tool
from sanrig.build.tree import first_error
from sanrig.build.workspace import Workspace
from sanrig.core import files, owned
from sanrig.core.errors import CannotVouch
from sanrig.core.model import Problem
from sanrig.core.platforms import HOST
from sanrig.core.process import Command, capture
from sanrig.frameworks.suite import Rules, Suite, Test
from sanrig.inside.launcher.journal import stamp
from sanrig.runners.meson import MAIN, MesonTest
from sanrig.settings import Settings

_MESON = (sys.executable, "-P", "-m", "mesonbuild.mesonmain")
_BUILD_TYPES = {"Debug": "debug", "Release": "release", "RelWithDebInfo": "debugoptimized", "MinSizeRel": "minsize"}
_SWITCH_TYPES = ("boolean", "combo", "feature")
_READS_SOURCES = re.compile(rb"run_command|\.(exists|is_file|is_dir)\(")
_DEFAULT_OPTIONS = re.compile(rb"default_options\s*:\s*[\[{].*?[\]}]", re.DOTALL)


class Meson:
    def __init__(self, workspace: Workspace) -> None:
        workspace.require_plain_compilers("Meson")
        self._workspace, self._tree = workspace, workspace.tree
        self._env = {**workspace.env, "NINJA": tool("ninja")}
        self._keep_from_submodules()

    def configure(self) -> None:
        """Run `meson setup` if the options changed. Ninja itself notices an edited meson.build."""
        options = [f"-D{name}={value}" for name, value in self._options().items()]
        if not (self._tree.native / "build.ninja").is_file():
            self._tree.state("configure").unlink(missing_ok=True)
        files.cached(self._tree.state("configure"), self._key(options), lambda: self._set_up(options))
        self._follow_commands()

    def has_tests(self) -> bool:
        if not self._introspect("tests"):
            self._ninja("The configure step", "build.ninja")
        return bool(self._introspect("tests"))

    def test_switches(self) -> list[tuple[str, str]]:
        options = (entry for entry in self._introspect("buildoptions") if entry["section"] == "user")
        flips = {True: "false", False: "true", "disabled": "enabled", "auto": "enabled"}
        return [
            (str(entry["name"]), flips[entry["value"]])
            for entry in options
            if entry["type"] in _SWITCH_TYPES
            and entry["value"] in flips
            and ":" not in str(entry["name"])
            and _turns_tests_on(entry)
        ]

    def build(self) -> None:
        self.configure()
        self._tree.announce("Building")
        with never_stale(self._tree):
            self._ninja("The build", "all", "meson-test-prereq")
        if not listing_file(self._tree).exists():
            self._tree.state("tests").unlink(missing_ok=True)
        tests_file = self._tree.native / "meson-private" / "meson_test_setup.dat"
        files.cached(self._tree.state("tests"), files.signature(tests_file), self._list)

    def result(self) -> Build | None:
        return self._workspace.inventory() if listing_file(self._tree).is_file() else None

    def _keep_from_submodules(self) -> None:
        """Keep Meson from running `git submodule update` and `git checkout` in the user's subprojects.

        It does that whatever `wrap_mode` says, but only if git first tells it that the folder is a submodule.
        """
        git, stand_in = shutil.which("git"), self._tree.path / "bin" / "git"
        if git and HOST.has_shell_scripts and "wrap_mode" not in self._workspace.defines and git != str(stand_in):
            script = f'#!/bin/sh\n[ "$*" != "submodule status ." ] && exec {shlex.quote(git)} "$@"\n'
            files.write_executable(stand_in, script)
        elif git != str(stand_in):
            stand_in.unlink(missing_ok=True)

    def _options(self) -> dict[str, str]:
        build_type = self._workspace.profile.build_type or "Debug"  # which keeps the assertions that tests rely on
        return {
            "buildtype": _BUILD_TYPES.get(build_type, "debug"),
            "wrap_mode": "nodownload",  # Meson would download into the user's subprojects/
            **self._workspace.defines,
        }

    def _key(self, options: list[str]) -> str:
        """Return the cache key of the setup. It covers the options' defaults, which Meson reads only the first time."""
        root, meson = self._workspace.project.root, find_spec("mesonbuild")
        defaults = _DEFAULT_OPTIONS.findall((root / "meson.build").read_bytes())
        watched = (root / "meson.options", root / "meson_options.txt", (meson and meson.origin) or "")
        return files.digest(options, defaults, [files.signature(path) for path in watched], self._workspace.variables)

    def _set_up(self, options: list[str]) -> bool:
        self._tree.announce("Configuring")
        owned.discard(self._tree.native)  # neither an option nor a program of the last configuration may live on
        package = find_spec("mesonbuild")
        share_bytecode(self._tree, sys.executable, *((package and package.submodule_search_locations) or ()))
        folders = (self._tree.native, self._workspace.project.root)
        self._tree.run("The configure step", [*_MESON, "setup", "--backend=ninja", *options, *folders], self._env)
        return True

    def _follow_commands(self) -> None:
        """Make Meson configure again after a change of files, if the project runs commands or tests for files.

        A command that lists a folder or reads a file may give other tests, and Meson would not run it again.
        """
        names = list(file_names(self._workspace.project))
        scripts = (Path(name) for name in names if os.path.basename(name) == "meson.build")
        if not any(_READS_SOURCES.search(path.read_bytes()) for path in scripts):
            return
        if has_changed(self._tree, "file-names", (f"{name} {stamp(name)}" for name in names)):
            os.utime(self._tree.native / "build.ninja", (1, 1))

    def _ninja(self, what: str, *targets: str) -> None:
        argv = [tool("ninja"), "-j", str(self._workspace.jobs), "-d", "keepdepfile", *targets]
        self._tree.run(what, argv, {**self._env, KEPT_DEPFILES: str(self._tree.native)}, cwd=self._tree.native)

    def _introspect(self, topic: str) -> list[Mapping[str, object]]:
        return list(json.loads(os.fsdecode((self._tree.native / "meson-info" / f"intro-{topic}.json").read_bytes())))

    def _list(self) -> bool:
        done = capture(Command((*MAIN, "--list", "--no-rebuild", "-C", str(self._tree.native))))
        if done.returncode:
            message = f"Meson cannot list the tests:\n{first_error(done.stdout + done.stderr)}"
            raise CannotVouch(message, "Check that 'meson test --list' works.")
        labels = json.loads(done.stdout.splitlines()[-1])
        write_listing(self._tree, {"tests": [{"id": name, "labels": each} for name, each in labels.items()]})
        return True


def _turns_tests_on(option: Mapping[str, object]) -> bool:
    is_set = option["value"] is True
    says_so = not is_set and re.match(r"(?i)(build|enable|compile) .*\btest", str(option["description"])) is not None
    return says_so or advice.turns_tests_on(str(option["name"]), is_set)


def _optional_parts(workspace: Workspace) -> dict[str, str]:
    """Ask Meson for the options in the sources, since a setup that has failed leaves no list of them."""
    script = workspace.project.root / "meson.build"
    done = capture(Command((*_MESON, "introspect", "--buildoptions", str(script)), workspace.tree.path, workspace.env))
    options = [] if done.returncode else json.loads(done.stdout.splitlines()[-1])
    off = {True: "false", "enabled": "disabled"}
    switches = (entry for entry in options if entry["section"] == "user" and entry["type"] in _SWITCH_TYPES)
    return {
        entry["name"]: off[entry["value"]]
        for entry in switches
        if entry["value"] in off and advice.is_optional_part(entry["name"], is_set=True)
    }


class MesonTests:
    """The `TestSource` of a Meson project."""

    def suites(self, build: Build, settings: Settings, env: Mapping[str, str]) -> list[Suite]:
        tests = tuple(Test(test["id"], labels=frozenset(test["labels"])) for test in read_listing(build.tree)["tests"])
        runner = MesonTest(build.tree.native, [test.id for test in tests])
        suite = Suite("meson test", tests, ("meson", "test"), build.tree.native, Rules(serial=True), runner=runner)
        return [suite] if tests else []

    def no_tests(self, build: Build) -> Problem:
        return Problem("The project has no Meson tests.", "Register them with test(), or give --test-command.")


def _is_root(folder: Path) -> bool:
    """Return whether this is the top folder. Each subfolder has a meson.build too, but only one calls project()."""
    path = folder / "meson.build"
    return path.is_file() and re.search(rb"(?m)^[^#\n]*\bproject\s*\(", path.read_bytes()) is not None


KIND = Kind("meson.build", _is_root, Meson, MesonTests(), optional_parts=_optional_parts)
