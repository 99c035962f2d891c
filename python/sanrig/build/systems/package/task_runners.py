"""Reads the test dependencies in the settings of tox, nox, uv, Hatch, Poetry and PDM. None of them is run."""

import ast
import re
import tomllib
from collections.abc import Iterator
from configparser import ConfigParser, Error
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from sanrig.build.project import Project

FILES = ("tox.ini", "tox.toml", "setup.cfg", "noxfile.py")
_TEST = re.compile(r"(?i)(py|unit[-_]?)?test(s|ing)?")
_REQUIREMENT = re.compile(r"\w[\w.-]*(\[[\w, -]*\])? *([<>=!~][^:{]*|;[^{]*)?")
_REFERENCE = re.compile(r"\{\[([^]]+)\](\w+)\}")


class Declared(NamedTuple):
    requirements: list[str]  # arguments for `pip install`
    extras: list[str]
    groups: list[str]


def declared_for_tests(project: Project) -> Declared:
    tox, tools = _tox_environment(project), project.pyproject.get("tool", {})
    lines = [*_strings(tox.get("deps")), *_nox_installs(project.root / "noxfile.py"), *_of_test_groups(tools)]
    extras = [*_strings(tox.get("extras")), *(name for line in lines for name in _own_extras(line))]
    requirements = [each for line in lines for each in _requirement(line, project.root)]
    return Declared(requirements, extras, _strings(tox.get("dependency_groups")))


def declared_for_development(project: Project) -> list[str]:
    """Return the development dependencies.

    These lists also name linters and the like, so they count only if nothing is declared for the tests.
    """
    tools = project.pyproject.get("tool", {})
    lines = [
        *_strings(_at(tools, "uv", "dev-dependencies")),
        *_strings(_at(tools, "pdm", "dev-dependencies", "dev")),
        *_strings(_at(tools, "hatch", "envs", "default", "dependencies")),
        *_strings(_at(tools, "poetry", "dev-dependencies")),
        *_strings(_at(tools, "poetry", "group", "dev", "dependencies")),
    ]
    return [each for line in lines for each in _requirement(line, project.root)]


def _of_test_groups(tools: dict[str, Any]) -> Iterator[str]:
    yield from _strings(_at(tools, "hatch", "envs", "hatch-test", "extra-dependencies"))
    for name in ("test", "tests", "testing"):
        yield from _strings(_at(tools, "hatch", "envs", name, "dependencies"))
        yield from _strings(_at(tools, "pdm", "dev-dependencies", name))
        yield from _strings(_at(tools, "poetry", "group", name, "dependencies"))


def _tox_environment(project: Project) -> dict[str, Any]:
    """Return the settings that all of tox's test environments share."""
    table = _at(project.pyproject, "tool", "tox") or {}
    with suppress(OSError, ValueError):
        table = tomllib.loads((project.root / "tox.toml").read_text(encoding="utf-8-sig"))
    parser = ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#",))
    with suppress(Error, ValueError):
        parser.read_string(str(table.get("legacy_tox_ini", "")))
        parser.read([project.root / "setup.cfg", project.root / "tox.ini"], encoding="utf-8-sig")
    if not parser.has_section("testenv"):
        return dict(table.get("env_run_base", {}))
    texts = {
        name: _REFERENCE.sub(lambda match: parser.get(match[1], match[2], fallback=""), text)
        for name, text in parser.items("testenv")
    }
    return {name: text.splitlines() if name == "deps" else re.split(r"[,\n]", text) for name, text in texts.items()}


def _nox_installs(noxfile: Path) -> Iterator[str]:
    """Yield the literal arguments of `session.install` in the sessions that are named as tests."""
    try:
        module = ast.parse(noxfile.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return
    sessions = (node for node in module.body if isinstance(node, ast.FunctionDef) and _TEST.fullmatch(node.name))
    for call in (node for session in sessions for node in ast.walk(session) if isinstance(node, ast.Call)):
        if isinstance(call.func, ast.Attribute) and call.func.attr == "install":
            words = [str(word.value) if isinstance(word, ast.Constant) else "" for word in call.args]
            for before, word in zip(["", *words], words, strict=False):
                yield f"{before} {word}" if before in ("-r", "-c", "--group") else word


def _requirement(line: str, root: Path) -> Iterator[str]:
    """Yield a line's argument for pip. Lines for particular environments, and the package itself, are left out."""
    if listing := re.fullmatch(r"-r *(?:\{tox_?(?:inidir|root)\}/)?([^{]+)", line):
        yield f"--requirements={root / listing[1]}"
    elif _REQUIREMENT.fullmatch(line):
        yield line


def _own_extras(line: str) -> list[str]:
    own = re.fullmatch(r"(?:-e *)?\.\[(.*)\]", line)
    return _strings(own[1].split(",")) if own else []


def _strings(value: Any) -> list[str]:
    """Return the texts in a list, or the keys of a table."""
    items = value if isinstance(value, list | dict) else ()
    return [item.strip() for item in items if isinstance(item, str) and item.strip()]


def _at(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table
