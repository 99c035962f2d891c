"""Reads the stacks that `core/hangs/` keeps of a process that was deadlocked, or that ran out of time."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sanrig.checkers.logs.crash_log import parse_native_stack, parse_python_stack, stack_lines
from sanrig.checkers.logs.log_files import Logs, read_capped
from sanrig.core.frozen import frozen
from sanrig.core.hangs.stacks import TIMEOUT_LOG
from sanrig.core.hangs.waits import WaitsFor
from sanrig.core.kinds import FindingKind, StackKind
from sanrig.core.model import Frame, Stack
from sanrig.findings.reports import Report

MOST_NAMED = 4  # threads that share a stack
_THREAD = re.compile(r"(?m)^thread (\d{1,9}) ([01])$")
_WAIT = re.compile(rf"(?m)^wait (\d{{1,9}}) ({'|'.join(WaitsFor)}) (\d{{1,9}})$")
# In the order in which threads are shown.
_TITLES = {
    WaitsFor.MUTEX: "waiting for a mutex held by {}",
    WaitsFor.RW_LOCK: "waiting for a read-write lock held by {}",
    WaitsFor.GIL: "waiting for the GIL held by {}",
    WaitsFor.WAKE_UP: "waiting to be woken",
    WaitsFor.UNKNOWN: "",
    WaitsFor.THREAD: "waiting for the end of {}",
    WaitsFor.CHILD: "waiting for a child process",
}


@frozen
class _LoggedThread:
    name: str
    waits_for: WaitsFor
    other: int  # the id of the thread that it waits for
    native: tuple[Frame, ...]
    python: tuple[Frame, ...]


def read_deadlock(text: str, path: Path) -> Logs:
    threads = _parse(text, path)
    cycle = [threads[number] for number in threads if _is_in_cycle(number, threads)]
    summary = "; ".join(_title([thread], threads) for thread in cycle) or "Every thread waits, and none can be woken"
    return Logs((Report(FindingKind.DEADLOCK, summary, tuple(_stacks(threads))),))


def timeout_stacks(logs: Path, symbolized: Callable[[Sequence[Frame]], list[Frame]]) -> str:
    """Return the lines to add to the output of a test that timed out. Empty if no process logged its threads."""
    lines = []
    for path in sorted(logs.glob(f"{TIMEOUT_LOG}.*")):
        lines.append(f"\nThe threads of process {path.suffix[1:]} when time ran out:")
        for stack in _stacks(_parse(read_capped(path), path)):
            lines += [f"  {stack.title}:", *(f"  {line}" for line in stack_lines(symbolized(stack.frames)))]
    return "\n".join(lines)


def _parse(text: str, path: Path) -> dict[int, _LoggedThread]:
    """Return the logged threads by id. Those that wait for each other come first, because they are the cause."""
    _, *parts = _THREAD.split(text)
    ids, texts = [int(number) for number in parts[::3]], parts[2::3]
    gil_holder = next((number for number, holds in zip(ids, parts[1::3], strict=True) if holds == "1"), 0)
    waits = {int(number): (WaitsFor(what), int(other)) for number, what, other in _WAIT.findall(text)}
    threads: dict[int, _LoggedThread] = {}
    for number, own in sorted(zip(ids, texts, strict=True)):
        what, other = waits.get(number, (WaitsFor.UNKNOWN, 0))
        if what is not WaitsFor.CHECKER:
            name = "the main thread" if path.suffix == f".{number}" else f"thread {len(threads)}"
            other = gil_holder if what is WaitsFor.GIL else other
            threads[number] = _LoggedThread(name, what, other, parse_native_stack(own), parse_python_stack(own))

    def rank(number: int) -> tuple[bool, int]:
        return not _is_in_cycle(number, threads), list(_TITLES).index(threads[number].waits_for)

    return {number: threads[number] for number in sorted(threads, key=rank)}


def _is_in_cycle(start: int, threads: Mapping[int, _LoggedThread]) -> bool:
    number = start
    for _ in threads:
        number = threads[number].other
        if number == start or number not in threads:
            break
    return number == start


def _stacks(threads: Mapping[int, _LoggedThread]) -> Iterator[Stack]:
    """Yield the threads' stacks. Threads that wait in the same place, like a pool's idle workers, share one."""
    alike = defaultdict(list)
    for thread in threads.values():
        alike[replace(thread, name="")].append(thread)
    for shared, group in alike.items():
        yield Stack(_title(group, threads), shared.native)
        if shared.python:
            yield Stack.of(StackKind.PYTHON, shared.python)


def _title(group: Sequence[_LoggedThread], threads: Mapping[int, _LoggedThread]) -> str:
    names = ", ".join(thread.name for thread in group[:MOST_NAMED])
    if len(group) > MOST_NAMED:
        names += f" and {len(group) - MOST_NAMED:,} more"
    other = threads.get(group[0].other)
    other_name = other.name if other else "another thread"
    wait = _TITLES[group[0].waits_for].format("itself" if other is group[0] else other_name)
    return f"{names}, {wait}" if wait else names
