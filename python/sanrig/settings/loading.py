"""Finds a project's settings file and reads it."""

from pathlib import Path
from typing import Any

from sanrig.core import files
from sanrig.core.errors import UsageError
from sanrig.settings.schema import Settings

SETTINGS_LIMIT = 4 << 20


def load(directory: Path) -> Settings:
    """Read `sanrig.toml`, or else `[tool.sanrig]` in `pyproject.toml`. Neither has to exist."""
    own, shared = directory / "sanrig.toml", directory / "pyproject.toml"
    shared_table = tool_table(read_toml(shared))
    if own.is_file() and shared_table:
        raise UsageError(f"Both {own} and [tool.sanrig] in {shared} hold settings.", "Keep one of them.")
    if own.is_file():
        document = read_toml(own)
        # People copy the table over from pyproject.toml with its heading.
        copied = tool_table(document) if list(document) == ["tool"] else None
        path, table = own, document if copied is None else copied
    else:
        path, table = shared, shared_table
    if not table:
        return Settings()

    from sanrig.settings.validation import structure  # most projects have no settings

    return structure(table, path)


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file. One that is absent counts as empty."""
    return files.read_toml(path, SETTINGS_LIMIT) if path.is_file() else {}


def read_pyproject(root: Path) -> dict[str, Any]:
    """Read pyproject.toml, and check that the tables that sanrig looks into are tables."""
    document = read_toml(root / "pyproject.toml")
    tools = document.get("tool", {})
    tables = {name: document.get(name, {}) for name in ("tool", "build-system", "dependency-groups")}
    if isinstance(tools, dict):
        tables |= {f"tool.{name}": tools.get(name, {}) for name in ("setuptools", "cibuildwheel")}
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise UsageError(f"'{name}' in {root / 'pyproject.toml'} is not a table.", f"Write it as [{name}].")
    return document


def tool_table(document: Any) -> Any:
    """Return `[tool.sanrig]`, or None."""
    for name in ("tool", "sanrig"):
        key = key_in(document, name) if isinstance(document, dict) else None
        if key is None:
            return None
        document = document[key]
    return document


def key_in(table: Any, name: str) -> str | None:
    """Return a key as the file spells it."""
    return next((key for key in table if key.lower().replace("-", "_") == name), None)
