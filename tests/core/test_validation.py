"""The one validator of outside data."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.core.model import Status
from sanrig.core.validation import HandwrittenValidator, Malformed, restore


@dataclass
class Item:
    size: int
    status: Status = Status.PASSED


@dataclass
class Document:
    items: tuple[Item, ...] = ()
    file_names: tuple[str, ...] = ()
    mode: Literal["fast", "slow"] | None = None
    seconds: dict[str, float] = field(default_factory=dict)


handwritten = HandwrittenValidator("key", {}).read


def test_only_a_persons_file_may_be_untidy():
    untidy = {"File-Names": "a", "mode": " FAST", "items": [{"size": 1}], "ITEMS": [{"size": 2}]}
    assert handwritten(untidy, Document) == Document((Item(1), Item(2)), ("a",), "fast")
    with pytest.raises(Malformed, match="file_names: 'a' is not a list"):
        restore({"file_names": "a"}, Document)


def test_only_a_programs_file_may_have_unknown_keys():
    assert restore({"itms": 1, "mode": None}, Document) == Document()
    with pytest.raises(Malformed, match="there is no key 'itms'") as caught:
        handwritten({"itms": 1}, Document)
    assert caught.value.hint == "Did you mean 'items'?"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"items": [{"size": 1}, {}]}, "items: entry 2: it has no size"),
        ({"items": [{"size": True}]}, "items: entry 1: size: True is not a whole number"),
        ({"items": [{"size": 1, "status": "fine"}]}, "items: entry 1: status: 'fine' is not a choice"),
        ({"seconds": {"a": float("nan")}}, "seconds: a: nan is out of range"),
    ],
)
def test_a_mistake_is_named_with_its_place(data, message):
    with pytest.raises(Malformed) as caught:
        restore(data, Document)
    assert str(caught.value) == message


KEYS = st.sampled_from(["items", "size", "status", "file_names", "mode", "seconds"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)


@given(st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=6))
def test_any_data_is_read_or_refused(data):
    for read in (restore, handwritten):
        with suppress(Malformed):
            assert isinstance(read(data, Document), Document)
