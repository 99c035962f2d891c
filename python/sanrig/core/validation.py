"""Checks data from outside against a type, and builds the value: settings, baselines, reports, manifests and the like.

The settings and the baseline are read as every run starts, where importing a validation library would take longer than
all of this. It knows dataclasses, tuples, dicts, optional values, literals, enums and the plain types.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from sanrig.core.errors import suggest

T = TypeVar("T")
Convert = Callable[[Any], Any]  # raises `Malformed`
LARGEST_NUMBER = 1 << 64


class Malformed(ValueError):
    """Says what is wrong and under which key, as a phrase. The hint says how a person can correct it."""

    def __init__(self, problem: str, hint: str = "", keys: tuple[str, ...] = ()) -> None:
        super().__init__(": ".join([*keys, problem]))
        self.problem, self.hint, self.keys = problem, hint, keys

    def under(self, key: str) -> "Malformed":
        return Malformed(self.problem, self.hint, (key, *self.keys))


def expect(value: Any, types: tuple[type, ...], wanted: str, hint: str = "") -> Any:
    """Return the value if it has exactly one of these types. A bool is no number."""
    if type(value) not in types:
        raise Malformed(f"{value!r:.60} is not {wanted}", hint or f"Write {wanted} there.")
    return value


def _text(value: Any) -> Any:
    return value if type(value) is str else expect(value, (str,), "text", "Put it in quotes.")


def _number(value: Any, types: tuple[type, ...], wanted: str) -> Any:
    if not abs(expect(value, types, wanted)) <= LARGEST_NUMBER:
        raise Malformed(f"{value!r:.60} is out of range", "Write a smaller number.")
    return value


_PLAIN: dict[object, Convert] = {
    Any: lambda value: value,
    str: _text,
    bool: lambda value: expect(value, (bool,), "true or false", "Write true or false, without quotes."),
    int: lambda value: _number(value, (int,), "a whole number"),
    float: lambda value: _number(value, (int, float), "a number"),
}


class Validator:
    """Reads what a program wrote. It ignores unknown keys, which a later version may have added."""

    def __init__(self, special: Mapping[object, Convert] | None = None) -> None:
        """`special` has the converters for types that a format spells in a way of its own."""
        self._converters = {**_PLAIN, **(special or {})}

    def read(self, data: Any, kind: type[T]) -> T:
        value: T = self._converter(kind)(data)
        return value

    def _converter(self, kind: Any) -> Convert:
        if kind not in self._converters:
            self._converters[kind] = self._make_converter(kind)
        return self._converters[kind]

    def _make_converter(self, kind: Any) -> Convert:
        origin, arguments = get_origin(kind), get_args(kind)
        if origin in (Union, UnionType):
            [present] = (argument for argument in arguments if argument is not NoneType)
            convert = self._converter(present)
            return lambda value: None if value is None else convert(value)
        if origin is tuple:
            return self._sequence(arguments[0])
        if origin is dict:
            return self._mapping(arguments[1])
        if origin is Literal:
            return lambda value: self._choose(value, arguments)
        if is_dataclass(kind):
            return self._record(kind)
        if issubclass(kind, Enum):
            return lambda value: self._member(value, kind)
        raise TypeError(f"There is no converter for {kind}.")

    def _sequence(self, item_kind: Any) -> Convert:
        convert_item = self._converter(item_kind)

        def convert(value: Any) -> tuple[Any, ...]:
            given, items = self._as_list(value), list[Any]()
            try:
                items.extend(map(convert_item, given))
            except Malformed as error:
                if not is_dataclass(item_kind):  # the message quotes the item
                    raise
                raise error.under(f"entry {len(items) + 1}") from None
            return tuple(items)

        return convert

    def _mapping(self, item_kind: Any) -> Convert:
        convert_item = self._converter(item_kind)

        def convert(value: Any) -> dict[str, Any]:
            table = {}
            for key, item in expect(value, (dict,), "a table").items():
                try:
                    table[key] = convert_item(item)
                except Malformed as error:
                    raise error.under(key) from None
            return table

        return convert

    def _record(self, kind: Any) -> Convert:
        types = get_type_hints(kind)
        keys = {each.name: self._key_of(each.name) for each in fields(kind)}
        converters = {name: self._converter(types[name]) for name in keys}
        required = [each.name for each in fields(kind) if each.default is MISSING and each.default_factory is MISSING]

        def convert(value: Any) -> Any:
            given = self._by_field(expect(value, (dict,), "a table"), keys)
            for name in required:
                if name not in given:
                    raise Malformed(f"it has no {keys[name]}", "Add that key, or remove the entry.")
            for name, item in given.items():
                try:
                    given[name] = converters[name](item)
                except Malformed as error:
                    raise error.under(keys[name]) from None
            return kind(**given)

        return convert

    def _choose(self, value: Any, choices: tuple[str, ...]) -> str:
        word = self._as_word(value)
        if word not in choices:
            raise Malformed(f"'{value!s:.60}' is not a choice", suggest(word, choices))
        return word

    def _member(self, value: Any, kind: type[Enum]) -> Enum:
        text = _text(value)
        try:
            return kind(text)
        except ValueError:
            raise Malformed(f"'{text:.60}' is not a choice", suggest(text, (each.value for each in kind))) from None

    def _key_of(self, field: str) -> str:
        return field

    def _by_field(self, table: dict[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
        return {key: item for key, item in table.items() if key in keys}

    def _as_list(self, value: Any) -> list[Any]:
        items: list[Any] = expect(value, (list,), "a list")
        return items

    def _as_word(self, value: Any) -> str:
        return self.read(value, str)


class HandwrittenValidator(Validator):
    """Reads what a person may have edited. It forgives case, hyphens and missing brackets, but names an unknown key."""

    def __init__(self, key_noun: str, special: Mapping[object, Convert]) -> None:
        """`key_noun` is what messages call a key, such as 'setting'."""
        super().__init__(special)
        self._key_noun = key_noun

    def _key_of(self, field: str) -> str:
        return field.replace("_", "-")

    def _by_field(self, table: dict[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, item in table.items():
            name = field_name(key)
            if name not in keys:
                raise Malformed(f"there is no {self._key_noun} '{key}'", suggest(key, keys.values()))
            if name not in found:
                found[name] = item
            elif _is_list_of_tables(found[name]) and _is_list_of_tables(item):  # [[finding]] and [[Finding]]
                found[name] = found[name] + item
            else:
                raise Malformed(f"'{key}' is given twice, in two spellings", "Keep one.")
        return found

    def _as_list(self, value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value]

    def _as_word(self, value: Any) -> str:
        return super()._as_word(value).strip().lower()


def field_name(key: str) -> str:
    """Return the field that a handwritten key stands for."""
    return key.strip().lower().replace("-", "_")


def _is_list_of_tables(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


restore = Validator().read


def load_versioned(text: str | bytes, key: str, version: int) -> Any:
    """Parse a JSON object whose `key` says that it is of this version."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Malformed(str(error)) from error
    found = document.get(key) if isinstance(document, dict) else None
    if found != version:
        raise Malformed(f"its {key} is {found!r:.20}, not {version}")
    return document
