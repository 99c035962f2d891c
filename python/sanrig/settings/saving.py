"""`--save`: writes the build options into the project's settings, so that they are typed only once."""

import json
import os
from pathlib import Path
from typing import Any

from sanrig.core import files, owned
from sanrig.core.masking import Secrets
from sanrig.settings.loading import key_in, read_toml, tool_table
from sanrig.settings.request import Request

# Options for one machine or one run are left out, such as --python, --build-dir and -p.
SAVED = ("kind", "build_command", "test_command", "preset", "defines")


def offer(request: Request) -> str:
    """Return the hint that --save would keep these options. Empty if there is nothing to save."""
    if not build_options(request) or request.archive or os.environ.get("CI") or os.environ.get("TF_BUILD"):
        return ""
    return f"Add --save to keep these build options in {_settings_file(request.directory).name}."


def save(request: Request) -> str:
    """Write the build options into the settings file, keeping its comments and layout. Return what to tell the user."""
    import tomlkit

    given = build_options(request)
    if not given:
        return "There are no build options to save."
    path, text = _settings_file(request.directory), json.dumps(given)
    masked = Secrets.around(request.directory).mask(text)
    if masked != text:
        return f"Nothing was saved, because the options hold the value of a secret variable: {masked}"
    document = tomlkit.parse(files.read_user_text(path) if path.is_file() else "")
    table = tool_table(document)
    if table is None:
        table = document
    for name, value in given.items():
        key = key_in(table, name) or name.replace("_", "-")
        if isinstance(value, dict):
            table.setdefault(key, tomlkit.inline_table()).update(value)
        else:
            table[key] = value
    owned.edit(path, tomlkit.dumps(document))
    return f"Saved {', '.join(name.replace('_', '-') for name in given)} in {path}."


def build_options(request: Request) -> dict[str, Any]:
    return {name: request.options[name] for name in SAVED if name in request.options}


def _settings_file(directory: Path) -> Path:
    shared = directory / "pyproject.toml"
    return shared if tool_table(read_toml(shared)) else directory / "sanrig.toml"
