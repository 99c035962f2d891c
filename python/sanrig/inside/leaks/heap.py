"""The heap as LSan and sanrig's C helper see it: which blocks are lost, what they are, and who made them."""

from __future__ import annotations

import functools
import gc
import os
import re
import struct
import sys
import tracemalloc
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from types import FunctionType
from typing import Any

from .. import config
from .evidence import EvidenceName, LoggedAmount, LoggedLeak, LoggedStack, report_unchecked
from .loading import IS_FREE_THREADED, LABEL, CheckFailed, load_helper
from .names import forget_attribute_names, name_of
from .ownership import Native, Python, mappings, own_frames

WORD = struct.calcsize("P")
FREE_LIST_SLOTS = 100
IMMORTAL = 1 << 29  # no real count of references is as high
COUNT = 0xFFFFFFFF  # the part of an object's first word that counts references
SCAN_LIMIT = 1 << 20  # bytes of each block that are searched for pointers
_RECORD = re.compile(
    r"^(Direct|Indirect) leak of .*?\n(.*?)^Objects leaked above:\n(.*?)\n\n", re.MULTILINE | re.DOTALL
)
_ADDRESS = attrgetter("address")
_FRAME = re.compile(r"\((.*)\+0x([0-9a-f]+)\)")
_OBJECT = re.compile(r"(0x[0-9a-f]+) \((\d+) bytes\)")

Birth = tuple[int, int, int]  # see leaks/helper/tags.h


@dataclass
class Block:
    address: int
    size: int
    tag: int  # 0 outside any test
    serial: int = 0  # the order of allocation
    birth: Birth = (0, 0, 0)
    has_trace: bool = False
    is_direct: bool = True
    quick_stack: tuple[Native, ...] = ()  # LSan's own, which stops inside the interpreter
    held: list[Block] = field(default_factory=list)  # lost only because this one is


@dataclass(frozen=True)
class BlockOrigin:
    """What a block is, and where it was allocated."""

    type: str  # empty if it is no Python object
    native: tuple[Native, ...]
    python: tuple[Python, ...]
    taken_at: tuple[Native, ...] = ()  # where an object's lost reference was taken, if not as it was made
    history: tuple[LoggedStack, ...] = ()
    note: str = ""


class Heap:
    def __init__(self, output: int = -1) -> None:
        """Install the helper, or raise CheckFailed where it cannot work.

        A dying process writes its error to `output`.
        """
        self.helper: Any = load_helper()
        try:
            reads_frames, self.controls_free_lists = self.helper.install(output)
        except OSError as error:
            raise CheckFailed(str(error)) from error
        if IS_FREE_THREADED:
            report_unchecked("Leaks of Python objects, and reference counts: a free-threaded Python hides them.")
        if not reads_frames:
            report_unchecked(f"sanrig does not know the insides of {LABEL}: leaks have no Python lines, and may hide.")
        self.locate = functools.lru_cache(maxsize=None)(self.helper.locate)
        self.on_import: Callable[[bool], None] = lambda has_ended: None  # for the outermost import in a test
        # Whatever an import allocates belongs to no test, however late the import comes.
        machinery: Any = sys.modules["_frozen_importlib"]
        machinery._find_and_load = functools.partial(self.helper.call_untagged, self._notify, machinery._find_and_load)
        self.tag, self._tracemalloc_tags, self._start_tracemalloc = 0, set[int](), tracemalloc.start
        tracemalloc.start = self._note_tracemalloc
        self.excused: set[int] = set()  # blocks that the latest check found lost, through no fault of the project

    def set_tag(self, tag: int, traced: bool = False) -> None:
        """Give new blocks this tag from now on. If `traced`, they also get a `Birth`, and the chosen ones a stack."""
        self.tag = tag
        self.helper.set_tag(tag, traced)

    def _notify(self, has_ended: bool) -> None:
        self.on_import(has_ended)

    def _note_tracemalloc(self, frames: int = 1, /) -> None:
        self._tracemalloc_tags.add(self.tag)
        self._start_tracemalloc(frames)

    def _is_tracemallocs(self, block: Block) -> bool:
        """Return whether this is one of the tracebacks that tracemalloc itself leaks before 3.12.5."""
        is_possible = block.tag in self._tracemalloc_tags and block.is_direct and sys.version_info < (3, 12, 5)
        return is_possible and not self._type_of(block) and not own_frames(block.quick_stack[:3])

    def _is_immortal(self, block: Block) -> bool:
        """Return whether this is an immortal object. From 3.12 on, a subinterpreter leaves its interned strings."""
        return bool(block.tag) and self._object_start(block) == 0 and self._words(block, WORD)[0] & COUNT >= IMMORTAL

    def leaked(self) -> list[Block]:
        """Ask LSan for the blocks that nothing reachable points to."""
        # A slot of a free list still points to the object that was taken from it, until another takes its place.
        [([], {"": 0}) for _ in range(FREE_LIST_SLOTS)]
        _forget_function_versions()
        forget_attribute_names()
        gc.collect()
        vars(self).pop("_types", None)
        if IS_FREE_THREADED:
            self._scan_object_heaps()
        logs = config.log_folder() or os.devnull
        # The runtime empties a log when it opens it, so later reports go to one of another name.
        prefix, afterwards = os.path.join(logs, "python-check"), os.path.join(logs, "sanitizer-late")
        try:
            found = self.helper.check(os.fsencode(prefix), os.fsencode(afterwards))
        except MemoryError as error:
            raise CheckFailed("there was no memory for the table of blocks") from error
        text = _take(f"{prefix}.{os.getpid()}")
        if cap := re.search("Too many leaks!.*", text):  # sanrig knows these words
            config.log("sanitizer-cap", [cap[0]])
        blocks = list(self._blocks(text))
        if found and not blocks:
            raise CheckFailed(f"LSan's report could not be read: {text[:200]!r}")
        self.excused = {b.address for b in blocks if self._is_tracemallocs(b) or self._is_immortal(b)}
        return [block for block in blocks if block.address not in self.excused]

    def _scan_object_heaps(self) -> None:
        """Make LSan scan the memory that a free-threaded interpreter maps for its objects, which point to blocks."""
        spans = mappings()
        starts = [span.start for span in spans]
        for index in {bisect_right(starts, id(thing)) - 1 for thing in gc.get_objects()}:
            self.helper.scan_too(spans[index].start, spans[index].end)

    def roots(self, blocks: list[Block]) -> list[Block]:
        """Return the blocks that hold all the others: the direct leaks, and one block of each leaked cycle."""
        indirect, taken, roots = _by_address(b for b in blocks if not b.is_direct), set[int](), []
        for root in sorted(blocks, key=self._root_order):
            if root.address not in taken:
                taken.add(root.address)
                root.held = self._reach([root], indirect, taken)
                roots.append(root)
        return roots

    def _reach(self, sources: list[Block], among: list[Block], taken: set[int]) -> list[Block]:
        """Return the blocks that the sources lead to, and add them to `taken`. `among` is sorted by address."""
        pending, reached = list(sources), []
        while pending and among:
            for word in self._pointers(pending.pop()):
                other = among[bisect_right(among, word, key=_ADDRESS) - 1]
                if other.address <= word < other.address + other.size and other.address not in taken:
                    taken.add(other.address)
                    reached.append(other)
                    pending.append(other)
        return reached

    def _root_order(self, block: Block) -> tuple[bool, bool, int]:
        return not block.is_direct, not block.tag, block.serial

    def site(self, block: Block) -> BlockOrigin:
        addresses, python = self.helper.trace(block.address)
        return BlockOrigin(self._type_of(block), self.stack(addresses) or block.quick_stack, tuple(python))

    def sites(self, blocks: Iterable[Block]) -> Iterator[tuple[BlockOrigin, Block]]:
        """Yield each block with its origin.

        Most blocks have no stack. They borrow that of one like them: of their type, line and if possible size.
        """
        known: dict[object, BlockOrigin] = {}
        for block in sorted(blocks, key=lambda block: not block.has_trace):
            family = self._type_of(block), block.quick_stack[:2], block.birth[0]
            kind = family, block.birth[1]
            borrowed = None if block.has_trace else known.get(kind) or known.get(family)
            site = borrowed or self.site(block)
            known.setdefault(kind, site)
            known.setdefault(family, site)
            yield site, block

    def stack(self, return_addresses: Iterable[int]) -> tuple[Native, ...]:
        return tuple(self.locate(address - 1) for address in return_addresses)

    def offset_of_object(self, block: Block) -> int:
        return (self._object_start(block) or 0) * WORD

    def _blocks(self, text: str) -> Iterator[Block]:
        for kind, stack, objects in _RECORD.findall(text):
            frames = tuple((module, int(offset, 16)) for module, offset in _FRAME.findall(stack))
            for address, size in _OBJECT.findall(objects):
                start = int(address, 16)
                _, _, tag, serial, birth, has_trace = self.helper.entry(start)
                yield Block(start, int(size), tag, serial, birth, has_trace, kind == "Direct", frames)

    def _words(self, block: Block, limit: int) -> memoryview:
        size = min(block.size, limit) // WORD * WORD
        return memoryview(self.helper.read(block.address, size, block.tag)).cast("P")

    def _pointers(self, block: Block) -> list[int]:
        """Return a block's words, without the collector's two links, which join unrelated objects."""
        words = self._words(block, SCAN_LIMIT).tolist()
        if start := self._object_start(block):
            del words[start - 2 : start]
        return words

    def _type_of(self, block: Block) -> str:
        start = self._object_start(block)
        return "" if start is None else self._types[self._words(block, 6 * WORD)[start + 1]]

    def _object_start(self, block: Block) -> int | None:
        """Return the word at which a Python object starts in the block, if there is one.

        An object starts with a small count and its type, after up to four words of the collector's.
        """
        words = self._words(block, 6 * WORD)
        starts = range(0, len(words) - 1, 2)
        return next((at for at in starts if _is_count(words[at]) and words[at + 1] in self._types), None)

    @functools.cached_property
    def _types(self) -> dict[int, str]:
        return {id(kind): name_of(kind) for kind in all_types()}


def all_types() -> list[type]:
    found: dict[int, type] = {}
    pending: list[type] = [object]
    while pending:
        kind = pending.pop()
        if id(kind) not in found:
            found[id(kind)] = kind
            pending += type.__subclasses__(kind)
    return list(found.values())


def _is_count(word: int) -> bool:
    """Return whether a word looks like a reference count. From 3.14 on, the top 16 bits hold flags."""
    return word & COUNT != 0 and word >> 32 & 0xFFFF == 0


def _forget_function_versions() -> None:
    """Clear the cache that, from 3.13 on, points to the latest function of each code until that is changed."""
    for thing in gc.get_objects() if sys.version_info >= (3, 13) else ():
        if type(thing) is FunctionType:
            thing.__defaults__ = thing.__defaults__


def _by_address(blocks: Iterable[Block]) -> list[Block]:
    return sorted(blocks, key=_ADDRESS)


def _take(path: str) -> str:
    if not os.path.exists(path):
        return ""
    with open(path, "rb") as file:
        text = os.fsdecode(file.read())
    os.unlink(path)
    return text


def leak_of(test: str | None, site: BlockOrigin, blocks: list[Block], evidence: EvidenceName) -> LoggedLeak:
    everything = [*blocks, *(held for block in blocks for held in block.held)]
    stacks = [LoggedStack("ALLOCATED", site.native), *site.history]
    if site.taken_at:
        stacks.insert(0, LoggedStack("TAKEN_AT", site.taken_at))
    amount = LoggedAmount(type=site.type, bytes=sum(block.size for block in everything), blocks=len(everything))
    return LoggedLeak("leak", test, evidence, stacks, site.python, site.note, leak=amount)
