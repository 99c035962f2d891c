"""Groups the blocks of repeated runs by their test and their site."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from .heap import Block, BlockOrigin
from .leak_check import ActiveLeakCheck
from .ownership import Native, is_foreign_call, own_frames


@dataclass
class BlockGroup:
    """The blocks that one test made at one site."""

    test: str
    site: BlockOrigin
    runs: dict[int, list[Block]] = field(default_factory=lambda: defaultdict(list))  # by tag
    is_repeated: bool = False  # in this test, or at the same place in the project's code in another

    @property
    def latest(self) -> list[Block]:
        return self.runs[max(self.runs)]

    @property
    def has_stack(self) -> bool:
        return any(block.has_trace for blocks in self.runs.values() for block in blocks)

    @property
    def is_leak(self) -> bool:
        return self.is_repeated and bool(
            self.site.type or own_frames(self.site.native) or is_foreign_call(self.site.native)
        )


def origin(site: BlockOrigin) -> tuple[str, tuple[Native, ...]]:
    """Return the key of a site: its type and the project's frames. The interpreter's vary as it specializes."""
    return site.type, own_frames(site.native)


def sightings(check: ActiveLeakCheck, blocks: Iterable[Block]) -> list[BlockGroup]:
    by_test = defaultdict(list)
    for block in blocks:
        by_test[check.tests[block.tag]].append(block)
    return [each for own in by_test.values() for each in group(check, check.heap.sites(own))]


def group(check: ActiveLeakCheck, blocks: Iterable[tuple[BlockOrigin, Block]]) -> list[BlockGroup]:
    seen: dict[Hashable, BlockGroup] = {}
    for site, block in blocks:
        test = check.tests[block.tag]
        key = test, origin(site), block.birth[0]
        if key not in seen:
            seen[key] = BlockGroup(test, site)
        seen[key].runs[block.tag].append(block)
    return list(seen.values())
