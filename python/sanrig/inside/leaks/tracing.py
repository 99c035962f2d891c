"""Connects this interpreter to the tracer of `inside/growth`, and names the Python variables that hold what grows."""

from __future__ import annotations

import atexit
import functools
import gc
import os
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FrameType, ModuleType
from typing import Any

from .. import config
from ..growth.table import LONG_RISE, NATIVE_CODE, Field, Holder, Table, amount_of
from .evidence import report_unchecked
from .loading import CheckFailed, load_helper
from .names import forget_attribute_names, name_of

MOST_OBJECTS = 3_000_000  # that are searched
MOST_STEPS = 5  # of a chain of holders that are shown
WORTH_A_SEARCH = 16 << 10  # bytes in one family

helper: Any = None  # None unless this process is traced


def start(has_sanitizer: bool, is_worker: bool) -> None:
    """Start tracing, as the interpreter starts. Under a sanitizer, each object is a block of malloc's already."""
    global helper
    preload = os.environ.pop("LD_PRELOAD", None)  # the compiler that may have to make the helper is not to be traced
    try:
        loaded = load_helper()
    except CheckFailed as error:
        report_unchecked(f"The Python lines and objects behind growth: {error}")
        return
    finally:
        if preload is not None:
            os.environ["LD_PRELOAD"] = preload
    if not loaded.start_tracing(_answer, not has_sanitizer):
        return
    helper = loaded
    machinery: Any = sys.modules["_frozen_importlib"]
    machinery._find_and_load = functools.partial(helper.call_paused, machinery._find_and_load)  # an import is set-up
    atexit.register(helper.stop_tracing if is_worker else _finish)
    helper.restart_timeline()


def own_table() -> Table:
    return Table(config.log_folder() or "", os.getpid(), helper.table_memory())


def _answer(wants_holders: bool) -> None:
    """Serve a request from sanrig: collect garbage, which would look like growth, and perhaps name the holders."""
    forget_attribute_names()
    if gc.isenabled():
        gc.collect()
    if wants_holders:
        name_holders(own_table())


def _finish() -> None:
    helper.end_timeline()
    helper.stop_tracing()
    with suppress(OSError):  # the hunt may be over
        table = own_table()
        rising, counters = _rising_sites(table), table.counters()
        if any(amount_of(counters[site]) >= WORTH_A_SEARCH for site in rising):
            helper.find_holders()
            name_holders(table)


def _rising_sites(table: Table) -> set[int]:
    families = table.column(Field.FAMILY)
    rises = table.column(Field.RISES)
    return {site for site, family in enumerate(families) if rises[family or site] >= LONG_RISE}


def name_holders(table: Table) -> None:
    """Search outwards from all variables, so that each site gets the shortest path to one of its objects."""
    containers = gc.get_objects()
    search = _Search(_rising_sites(table))
    search.spread_from(_variables())
    for container in containers:  # what no variable leads to
        search.spread_from([(NATIVE_CODE, container)])
    table.write_holders(search.holders())


class _Search:
    def __init__(self, wanted: set[int]) -> None:
        self._wanted = wanted
        self._names: dict[int, str] = {}  # of the objects where it started
        self._parents: dict[int, object] = {}  # for each object, the one that led to it
        # Both by site, variable, and whether the site's blocks are buffers of the objects
        self._counts = Counter[tuple[int, str, bool]]()
        self._examples: dict[tuple[int, str, bool], object] = {}

    def spread_from(self, variables: Iterable[tuple[str, object]]) -> None:
        pending: deque[tuple[str, object]] = deque()
        for name, value in variables:
            if id(value) not in self._parents:
                self._names[id(value)], self._parents[id(value)] = name, value
                pending.append((name, value))
        while pending and len(self._parents) < MOST_OBJECTS:
            name, thing = pending.popleft()
            if issubclass(type(thing), (ModuleType, CodeType)):
                continue
            self._count(name, thing)
            for held in _contents(thing):
                if id(held) not in self._parents:
                    self._parents[id(held)] = thing
                    pending.append((name, held))

    def holders(self) -> dict[int, Holder]:
        """Return for each site the variable that leads to most of its blocks. Another may only hold the latest."""
        found: dict[int, Holder] = {}
        for key in sorted(self._counts, key=lambda key: (key[2], -self._counts[key])):
            site, _, is_buffer = key
            thing = self._examples[key]
            if site not in found and is_buffer:
                found[site] = Holder(self._path(thing, is_buffer), owner=helper.sites_of(thing)[0])
            elif site not in found:
                owner = 0 if id(thing) in self._names else helper.sites_of(self._parents[id(thing)])[0]
                found[site] = Holder(self._path(thing), name_of(type(thing)), owner)
        return found

    def _count(self, name: str, thing: object) -> None:
        for position, site in enumerate(helper.sites_of(thing)):
            if site in self._wanted:
                key = site, name, position > 0
                self._counts[key] += 1
                if key not in self._examples or id(self._examples[key]) in self._names:
                    self._examples[key] = thing

    def _path(self, thing: object, is_buffer: bool = False) -> str:
        """Return the path from the variable to the object's container, as in: shop.CACHE (dict) -> list."""
        chain = [thing]
        while id(chain[-1]) not in self._names:
            chain.append(self._parents[id(chain[-1])])
        name = self._names[id(chain[-1])]
        if len(chain) == 1 and name == NATIVE_CODE and not is_buffer:  # it may as well be lost
            return ""
        containers = chain if is_buffer or len(chain) == 1 else chain[1:]
        first, *others = (name_of(type(each)) for each in reversed(containers))
        shown = others if len(others) < MOST_STEPS else [*others[: MOST_STEPS - 2], "...", others[-1]]
        return " -> ".join([f"{name} ({first})", *shown])


def _contents(thing: object) -> list[Any]:
    """Return the objects that one refers to, with the string keys that the collector does not visit."""
    held = gc.get_referents(thing)
    return [*held, *list(thing)] if type(thing) is dict else held


def _variables() -> Iterator[tuple[str, object]]:
    """Yield the global variables, then the local ones. An object that has several names gets the first."""
    modules = {name: vars(module) for name, module in list(sys.modules.items()) if type(module) is ModuleType}
    for name in reversed(modules):  # libraries are mostly imported before the code that uses them
        if not name.startswith(("sanrig_inside", "_pytest")):
            prefix = "" if name == "__main__" else f"{name}."
            yield from ((f"{prefix}{key}", value) for key, value in list(modules[name].items()))
    for innermost in sys._current_frames().values():
        frame: FrameType | None = innermost
        while frame:
            code = frame.f_code
            if not code.co_filename.startswith(config.HERE) and "/_pytest/" not in code.co_filename:
                yield from ((f"{key} in {code.co_name}()", value) for key, value in list(frame.f_locals.items()))
            frame = frame.f_back
