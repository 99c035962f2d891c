"""Reads the log of one refused allocation. Its records are written as those of `trials/protocol.py` are. Pure.

N.trial    test JSON | refused FUNCTION SIZE PLACE... | watching | returned | returned-block | threw |
           block ADDRESS PLACE... | checked | passed | failed | needs-process | signal NUMBER,
           with the sanitizer's reports between them
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum

from sanrig.trials.protocol import RECORD, parse_places, parse_test_name


class CallEnd(Enum):
    RETURNED = "returned"
    RETURNED_BLOCK = "returned-block"  # its result points to the heap, so it looks like a success
    THREW = "threw"


@dataclass
class Trial:
    """What followed one refusal."""

    function: str = ""  # empty if nothing was refused
    size: int = 0
    places: tuple[int, ...] = ()
    test: str = ""
    is_watching: bool = False  # for the call's return
    call_end: CallEnd | None = None
    is_checking: bool = False
    has_checked_leaks: bool = False
    has_passed: bool | None = None  # None if the test did not get to its end
    signal: int = 0
    was_stopped: bool = False  # before it could change something that the waiting test would see
    in_call: str = ""  # the sanitizer's reports, by when they were made
    leaks: str = ""
    after_call: str = ""
    blocks: dict[int, tuple[int, ...]] = field(default_factory=dict)  # the places that allocated each address

    @property
    def needs_process(self) -> bool:
        """Whether the site needs a process of its own, because the fork was stopped before the leak check."""
        return self.was_stopped and not self.has_checked_leaks and "==ERROR: " not in self.in_call


def parse_trial(text: str) -> Trial:
    trial = Trial()
    for printed, record in _pieces(text):
        if trial.is_checking:
            trial.leaks += printed
        elif trial.call_end:
            trial.after_call += printed
        elif trial.has_passed is None:  # what follows is the check at exit
            trial.in_call += printed
        with suppress(ValueError):
            _apply(record.split(" "), trial)
    return trial


def _pieces(text: str) -> Iterator[tuple[str, str]]:
    """Return each record, with the text before it."""
    parts = [*RECORD.split(text), ""]
    return zip(parts[::2], parts[1::2], strict=True)


def _apply(words: list[str], trial: Trial) -> None:
    match words:
        case ["refused", function, size, *places]:
            trial.size, trial.places, trial.function = int(size), parse_places(places), function
        case ["test", *name]:
            trial.test = parse_test_name(name)
        case ["watching"]:
            trial.is_watching = True
        case ["returned" | "returned-block" | "threw" as how]:
            trial.call_end, trial.is_checking = CallEnd(how), True
        case ["block", address, *places]:
            trial.blocks[int(address, 16)] = parse_places(places)
        case ["checked"]:
            trial.has_checked_leaks, trial.is_checking = True, False
        case ["passed" | "failed" as how] if trial.has_passed is None:
            trial.has_passed = how == "passed"
        case ["needs-process"]:
            trial.was_stopped = True
        case ["signal", number]:
            trial.signal = int(number)
