"""The options of the last `sanrig test`. Pipelines use only settings, so `sanrig ci` lists the unsaved ones."""

import json
import os
from pathlib import Path
from typing import Any

from sanrig.core import files, owned
from sanrig.core.masking import Secrets
from sanrig.settings import Request

OPTIONS_VERSION = "1"
_ONLY_FOR_THIS_MACHINE = ("build_dir", "report_dir", "jobs", "ccache", "python", "plain_build")


def remember_options(request: Request) -> None:
    given = {name: value for name, value in request.options.items() if name not in _ONLY_FOR_THIS_MACHINE}
    owned.claim(_file(request).parent)
    files.remember(_file(request), OPTIONS_VERSION, _plain(given, request))


def unsaved_settings(request: Request) -> list[str]:
    """Return the last run's options that the settings lack, as lines for sanrig.toml."""
    lines = []
    for name, value in (files.recall(_file(request), OPTIONS_VERSION) or {}).items():
        saved = _plain(getattr(request.settings, name, value), request)
        if isinstance(value, dict):
            value = saved | value
        if value != saved:
            lines.append(_toml_line(name.replace("_", "-"), value))
    return lines


def _file(request: Request) -> Path:
    return request.build_dir / "sanrig-cache" / "last-options.json"


def _plain(value: object, request: Request) -> Any:
    """Convert to JSON's types, with paths as a settings file has them and secrets masked."""
    text = json.dumps(value, default=lambda path: _from_project(path, request))
    return json.loads(Secrets.around(request.directory).mask(text))


def _from_project(path: Path, request: Request) -> str:
    path = Path(os.path.abspath(path))
    if path.is_relative_to(request.directory):
        path = path.relative_to(request.directory)
    return path.as_posix()


def _toml_line(key: str, value: Any) -> str:
    import tomlkit

    if isinstance(value, dict):  # inline, since a heading would take in the lines after it
        table = tomlkit.inline_table()
        table.update(value)
        value = table
    return tomlkit.dumps({key: value}).strip()
