"""Chooses the objects whose reference counts are watched, and measures how far the counts drift."""

from __future__ import annotations

import gc
import sys
from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import chain, islice
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .heap import Heap, all_types
from .ownership import is_own_binary, own_extensions

SINGLETONS = (None, True, False, Ellipsis, NotImplemented)  # immortal from 3.12 on, and then not watched
SMALL_INTS = range(-5, 257)  # the interpreter has one object for each
NEARBY_LIMIT = 200
ITEMS_LIMIT = 20  # of each container
ATTRIBUTE_CACHE_SLOTS = 4096
HEAP_TYPE = 1 << 9
_SEQUENCES = (tuple, list, set, frozenset, deque)
_CLOSED = (type, ModuleType, FunctionType, dict, *_SEQUENCES)  # they lead to everything, or may be huge


class Counts:
    """The reference counts of some objects. They are known by address, so that watching keeps none alive."""

    def __init__(self, heap: Heap, objects: list[Any]) -> None:
        """Watch the objects, and empty the list, whose references would count. Call `restart` next."""
        self._helper = heap.helper
        self._buffer = bytearray()
        self._moved: dict[int, int] = defaultdict(int)
        self.has_deaths = False
        self.serial = 0
        self.watch(objects)

    def watch(self, objects: list[Any]) -> None:
        """Watch these objects in place of those so far. Call `skip` or `restart` next."""
        self._buffer = self._helper.watch(objects)
        objects.clear()

    def join(self, other: Counts) -> None:
        self._buffer += other._buffer

    def restart(self) -> None:
        self._moved.clear()
        self.has_deaths = False
        self.serial = self._helper.serial()
        self.skip()

    def skip(self) -> None:
        """Ignore what has changed since the counts were last read."""
        self._helper.skip_changes(self._buffer)

    def drift(self) -> dict[int, int]:
        """Return the change in each living object's count since the start."""
        changes = self._helper.changes(self._buffer)
        for address, change, is_alive in set(changes):  # an object may be watched twice
            self._moved[address] += change
            if not is_alive:
                self.has_deaths = True
                del self._moved[address]
        return {address: change for address, change in self._moved.items() if change}

    def is_explained(self) -> bool:
        """Whether each count has risen by just the pointers to its object in the new blocks."""
        return all(change == held for _, change, held in self.changes_and_holders())

    def changes_and_holders(self) -> list[tuple[int, int, int]]:
        """Return each drifted object's address, its change, and the pointers to it in the new blocks."""
        drift = self.drift()
        held = holders(self._helper, drift, self.serial) if drift else {}
        return [(address, drift[address], count) for address, count in held.items()]


def holders(helper: Any, addresses: Iterable[int], where: int | list[tuple[int, int]]) -> dict[int, int]:
    """Count the pointers to each object: in the blocks that came after a serial, or in some mappings."""
    ordered = sorted(addresses)
    return dict(zip(ordered, helper.holders(ordered, where)))  # noqa: B905


class ProjectObjects:
    """The project's extension modules, what they export, and the types that they implement."""

    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self._seen: set[str] = set()
        self._module_count = 0
        self.extensions: dict[str, ModuleType] = {}

    def has_grown(self) -> bool:
        if len(sys.modules) == self._module_count:
            return False
        self._module_count = len(sys.modules)
        names = [name for name in list(sys.modules) if name not in self._seen]
        self._seen.update(names)
        found = own_extensions(names)
        self.extensions.update(found)
        return bool(found)

    def gather(self) -> list[Any]:
        modules = list(self.extensions.values())
        exported = [value for module in modules for name, value in vars(module).items() if not _is_shared(name, value)]
        types = [kind for kind in all_types() if self._is_own(kind)] if modules else []
        return [*modules, *exported, *types]

    def _is_own(self, kind: type) -> bool:
        helper = self._heap.helper
        return any(is_own_binary(self._heap.locate(slot)[0]) for slot in helper.slots_of(kind))


def _is_shared(name: object, value: object) -> bool:
    """Whether other code uses this object too, so that its count moves all the time."""
    if type(value) is str:
        return len(value) < 2 or (str(name).startswith("__") and name != "__version__")
    if type(value) is int:
        return value in SMALL_INTS
    return value is None or type(value) is bool or value is sys.modules["builtins"]


def fill_attribute_cache() -> None:
    """Fill CPython's attribute cache. Its empty slots hold None, whose count would fall as a test fills them.

    Each change of a type takes the next slot.
    """

    class Filler:
        value = 0

    for _ in range(ATTRIBUTE_CACHE_SLOTS + 1 if sys.version_info < (3, 12) else 0):
        Filler.value += 1


def constants_of(code: CodeType) -> list[Any]:
    found: list[Any] = []
    for constant in code.co_consts:
        if type(constant) is CodeType:
            found += constants_of(constant)
        else:
            found.append(constant)
    return found


def _names_in(code: CodeType) -> tuple[str, ...]:
    """Return the names that code uses, with those in its lambdas and comprehensions."""
    names = code.co_names
    for constant in code.co_consts:
        if type(constant) is CodeType:
            names += _names_in(constant)
    return names


def nearby(function: object, arguments: Iterable[Any]) -> list[Any]:
    """Collect the objects that a test is likely to touch.

    They are its arguments and constants, the globals and attributes that it names, and the first of what those hold.
    """
    roots, scopes = [*SINGLETONS, *arguments], []
    if type(function) is MethodType:
        owners = function.__self__, *type(function.__self__).__mro__
        scopes = [getattr(owner, "__dict__", {}) for owner in owners]
        function = function.__func__
    while type(function) is FunctionType and len(roots) < NEARBY_LIMIT:
        code, visible = function.__code__, [function.__globals__, *scopes]
        named = (scope[name] for name in _names_in(code) for scope in visible if name in scope)
        roots += [*constants_of(code), *named, function.__defaults__]
        function = vars(function).get("__wrapped__")
    found: dict[int, Any] = {}
    pending = deque(roots)
    while pending and len(found) < NEARBY_LIMIT:
        thing = pending.popleft()
        if type(thing) is str:  # most are, and this runs for every test
            found[id(thing)] = thing
        elif id(thing) not in found and not _is_pytests(thing):
            found[id(thing)] = thing
            pending += _contents(thing)
    return list(found.values())


def code_of(function: object) -> tuple[int, ...]:
    """Return a key that is the same for all the parametrized tests of one function, whatever decorators wrap it."""
    if type(function) is MethodType:
        function = function.__func__
    codes: list[int] = []
    while type(function) is FunctionType and len(codes) < NEARBY_LIMIT:
        codes.append(id(function.__code__))
        function = vars(function).get("__wrapped__")
    return tuple(codes)


def _is_pytests(thing: object) -> bool:
    kind = type(thing)
    return bool(kind.__flags__ & HEAP_TYPE) and str(vars(kind).get("__module__")).startswith("_pytest")


def _contents(thing: Any) -> list[Any]:
    """Return the first objects that a container or an instance holds, without running the project's Python code."""
    kind = type(thing)
    try:
        if kind is dict:
            return list(islice(chain.from_iterable(thing.items()), 2 * ITEMS_LIMIT))
        if kind in _SEQUENCES:
            return list(islice(thing, ITEMS_LIMIT))
    except RuntimeError:  # another thread is changing it
        return []
    is_instance = kind.__flags__ & HEAP_TYPE and not issubclass(kind, _CLOSED)
    return gc.get_referents(thing)[:ITEMS_LIMIT] if is_instance else []


def every_object(heap: Heap) -> list[Any]:
    """Return every object that the garbage collector leads to. It must not be frozen."""
    found = gc.get_objects()
    heap.helper.add_untracked(found)
    return found


def measuring_code(heap: Heap) -> set[int]:
    """Return the addresses of the functions that read counts. While they run, they hold references to themselves."""
    methods = Counts.restart, Counts.skip, Counts.drift
    parts = [*methods, *(method.__code__ for method in methods), heap.helper.changes, heap.helper.skip_changes]
    return set(map(id, parts))
