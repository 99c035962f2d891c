"""Describes the objects whose reference counts are wrong."""

from __future__ import annotations

from types import FunctionType, ModuleType
from typing import Any

from .counts import HEAP_TYPE, SINGLETONS
from .heap import Heap
from .names import name_of
from .ownership import Native, is_own_binary

DEALLOCATOR_NOTE = "Each instance of a heap type holds one reference to the type, which tp_dealloc has to release."


def deallocator_of(heap: Heap, thing: Any) -> Native | None:
    """Return a heap type's deallocator, if it is in the code under test."""
    if not issubclass(type(thing), type) or not thing.__flags__ & HEAP_TYPE:
        return None
    frames = (heap.locate(heap.helper.slots_of(kind)[0]) for kind in thing.__mro__)
    return next((frame for frame in frames if is_own_binary(frame[0])), None)


def describe(thing: Any) -> str:
    """Describe an object for a report, without running any of the project's code."""
    kind = type(thing)
    if any(thing is singleton for singleton in SINGLETONS):
        return repr(thing)
    if issubclass(kind, type):
        return f"the type {name_of(thing)}"
    if kind in (ModuleType, FunctionType):
        return f"the {kind.__name__} {thing.__name__}"
    if kind is float or (kind in (str, bytes) and len(thing) <= 30):
        return f"the {kind.__name__} {thing!r}"
    return an_object(name_of(kind))


def an_object(type_name: str) -> str:
    return f"an object of type {type_name}"
