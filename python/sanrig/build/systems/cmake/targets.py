"""Builds what CTest's tests need and the default target leaves out, as in projects with a `check` target."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from sanrig.build.systems.cmake import driver
from sanrig.build.systems.cmake.ctest_discovery import TEST_FILE, test_roots
from sanrig.build.tools import tool
from sanrig.build.tree import StepFailed, Tree
from sanrig.core import files
from sanrig.core.events import Remark
from sanrig.core.process import Command, capture

_CHECK_TARGETS = ("check", "tests", "build_tests", "build-tests")
# What such a target may also depend on, and no test needs.
_SIDE_TARGET = re.compile(r"(?i)(^|[/_-])(check|run|format|lint|tidy|style|docs?|coverage|valgrind|memcheck)($|[_-])")


def build_for_tests(tree: Tree, env: Mapping[str, str], jobs: int) -> None:
    key = files.digest(files.signature(driver.plan_file(tree)), _CHECK_TARGETS)
    programs, others = files.cached(tree.state("extra-targets"), key, lambda: _extra_targets(tree))
    if programs:
        driver.build(tree, env, jobs, *programs)
    try:
        if others:
            driver.build(tree, env, jobs, *others)
    except StepFailed as failure:  # a test that needs it will fail, and say so
        tree.emit(Remark(f"Not all that the 'check' target depends on was built. {failure.message}"))


def _extra_targets(tree: Tree) -> tuple[list[str], list[str]]:
    """Return the programs that tests name, and whatever else a `check` target depends on."""
    roots = test_roots(tree.native)
    scripts = (path for root in roots for path in root.rglob("*.cmake") if "CMakeFiles" not in path.parts)
    texts = {p: os.fsdecode(p.read_bytes()) for p in scripts if p.name == TEST_FILE or "_include" in p.name}
    if not texts:
        return [], []
    # The old form of add_test names a program relative to its own folder.
    paths = {
        _program(script.parent / word) for script, text in texts.items() for word in re.findall(r'"([^"\n]*)"', text)
    }
    names = set(re.findall(r"add_test\((\S+)_NOT_BUILT", "".join(texts.values())))  # gtest_discover_tests and the like
    linked, needed = _ask_make(tree) if driver.uses_make(tree) else _ask_ninja(tree)
    programs = sorted(target for target, path in linked.items() if _program(path) in paths or path.stem in names)
    others = (target for target in needed if target in linked or not _SIDE_TARGET.search(target))
    return programs, sorted(set(others) - set(programs))


def _program(path: Path) -> str:
    return os.path.normpath(path).removesuffix(".exe")


def _ask_ninja(tree: Tree) -> tuple[dict[str, Path], list[str]]:
    """Return the targets that are not built by default: linked ones with their files, and those that `check` needs."""

    def ask(*question: str) -> str:
        return capture(Command((tool("ninja"), "-t", *question), tree.native)).stdout

    rules = dict(re.findall(r"^(.+): (\S+)$", ask("targets", "all"), re.MULTILINE))
    default = set(ask("inputs", "all").splitlines())
    linked = {name: tree.native / name for name, rule in rules.items() if "_LINKER" in rule and name not in default}
    checks = [name for name in rules if name.rpartition("/")[2] in _CHECK_TARGETS and rules[name] == "phony"]
    commands = [name for name in rules if re.search(rf"(^|/)CMakeFiles/({'|'.join(_CHECK_TARGETS)})$", name)]
    answer = ask("query", *checks, *commands) if checks else ""
    inputs = "".join(re.findall(r"^  input: .*\n((?:    .*\n)*)", answer, re.MULTILINE))
    needed = (line.lstrip(" |") for line in inputs.splitlines())
    return linked, [name for name in needed if name in rules and name not in (*checks, *commands, *default)]


def _ask_make(tree: Tree) -> tuple[dict[str, Path], list[str]]:
    linked = {}
    for script in tree.native.rglob("CMakeFiles/*.dir/link.txt"):
        output = re.search(r' -o ("[^"]+"|\S+)', os.fsdecode(script.read_bytes()))
        if output and not any((folder / "CMakeCache.txt").exists() for folder in _between(tree.native, script)):
            linked[script.parent.stem] = script.parents[2] / output[1].strip('"')
    rule = rf"^\S*CMakeFiles/(?:{'|'.join(_CHECK_TARGETS)})\.dir/all: \S*CMakeFiles/(\S+)\.dir/all$"
    return linked, re.findall(rule, os.fsdecode(driver.plan_file(tree).read_bytes()), re.MULTILINE)


def _between(top: Path, path: Path) -> list[Path]:
    return [folder for folder in path.parents if top in folder.parents]
