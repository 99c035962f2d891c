"""Takes the frames of `inside/pools/` out of a report, so that a pool's function stands where malloc or free would."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from sanrig.core.kinds import StackKind
from sanrig.core.model import Frame, Stack

POOLS_LIBRARY = "_sanrig_pools.so"
POOL_CALL = "(pool)"  # among a finding's calls, and so in its baseline entry, if only --pools can show it
_MARKER = "sanrig_as_called_from"  # the frame after it is the pool's function
_WRAPPER = re.compile(r"(?i)alloc\w*$|operator new")


def without_pool_frames(frames: list[Frame]) -> list[Frame]:
    """Remove the pool library's frames. The pool's function is attributed to that library, so it is not blamed."""
    for number, (marker, function) in enumerate(pairwise(frames)):
        if marker.function == _MARKER:
            callers = [frame for frame in frames[number + 2 :] if not _is_librarys(frame)]
            return [replace(function, module=marker.module, offset=0, in_project=False), *callers]
    return [frame for frame in frames if not _is_librarys(frame)] or frames


def pool_of(stacks: Iterable[Stack]) -> str | None:
    """Return the function that allocated the block, if that is a stand-in for a pool's slot."""
    allocations = (stack.frames[0] for stack in stacks if stack.kind is StackKind.ALLOCATED and stack.frames)
    return next((frame.function for frame in allocations if _is_librarys(frame)), None)


def slot_taker(stacks: Sequence[Stack]) -> Frame | None:
    """Return the project's function that took a slot from its pool, past any that only passes the request on."""
    if not pool_of(stacks):
        return None
    return next((frame for frame in stacks[0].frames if frame.in_project and not _WRAPPER.search(frame.function)), None)


def _is_librarys(frame: Frame) -> bool:
    return frame.module.endswith(POOLS_LIBRARY)
