"""Finds the test preset that goes with a configure preset. CTest applies its filters. See cmake-presets(7)."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sanrig.build.result import Build
from sanrig.build.tools import tool
from sanrig.core import files
from sanrig.core.errors import CannotVouch
from sanrig.core.process import Command, capture
from sanrig.frameworks.suite import Suite

_MOST_FILES = 100


def test_preset(root: Path, configure_preset: str | None) -> str | None:
    """Return the test preset with the configure preset's name, or else the only one that uses it."""
    if not configure_preset:
        return None
    presets = {preset.get("name"): preset for preset in _presets(root)}
    shown = (name for name, preset in presets.items() if not preset.get("hidden"))
    names = [str(name) for name in shown if _configure_preset(presets, name) == configure_preset]
    if configure_preset in names:
        return configure_preset
    return names[0] if len(names) == 1 else None


def _presets(root: Path) -> Iterator[dict[str, Any]]:
    paths = [root / "CMakePresets.json", root / "CMakeUserPresets.json"]
    for path in paths:
        with suppress(OSError, ValueError, TypeError, AttributeError):  # CMake has complained of any that matters
            document = json.loads(path.read_bytes())
            included = (name.replace("${sourceDir}", str(root)) for name in document.get("include", ()))
            paths += [path.parent / name for name in included if len(paths) < _MOST_FILES]
            yield from document.get("testPresets", ())


def _configure_preset(presets: dict[Any, dict[str, Any]], name: Any) -> str | None:
    preset = presets.get(name, {})
    parents = preset.get("inherits", [])
    if isinstance(parents, str):
        parents = [parents]
    inherited = (_configure_preset(presets, parent) for parent in parents)
    return preset.get("configurePreset") or next(filter(None, inherited), None)


def with_environment(suites: Sequence[Suite], build: Build, preset: str) -> list[Suite]:
    """Add the preset's environment to each suite. A test's own variables override the preset's."""
    plain, given = _environment(build, ()), _environment(build, ("--preset", preset))
    changes = {name: value for name, value in given.items() if plain.get(name) != value}
    return [
        replace(s, rules=replace(s.rules, environment=tuple((changes | dict(s.rules.environment)).items())))
        for s in suites
    ]


def _environment(build: Build, options: Sequence[str]) -> dict[str, str]:
    """Return the environment that CTest sets up with these options.

    CTest expands the macros, and a test file that has no tests prints the result.
    """
    folder = build.tree.path / "preset"
    output = folder / "environment.txt"
    command = f"execute_process(COMMAND [==[{tool('cmake')}]==] -E environment OUTPUT_FILE [==[{output}]==])\n"
    files.update_text(folder / "CTestTestfile.cmake", command)
    output.unlink(missing_ok=True)
    done = capture(Command((tool("ctest"), *options, "--show-only", "--test-dir", str(folder)), build.project.root))
    if not output.exists():
        raise CannotVouch(f"ctest cannot use the test preset:\n{done.stderr.strip()}", "Correct the presets' file.")
    lines = (line.partition("=") for line in os.fsdecode(output.read_bytes()).splitlines())
    return {name: value for name, equals, value in lines if name and equals}
