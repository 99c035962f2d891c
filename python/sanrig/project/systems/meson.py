"""Meson projects, built with Meson and Ninja from their wheels."""

import json
import os
import re
import shutil
import sys
from collections.abc import Mapping
from importlib.util import find_spec

from sanrig import files
from sanrig.model import Problem
from sanrig.project import advice, meson_tests
from sanrig.project.build import Build
from sanrig.project.builder import Workspace
from sanrig.project.freshness import never_stale
from sanrig.project.interpreter import share_bytecode
from sanrig.project.listed_tests import Listing, listing_file, write_listing
from sanrig.project.systems.protocols import Kind
from sanrig.project.tools import tool

_BUILD_TYPES = {"Debug": "debug", "Release": "release", "RelWithDebInfo": "debugoptimized", "MinSizeRel": "minsize"}
_DEFAULT_OPTIONS = re.compile(rb"default_options\s*:\s*[\[{].*?[\]}]", re.DOTALL)


class Meson:
    def __init__(self, workspace: Workspace) -> None:
        workspace.require_plain_compilers("Meson")
        self._workspace, self._tree = workspace, workspace.tree
        self._env = {**workspace.env, "NINJA": tool("ninja")}

    def configure(self) -> None:
        """Only when the options changed. Ninja itself notices an edited meson.build."""
        options = [f"-D{name}={value}" for name, value in self._options().items()]
        if not (self._tree.native / "build.ninja").is_file():
            self._tree.state("configure").unlink(missing_ok=True)
        files.cached(self._tree.state("configure"), self._key(options), lambda: self._set_up(options))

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
            if entry["type"] in ("boolean", "combo", "feature")
            and entry["value"] in flips
            and ":" not in str(entry["name"])
            and advice.turns_tests_on(str(entry["name"]), is_set=entry["value"] is True)
        ]

    def build(self) -> None:
        self.configure()
        self._tree.announce("Building")
        with never_stale(self._tree):
            self._ninja("The build", "all", "meson-test-prereq")
        if not listing_file(self._tree).exists():
            self._tree.state("tests").unlink(missing_ok=True)
        files.cached(self._tree.state("tests"), files.signature(meson_tests.tests_file(self._tree.native)), self._list)

    def result(self) -> Build | None:
        return self._workspace.inventory() if listing_file(self._tree).is_file() else None

    def _options(self) -> dict[str, str]:
        build_type = self._workspace.profile.build_type or "Debug"  # which keeps the assertions that tests rely on
        return {
            "buildtype": _BUILD_TYPES.get(build_type, "debug"),
            "wrap_mode": "nodownload",  # Meson would download into the user's subprojects/
            **self._workspace.defines,
        }

    def _key(self, options: list[str]) -> str:
        """Meson reads the defaults of options only the first time."""
        root, meson = self._workspace.project.root, find_spec("mesonbuild")
        defaults = _DEFAULT_OPTIONS.findall((root / "meson.build").read_bytes())
        watched = (root / "meson.options", root / "meson_options.txt", (meson and meson.origin) or "")
        return files.digest(options, defaults, [files.signature(path) for path in watched], self._workspace.variables)

    def _set_up(self, options: list[str]) -> bool:
        self._tree.announce("Configuring")
        if self._tree.native.exists():  # neither an option nor a program of the last configuration may live on
            shutil.rmtree(self._tree.native)
        package = find_spec("mesonbuild")
        share_bytecode(self._tree, sys.executable, *((package and package.submodule_search_locations) or ()))
        meson = (sys.executable, "-P", "-m", "mesonbuild.mesonmain")
        folders = (self._tree.native, self._workspace.project.root)
        self._tree.run("The configure step", [*meson, "setup", "--backend=ninja", *options, *folders], self._env)
        return True

    def _ninja(self, what: str, *targets: str) -> None:
        argv = [tool("ninja"), "-j", str(self._workspace.jobs), *targets]
        self._tree.run(what, argv, self._env, cwd=self._tree.native)

    def _introspect(self, topic: str) -> list[Mapping[str, object]]:
        return list(json.loads(os.fsdecode((self._tree.native / "meson-info" / f"intro-{topic}.json").read_bytes())))

    def _list(self) -> bool:
        write_listing(self._tree, meson_tests.read_tests(self._tree.native))
        return True


_NO_TESTS = Problem("The project has no Meson tests.", "Register them with test(), or give --test-command.")
KIND = Kind("meson.build", lambda root: (root / "meson.build").is_file(), Meson, Listing(_NO_TESTS))
