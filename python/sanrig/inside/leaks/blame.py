"""Reads the history of one object's count, and names the code that unbalanced it. Pure.

A call into the project is balanced when the count has changed by just what the call handed over: its result, and
the pointers that it stored. Within an unbalanced call, each release is paired with the latest reference taken.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from .evidence import LoggedStack, StackName
from .ownership import Native, Python

HISTORY_LINES = 6


@dataclass(frozen=True)
class Change:
    amount: int
    line: Native  # the innermost frame of the project's
    stack: tuple[Native, ...]


@dataclass
class ExtensionCall:
    function: Native | None = None  # its entry; None where calls could not be followed
    python: tuple[Python, ...] = ()
    changes: list[Change] = field(default_factory=list)  # empty without watchpoints
    net: int = 0
    returned: int = 0
    stored: int = 0  # negative for pointers that it dropped

    @property
    def surplus(self) -> int:
        return self.net - self.returned - self.stored


@dataclass(frozen=True)
class Culprit:
    kind: StackName
    stack: tuple[Native, ...]
    python: tuple[Python, ...]
    amount: int


def culprits(calls: Sequence[ExtensionCall], drift: int, must_match: bool = False) -> list[Culprit]:
    """Return the functions whose calls account for the drift. With `must_match`, only if they do so exactly."""
    found = [_culprit(group, calls) for group in _by_function(calls) if _surplus(group) * drift > 0]
    if sum(each.amount for each in found) == drift:
        return found
    exact = [each for each in found if each.amount == drift]
    if must_match and not exact:
        return []
    # Of several, the others have mostly handed their references over in a way that was not seen.
    ranked = sorted(exact or found, key=lambda each: (_is_followed(each, calls), abs(each.amount)))
    return ranked[-1:]


def ambiguity_note(calls: Sequence[ExtensionCall], drift: int) -> str:
    """Return a note if another function changed the count alike.

    Stores into static variables are not seen, so a correct function can look the same.
    """
    equals = sum(_surplus(group) == drift for group in _by_function(calls))
    if equals > 1:
        return "Another function in the history changed the count alike, and may be the one at fault."
    return ""


def _by_function(calls: Sequence[ExtensionCall]) -> list[list[ExtensionCall]]:
    groups: dict[object, list[ExtensionCall]] = defaultdict(list)
    for call in calls:
        groups[call.function or call.python[:1]].append(call)
    return list(groups.values())


def _surplus(calls: Sequence[ExtensionCall]) -> int:
    return sum(call.surplus for call in calls)


def _is_followed(culprit: Culprit, calls: Sequence[ExtensionCall]) -> bool:
    return any(call.function and call.python == culprit.python for call in calls)


def _culprit(group: list[ExtensionCall], calls: Sequence[ExtensionCall]) -> Culprit:
    amount = _surplus(group)
    call = next(call for call in group if call.surplus * amount > 0)
    entry = (call.function,) if call.function else ()
    taken, released = _unpaired(call)
    if amount < 0:
        if released and call.net < min(call.stored, 0):
            return Culprit("RELEASED_AT", released[-1].stack, call.python, amount)
        return Culprit("RETURNED_BY" if call.returned else "RELEASED_BY", entry, call.python, amount)
    if call.net <= 0:  # it dropped a pointer without its reference, which an earlier call took
        before = calls[: next(index for index, other in enumerate(calls) if other is call)]
        call = next((other for other in reversed(before) if other.stored > 0 and other.net > 0), call)
        entry, taken = (call.function,) if call.function else (), _unpaired(call)[0]
    if taken:
        return Culprit("TAKEN_AT", taken[0].stack, call.python, amount)
    return Culprit("TAKEN_BY" if call.net > 0 else "DEALLOCATOR", entry, call.python, amount)


def _unpaired(call: ExtensionCall) -> tuple[list[Change], list[Change]]:
    """Return the references that a call took and did not release, and those that it released and did not take."""
    taken: list[Change] = []
    released: list[Change] = []
    for change in call.changes:
        if change.amount > 0:
            taken += [change] * min(change.amount, 100)
        for _ in range(min(-change.amount, 100)):
            if taken:
                taken.pop(_partner(taken, change))
            else:
                released.append(change)
    return taken, released


def _partner(taken: list[Change], release: Change) -> int:
    """Return the index of the reference that a release undoes: mostly one that the same line has taken."""
    recent = range(len(taken) - 1, max(len(taken) - 50, -1), -1)
    return next((index for index in recent if taken[index].line == release.line), -1)


def history_stacks(calls: Sequence[ExtensionCall]) -> tuple[LoggedStack, ...]:
    """List who took, released, returned and dropped references, in the order in which each first did."""
    totals: dict[tuple[str, Native], int] = defaultdict(int)
    for call in calls:
        for change in call.changes:
            totals["changed", change.line] += change.amount
        if call.function and call.returned:
            totals["returned", call.function] += 1
        if call.function and call.stored < 0 <= call.net:
            totals["dropped without a release", call.function] -= call.stored
    lines = [LoggedStack("HISTORY", (frame,), _title(verb, count)) for (verb, frame), count in totals.items() if count]
    return tuple(lines[:HISTORY_LINES]) if len(lines) > 1 else ()


def _title(verb: str, count: int) -> str:
    times = "" if abs(count) == 1 else f" {abs(count):,} times"
    if verb == "changed":
        return f"history: {'taken' if count > 0 else 'released'}{times} at"
    return f"history: {verb}{times} by"
