"""Runs a test once more, to record what the project's code does to a few objects' counts. See history.h."""

from __future__ import annotations

import glob
import signal
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from .blame import Change, ExtensionCall
from .heap import Birth, Heap
from .ownership import mappings, own_frames

TARGET_LIMIT = 4
_BORN, _CHANGE, _ENTER, _RETURN = range(4)
_NO_WATCHPOINTS = (
    "Hardware watchpoints are not available here, so the exact line is unknown. They need x86-64, Linux 5.13, "
    "kernel.perf_event_paranoid of at most 2, and in a container the right to call perf_event_open."
)


class WatchedObject(NamedTuple):
    """An object by its address, or one that the test will make, by its birth."""

    address: int = 0
    birth: Birth = (0, 0, 0)
    offset: int = 0  # of the object in its block
    expects_free: bool = False


@dataclass(frozen=True)
class CountHistory:
    calls: list[ExtensionCall]
    is_whole: bool  # every call was followed
    note: str


def record(
    heap: Heap, extensions: Iterable[str], targets: Sequence[WatchedObject], run: Callable[[], None]
) -> list[CountHistory]:
    histories: list[CountHistory] = []
    for first in range(0, len(targets), TARGET_LIMIT):
        batch = list(targets[first : first + TARGET_LIMIT])
        heap.helper.start_history(batch, *_code_ranges(heap, set(extensions)))
        try:
            run()
        finally:
            events, has_watchpoints, is_whole = heap.helper.stop_history()
        note = "" if has_watchpoints else _NO_WATCHPOINTS
        for number in range(len(batch)):
            calls = _calls(heap, [event for event in events if event[1] == number])
            histories.append(CountHistory(calls, is_whole, note))
    return histories


def _code_ranges(heap: Heap, extensions: set[str]) -> tuple[list[tuple[int, int]], tuple[int, int]]:
    code = [mapping for mapping in mappings() if mapping.rights == "r-xp"]
    inside = heap.helper.interpreter_address()
    interpreter = next(((m.start, m.end) for m in code if m.start <= inside < m.end), (0, 0))
    gated = [] if _blocks_faults() else [(m.start, m.end) for m in code if m.path in extensions]
    return gated, interpreter


def _blocks_faults() -> bool:
    """Whether a thread has blocked SIGSEGV, and so would end the process as it entered an extension."""
    for path in glob.glob("/proc/self/task/*/status"):
        with suppress(OSError), open(path, "rb") as file:
            blocked = next(int(line.split()[1], 16) for line in file if line.startswith(b"SigBlk:"))
            if blocked >> (signal.SIGSEGV - 1) & 1:
                return True
    return False


def _calls(heap: Heap, events: list[Any]) -> list[ExtensionCall]:
    calls: list[ExtensionCall] = []
    is_inside = False
    for kind, _, amount, returned, stored, function, (addresses, python) in events:
        if kind == _BORN:
            calls, is_inside = [], False
        elif kind == _ENTER:
            calls.append(ExtensionCall())
            is_inside = True
        elif kind == _RETURN and is_inside:
            calls[-1] = ExtensionCall(heap.locate(function), tuple(python), calls[-1].changes, amount, returned, stored)
            is_inside = False
        elif kind == _CHANGE:
            stack = tuple(frame for frame in heap.stack(addresses) if "/_sanrig_leaks-" not in frame[0])
            own = own_frames(stack)
            if not own:
                continue
            if not is_inside and (not calls or calls[-1].function or calls[-1].python != tuple(python)):
                calls.append(ExtensionCall(python=tuple(python)))
            calls[-1].changes.append(Change(amount, own[0], stack))
            calls[-1].net += amount
    return calls
