"""Turns JSON that another machine wrote back into dataclasses, and trusts none of it. cattrs is slow to import."""

import json
from collections.abc import Callable
from enum import StrEnum
from functools import cache
from typing import Any, TypeVar

import cattrs
from cattrs.cols import is_sequence

T = TypeVar("T")
LARGEST_NUMBER = 1 << 64


class Malformed(ValueError):
    """Says what is wrong, as a phrase."""


def load_versioned(text: str | bytes, key: str, version: int) -> Any:
    """A JSON object whose `key` says that it is of this version."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Malformed(str(error)) from error
    if (found := document.get(key) if isinstance(document, dict) else None) != version:
        raise Malformed(f"its {key} is {found!r:.20}, not {version}")
    return document


def restore(data: Any, kind: type[T]) -> T:
    try:
        return converter().structure(data, kind)
    except KeyError as error:
        raise Malformed(f"{error} is missing") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise Malformed(str(error)[:200]) from error


@cache
def converter() -> cattrs.Converter:
    """By itself, cattrs would make text out of anything, and a list out of text."""
    strict = cattrs.Converter(detailed_validation=False)
    strict.register_structure_hook(str, _exactly("text", str))
    strict.register_structure_hook(bool, _exactly("true or false", bool))
    strict.register_structure_hook(int, _exactly("a whole number", int))
    strict.register_structure_hook(float, _exactly("a number", int, float))
    strict.register_structure_hook(StrEnum, lambda value, kind: kind(value))
    as_list = _exactly("a list", list)

    def sequence(kind: Any) -> Callable[[Any, Any], tuple[Any, ...]]:
        item = kind.__args__[0]
        hook = strict.get_structure_hook(item)
        return lambda value, _: tuple(hook(entry, item) for entry in as_list(value, kind))

    strict.register_structure_hook_factory(is_sequence, sequence)
    return strict


def _exactly(wanted: str, *types: type) -> Callable[[Any, Any], Any]:
    is_number = int in types

    def check(value: Any, _kind: Any) -> Any:
        if type(value) not in types or (is_number and not abs(value) <= LARGEST_NUMBER):
            raise ValueError(f"{value!r:.60} is not {wanted}")
        return value

    return check
