"""Turns TOML tables into `Settings`, forgiving spelling and naming each real mistake."""

import os
from pathlib import Path
from typing import Any

from sanrig.core.errors import UsageError
from sanrig.core.validation import HandwrittenValidator, Malformed, expect
from sanrig.settings.schema import SETTINGS_VERSION, Mebibytes, Settings, parse_size

_POSITIVE = ("jobs", "timeout", "timeout_factor", "max_rss", "allocation_budget", "delay_budget", "parallel_threads")


def structure(table: Any, source: Path) -> Settings:
    """Read the settings in a table. Its paths start at the folder of `source`."""

    def path(value: Any) -> Path:
        return source.parent / os.path.expanduser(_text(value))

    validator = HandwrittenValidator("setting", {str: _text, float: _number, Mebibytes: _size, Path: path})
    try:
        settings = validator.read(table, Settings)
        _check_ranges(settings)
    except Malformed as error:
        raise UsageError(f"{source}: {error}.", error.hint) from error
    return settings


def _number(value: Any) -> float:
    """Read a number. `inf` is allowed, for no limit."""
    return float(str(expect(value, (int, float), "a number")))  # too large an integer becomes inf


def _text(value: Any) -> str:
    if isinstance(value, bool):  # as CMake spells it
        return "ON" if value else "OFF"
    text = str(expect(value, (str, int, float), "text in quotes"))
    if "\0" in text:
        raise Malformed(f"{value!r} holds a NUL character", "Remove it.")
    return text


def _size(value: Any) -> int:
    if type(value) is int:
        return value
    size = parse_size(_text(value))
    if not size:
        raise Malformed(f"{value!r} is not a size", 'Write a number of MiB, or text such as "2G".')
    return size


def _check_ranges(settings: Settings) -> None:
    if settings.version > SETTINGS_VERSION:
        raise Malformed(f"version: {settings.version} is newer than this sanrig reads", "Upgrade sanrig.")
    for name in _POSITIVE:
        value = getattr(settings, name)
        if value is not None and not value > 0:
            raise Malformed(f"{name.replace('_', '-')}: {value} is not above 0", "Raise it, or leave it out.")
    if settings.retries < 0:
        raise Malformed(f"retries: {settings.retries} is below 0", "Raise it, or leave it out.")
    if not settings.profiles:
        raise Malformed("profiles: the list is empty", "Name a profile, or leave it out.")
