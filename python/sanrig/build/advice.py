"""Gives hints for a failed step of a build, or for a build with no tests."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sanrig.build.tree import Tree

_TEST_SWITCH = re.compile(r"(?i)(?<!la)test|developer")
_NEGATIVE = re.compile(r"(?i)disable|skip|without|(^|_)no_")
_TRUTH = dict.fromkeys(("ON", "1", "TRUE", "YES"), True) | dict.fromkeys(("OFF", "0", "FALSE", "NO"), False)
_OPTIONAL_PART = re.compile(
    r"(?i)(^|[_-])(docs?|documentation|doxygen|man(pages)?|examples?|samples?|bench(mark)?s?"
    r"|(clang.?)?tidy|clang.?format|cppcheck|lint(ers?|ing)?|static.analy\w+)($|[_-])"
)
_CONDITION = re.compile(r"(?im)^\s*if\s*\(\s*(?:\$\{)?(\w+)\}?\s*\)")
_MISSING_PACKAGE = re.compile(r'Could NOT find (\w+)|package configuration file provided by\s+"(\w+)"')


def turns_tests_on(name: str, is_set: bool) -> bool:
    """Whether flipping this switch might turn the tests on."""
    return bool(_TEST_SWITCH.search(name)) and is_set == bool(_NEGATIVE.search(name))


def test_switches(tree: Tree, root: Path) -> list[tuple[str, str]]:
    """Return the switches that may turn a CMake project's tests on, even variables that it tests but never declares."""
    asked = _CONDITION.findall(os.fsdecode((root / "CMakeLists.txt").read_bytes()))
    switches = dict(_switches(tree))
    switches |= {name: False for name in asked if name not in switches}
    flipped = [(name, is_set) for name, is_set in switches.items() if turns_tests_on(name, is_set)]
    return [(name, "OFF" if is_set else "ON") for name, is_set in flipped]


def no_tests_hint(tree: Tree, root: Path) -> str:
    return "\n".join(filter(None, ["Register tests with add_test(), or give --test-command.", preset_hint(root)]))


def is_optional_part(name: str, is_set: bool) -> bool:
    """Whether flipping this switch leaves out documents, examples, benchmarks or linters."""
    return (
        bool(_OPTIONAL_PART.search(name)) and is_set != bool(_NEGATIVE.search(name)) and not _TEST_SWITCH.search(name)
    )


def optional_parts(tree: Tree) -> dict[str, str]:
    return {name: "OFF" if is_set else "ON" for name, is_set in _switches(tree) if is_optional_part(name, is_set)}


def optional_parts_hint(tree: Tree, output: str) -> str:
    missing = ["".join(names).lower() for names in _MISSING_PACKAGE.findall(output)[-1:]]
    switches = [
        f"-D {name}={'OFF' if is_set else 'ON'}"
        for name, is_set in _switches(tree)
        if is_set != bool(_NEGATIVE.search(name))
        and (_OPTIONAL_PART.search(name) or any(package in name.lower() for package in missing))
    ]
    advice = f"Install what is missing, or leave out a part that needs it: {', '.join(switches)}."
    return advice if switches and missing else ""


def preset_hint(root: Path) -> str:
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        presets = json.loads((root / "CMakePresets.json").read_bytes())["configurePresets"]
        if names := [preset["name"] for preset in presets if not preset.get("hidden")]:
            return f"The project has presets, which --preset applies: {', '.join(names[:12])}."
    return ""


def _switches(tree: Tree) -> Iterator[tuple[str, bool]]:
    """Yield each of the project's switches, and whether it is set."""
    for name, value in tree.cmake_cache("BOOL", "STRING").items():
        if value.upper() in _TRUTH and not name.startswith(("CMAKE_", "CTEST_", "DART_")):
            yield name, _TRUTH[value.upper()]
