"""Lists the tests that a build has registered with CTest."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sanrig.build.advice import no_tests_hint
from sanrig.build.result import Build
from sanrig.build.systems.cmake import ctest_custom, ctest_presets, driver
from sanrig.build.tools import tool
from sanrig.build.tree import Tree
from sanrig.core import files
from sanrig.core.errors import CannotVouch
from sanrig.core.model import Problem
from sanrig.core.process import Command, capture
from sanrig.frameworks.ctest import read_listing
from sanrig.frameworks.suite import Suite
from sanrig.settings import Settings

TEST_FILE = "CTestTestfile.cmake"
_COMMAND = re.compile(rb"(?m)^[ \t]*(\w+)[ \t]*\(")
_FIXED_COMMANDS = {
    *(b"add_test", b"set_tests_properties", b"set_directory_properties", b"set"),
    *(b"subdirs", b"include", b"if", b"elseif", b"else", b"endif"),
}
_NAMED_FILE = re.compile(rb'(?m)^[ \t]*(subdirs\(|include\(|if\(EXISTS )(?:"([^"$\\]*)"\))?')


class CTest:
    def suites(self, build: Build, settings: Settings, env: Mapping[str, str]) -> list[Suite]:
        """List CTest's tests. `env` is the build's, because ctest may start a test program to list its cases."""
        tree = build.tree
        preset = ctest_presets.test_preset(build.project.root, settings.preset)
        scripts = _fixed_scripts(tree)
        key = files.digest(
            [files.signature(path) for path in (driver.plan_file(tree), driver.built_file(tree))],
            [files.signature(artifact.path) for artifact in build.artifacts],
            preset,
            [files.signature(path) for path in scripts or ()],
        )

        def list_all() -> dict[str, Any]:
            return {str(folder): _list(build, folder, preset, env) for folder in test_roots(tree.native)}

        listings = list_all() if scripts is None else files.cached(tree.state("ctest"), key, list_all)
        build_type = tree.cmake_cache("STRING", "UNINITIALIZED").get("CMAKE_BUILD_TYPE")
        ctest = (tool("ctest"), *(["-C", build_type] if build_type else []))
        suites = [suite for folder, listing in listings.items() for suite in read_listing(listing, Path(folder), ctest)]
        if preset:
            suites = ctest_presets.with_environment(suites, build, preset)
        return ctest_custom.with_hooks(suites, tree)

    def no_tests(self, build: Build) -> Problem:
        return Problem("The project has no CTest tests.", no_tests_hint(build.tree, build.project.root))


def may_have_tests(tree: Tree) -> bool:
    """Return whether the configured project may have tests. An ExternalProject may yet register some in the build."""
    scripts = (path for root in test_roots(tree.native) for path in root.rglob(TEST_FILE))
    if any(re.search(rb"(?m)^ *(add_test|include)\(", path.read_bytes()) for path in scripts):
        return True
    return not any(test_roots(tree.native)) and b"-complete" in driver.plan_file(tree).read_bytes()


def absent_program(tree: Tree, test: str) -> str:
    """Return the program of a test, which ctest's listing leaves out if it cannot be found."""
    scripts = (path for root in test_roots(tree.native) for path in root.rglob(TEST_FILE))
    pattern = rf'(?m)^ *add_test\((?:\[=*\[|")?{re.escape(test)}(?:\]=*\]|")? "([^"]*)"'
    matches = (re.search(pattern, os.fsdecode(path.read_bytes())) for path in scripts)
    return next((match[1] for match in matches if match), "its program")


def is_damaged(tree: Tree) -> bool:
    """Return whether a test file is empty or filled with NULs, as after a crash of the machine."""
    texts = ((root / TEST_FILE).read_bytes() for root in test_roots(tree.native))
    return any(not text or b"\0" in text for text in texts)


def test_roots(folder: Path) -> Iterator[Path]:
    """Yield the topmost folders that have a CTest file.

    enable_testing() may be called only in a subfolder, where plain ctest at the top finds nothing.
    """
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = sorted(name for name in subfolders if name not in ("CMakeFiles", "_deps"))
        if TEST_FILE in names:
            subfolders.clear()
            yield Path(parent)


def _fixed_scripts(tree: Tree) -> list[Path] | None:
    """Return all the scripts that ctest reads for its list.

    Return None if a script computes its tests, which may then change at any time.
    """
    scripts = [root / TEST_FILE for root in test_roots(tree.native)]
    seen = set(scripts)
    for script in scripts:
        text = script.read_bytes() if script.is_file() else b""
        if b"$ENV{" in text or b"NOT EXISTS" in text or not _FIXED_COMMANDS.issuperset(_COMMAND.findall(text)):
            return None
        for command, name in _NAMED_FILE.findall(text):
            if not name:
                return None
            path = Path(os.path.normpath(script.parent / os.fsdecode(name)))
            path = path / TEST_FILE if command == b"subdirs(" else path
            if path not in seen:
                seen.add(path)
                scripts.append(path)
    return scripts


def _list(build: Build, folder: Path, preset: str | None, env: Mapping[str, str]) -> object:
    build_type = build.tree.cmake_cache("STRING", "UNINITIALIZED").get("CMAKE_BUILD_TYPE", "")
    argv = [tool("ctest")]
    if preset:
        argv += ["--preset", preset]
    argv += ["--show-only=json-v1", "--test-dir", str(folder)]
    if build_type:
        argv += ["-C", build_type]
    done = capture(Command(tuple(argv), build.project.root if preset else folder, env), timeout=600)
    try:
        listing, _ = json.JSONDecoder().raw_decode(done.stdout, done.stdout.index('{\n  "'))
    except ValueError as error:
        message = f"ctest could not list the tests:\n{done.stderr.strip()[-2000:]}"
        raise CannotVouch(message, f"Run it yourself in {folder.resolve()}.") from error
    return {"tests": [{key: test[key] for key in test.keys() - {"backtrace"}} for test in listing.get("tests", [])]}
