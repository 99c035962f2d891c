"""Describes the settings model as a JSON schema, with which an editor completes and checks `sanrig.toml`."""

import ast
import dataclasses
import inspect
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from sanrig.settings.schema import Mebibytes, Settings

Schema = dict[str, Any]

_PLAIN: dict[object, Schema] = {
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    str: {"type": "string"},
    Path: {"type": "string"},
    Mebibytes: {"type": ["integer", "string"]},
}
_SCALAR: Schema = {"type": ["string", "number", "boolean"]}  # as a define or a variable may be written


def json_schema() -> Schema:
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "sanrig's settings", **_table(Settings)}


def _table(model: type) -> Schema:
    types, descriptions = get_type_hints(model), _field_docstrings(model)
    properties = {}
    for field in dataclasses.fields(model):
        schema = dict(_value(types[field.name]))
        if field.name in descriptions:
            schema["description"] = descriptions[field.name]
        if isinstance(field.default, str | int | float):
            schema["default"] = field.default
        elif field.default and isinstance(field.default, tuple):
            schema["default"] = list(field.default)
        properties[field.name.replace("_", "-")] = schema
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _value(kind: Any) -> Schema:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):  # TOML has no null: such a key is left out
        (present,) = (each for each in arguments if each is not NoneType)
        return _value(present)
    if origin is Literal:
        return {"enum": [*arguments, *(int(word) for word in arguments if word.isdigit())]}
    if origin is tuple:
        item = _value(arguments[0])
        return {"anyOf": [{"type": "array", "items": item}, item]}
    if origin is dict:
        item = _SCALAR if arguments[1] is str else _value(arguments[1])
        return {"type": "object", "additionalProperties": item}
    return _PLAIN[kind] if kind in _PLAIN else _table(kind)


def _field_docstrings(model: type) -> dict[str, str]:
    """Read the string under each field from the source, since Python does not keep it."""
    docstrings = {}
    for pair in pairwise(ast.iter_child_nodes(ast.parse(inspect.getsource(model)).body[0])):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                docstrings[name] = " ".join(text.split())
    return docstrings
