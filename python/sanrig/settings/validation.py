"""Turns TOML tables into `Settings`, forgiving spelling and naming each real mistake."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import cattrs

from sanrig.core.errors import UsageError, suggest
from sanrig.settings.schema import SETTINGS_VERSION, Mebibytes, Settings, parse_size

_POSITIVE = ("jobs", "timeout", "timeout_factor", "max_rss", "allocation_budget")


def structure(table: Any, source: Path) -> Settings:
    try:
        settings = _converter(source.parent).structure(table, Settings)
        _check_ranges(settings)
    except UsageError as error:
        raise UsageError(f"{source}: {error.message}", error.hint) from error
    return settings


def _converter(folder: Path) -> cattrs.Converter:
    converter = cattrs.Converter(detailed_validation=False)

    def sequence(value: Any, kind: Any) -> tuple[Any, ...]:
        items = value if isinstance(value, list) else [value]
        return tuple(converter.structure(item, get_args(kind)[0]) for item in items)

    def mapping(value: Any, kind: Any) -> dict[str, Any]:
        return {key: entry(key, item, get_args(kind)[1]) for key, item in _table(value).items()}

    def record(value: Any, kind: Any) -> Any:
        types = get_type_hints(kind)
        return kind(**{name: entry(name, item, types[name]) for name, item in _by_field(value, types).items()})

    def entry(name: str, value: Any, kind: Any) -> Any:
        try:
            return converter.structure(value, kind)
        except UsageError as error:
            raise UsageError(f"{name.replace('_', '-')}: {error.message}", error.hint) from error

    converter.register_structure_hook(bool, lambda value, _: _typed(value, (bool,), "true or false"))
    converter.register_structure_hook(int, lambda value, _: _typed(value, (int,), "a whole number"))
    converter.register_structure_hook(float, lambda value, _: float(_typed(value, (int, float), "a number")))
    converter.register_structure_hook(Mebibytes, lambda value, _: _size(value))
    converter.register_structure_hook(str, lambda value, _: _text(value))
    converter.register_structure_hook(Path, lambda value, _: folder / os.path.expanduser(_text(value)))
    converter.register_structure_hook_func(_made_from(Literal), _choice)
    converter.register_structure_hook_func(_made_from(tuple), sequence)
    converter.register_structure_hook_func(_made_from(dict), mapping)
    converter.register_structure_hook_func(dataclasses.is_dataclass, record)
    return converter


def _made_from(origin: object) -> Callable[[object], bool]:
    return lambda kind: get_origin(kind) is origin


def _by_field(value: Any, fields: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, item in _table(value).items():
        name = key.strip().lower().replace("-", "_")
        if name not in fields:
            raise UsageError(f"there is no setting '{key}'.", suggest(key, (f.replace("_", "-") for f in fields)))
        if name in found:
            raise UsageError(f"'{key}' is given twice, in two spellings.", "Keep one.")
        found[name] = item
    return found


def _typed(value: Any, types: tuple[type, ...], wanted: str) -> Any:
    if type(value) not in types:
        raise UsageError(f"{value!r} is not {wanted}.", f"Write {wanted} there.")
    return value


def _table(value: Any) -> dict[str, Any]:
    return dict(_typed(value, (dict,), "a table"))


def _text(value: Any) -> str:
    if isinstance(value, bool):  # as CMake spells it
        return "ON" if value else "OFF"
    text = str(_typed(value, (str, int, float), "text in quotes"))
    if "\0" in text:
        raise UsageError(f"{value!r} holds a NUL character.", "Remove it.")
    return text


def _size(value: Any) -> int:
    if type(value) is int:
        return value
    size = parse_size(_text(value))
    if not size:
        raise UsageError(f"{value!r} is not a size.", 'Write a number of MiB, or text such as "2G".')
    return size


def _choice(value: Any, kind: Any) -> str:
    word = _text(value).strip().lower()
    if word not in get_args(kind):
        raise UsageError(f"'{value}' is not a choice.", suggest(word, get_args(kind)))
    return word


def _check_ranges(settings: Settings) -> None:
    if settings.version > SETTINGS_VERSION:
        raise UsageError(f"version: {settings.version} is newer than this sanrig reads.", "Upgrade sanrig.")
    for name in _POSITIVE:
        if (value := getattr(settings, name)) is not None and not value > 0:
            raise UsageError(f"{name.replace('_', '-')}: {value} is not above 0.", "Raise it, or leave it out.")
    if settings.retries < 0:
        raise UsageError(f"retries: {settings.retries} is below 0.", "Raise it, or leave it out.")
    if not settings.profiles:
        raise UsageError("profiles: the list is empty.", "Name a profile, or leave it out.")
