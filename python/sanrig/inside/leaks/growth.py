"""Finds the places that keep more memory after each run of a test, and says what holds it."""

from __future__ import annotations

import gc
import sys
from collections import defaultdict
from dataclasses import replace
from types import FrameType, ModuleType
from typing import Any

from .heap import Block, BlockOrigin, name_of, report_blocks
from .leak_check import ActiveLeakCheck
from .ownership import is_own_line, own_frames
from .sightings import group, sightings

GROWTH_RUNS = 5
DEPTH = 5  # of a chain of holders


def find_growth(check: ActiveLeakCheck, middle_runs: set[int], leaked: set[int]) -> None:
    """The first run fills caches, and what the last one left may yet be replaced, so only those between count."""
    kept = [block for block in check.heap.live() if block.address not in leaked and block.tag in middle_runs]
    seen = sightings(check, kept)
    steady: dict[int, list[Block]] = defaultdict(list)  # by the tag of each test's last such run
    for each in seen:
        is_own = own_frames(each.site.native) or (each.site.type and is_own_line(each.site.python))
        if is_own and len(each.runs) == GROWTH_RUNS - 2:
            steady[max(each.runs)] += each.latest
    sites = {block.address: each.site for each in seen for blocks in each.runs.values() for block in blocks}
    by_tag = defaultdict(list)
    for block in kept:
        by_tag[block.tag].append(block)
    for tag, blocks in steady.items():
        owners = check.heap.owners(blocks, by_tag[tag])
        for each in group(check, ((sites[block.address], block) for block in owners)):
            note = _holder_of(check, each.latest[0], each.site)
            report_blocks("growth", each.test, replace(each.site, note=note), each.latest)


def _holder_of(check: ActiveLeakCheck, block: Block, site: BlockOrigin) -> str:
    helper = check.heap.helper
    if not site.type or helper.entry(block.address)[3] != block.serial:
        return "It is still held, by native code."
    path = [helper.object_at(block.address + check.heap.offset_of_object(block))]
    modules = {name: module for name, module in list(sys.modules.items()) if type(module) is ModuleType}
    namespaces = {id(vars(module)): name for name, module in modules.items()}
    with check.unfrozen():
        while len(path) <= DEPTH:
            holder = _next_holder(path, namespaces)
            if holder is None:
                return f"It is still held, by {_chain(path, 'native code')}."
            if id(holder) in namespaces:
                name = next((key for key, value in list(holder.items()) if value is path[-1]), "?")
                return f"It is still held, by {_chain(path, f'{namespaces[id(holder)]}.{name}')}."
            path.append(holder)
    return f"It is still held, by {_chain(path, '...')}."


def _next_holder(path: list[Any], namespaces: dict[int, str]) -> Any:
    """A module's global if there is one, or else the oldest container."""
    known = {id(path), *map(id, path)}
    holders = [each for each in gc.get_referrers(path[-1]) if id(each) not in known and type(each) is not FrameType]
    holders = [each for each in holders if not (type(each) is tuple and len(each) == 1)]  # that call's arguments
    return next((each for each in holders if id(each) in namespaces), holders[0] if holders else None)


def _chain(path: list[Any], root: str) -> str:
    """From the root to the object, as in: shop.CACHE (dict) -> list."""
    types = [name_of(type(each)) for each in reversed(path[1:])]
    return " -> ".join([f"{root} ({types[0]})", *types[1:]]) if types else root
