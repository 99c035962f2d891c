"""The plan that the library in `inside/trials/` reads, and the logs that it writes. Pure.

All are in one folder, which SANRIG_ALLOCATIONS names. A record is a line that starts with 0x1e. A place is 64 bits in
hex: the hash of a module's path, then a return address's offset in that module.

    plan       plan VERSION MODE IS_PYTEST DEADLINE SECONDS; module PATH; folder PATH;
               site NUMBER KEY CALLER DEPTH IS_INLINED (each ended by a NUL)
    log        started | bypassed | full | module HASH PATH | test JSON | site KEY FUNCTION PLACE...
    N.trial    test JSON | refused FUNCTION SIZE PLACE... | watching | returned | returned-block | threw |
               block ADDRESS PLACE... | checked | passed | failed | needs-process | signal NUMBER,
               with the sanitizer's reports between them
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import NamedTuple

from sanrig.core.frozen import frozen
from sanrig.core.model import Frame

VERSION = 1
_RECORD = re.compile(r"\x1e([^\x1e\n]*)\n")


class Mode(IntEnum):
    SURVEY = 1  # log each new call stack that allocates
    FORK = 2  # refuse each planned allocation in a forked copy of the process
    REFUSE = 3  # refuse the planned allocation in the process itself


class Target(NamedTuple):
    """How the library recognizes a site, and the end of the call that it is in."""

    key: int
    caller: int
    caller_depth: int
    is_inlined: bool  # the caller holds some of the project's code too, so leaks are checked again at its return


@frozen
class Modules:
    """The project's binaries, by their real paths."""

    built: frozenset[str]
    folder: str  # all in it count too, because `make test` may build its programs as it runs

    def __contains__(self, path: object) -> bool:
        return path in self.built or str(path).startswith(f"{self.folder}/")


@frozen
class Plan:
    mode: Mode
    modules: Modules
    is_pytest: bool = False
    targets: tuple[Target, ...] = ()  # the log of each is named after its position
    deadline: float | None = None  # on the monotonic clock; no trial starts after it
    trial_seconds: int = 0

    def render(self) -> bytes:
        deadline = round((self.deadline or 0) * 1000)
        lines = [f"plan {VERSION} {self.mode:d} {self.is_pytest:d} {deadline} {self.trial_seconds}"]
        lines += [f"module {path}" for path in self.modules.built]
        lines.append(f"folder {self.modules.folder}/")
        lines += [
            f"site {n} {t.key:x} {t.caller:x} {t.caller_depth} {t.is_inlined:d}" for n, t in enumerate(self.targets)
        ]
        return b"".join(os.fsencode(line) + b"\0" for line in lines)


class Sighting(NamedTuple):
    """The first allocation from one call stack."""

    key: int
    function: str
    places: tuple[int, ...]
    test: str  # only pytest's are named


@dataclass
class ProcessLog:
    modules: dict[int, str] = field(default_factory=dict)
    sightings: list[Sighting] = field(default_factory=list)
    has_started: bool = False
    is_bypassed: bool = False  # some program's allocations did not go through the library
    is_full: bool = False  # it stopped logging call stacks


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
        """A fork could not take the trial as far as the leak check."""
        return self.was_stopped and not self.has_checked_leaks and "==ERROR: " not in self.in_call


def frames_at(places: Iterable[int], modules: Mapping[int, str]) -> tuple[Frame, ...]:
    """One byte back from each return address lies the call."""
    return tuple(Frame(modules.get(place >> 32, ""), max((place & 0xFFFFFFFF) - 1, 0)) for place in places)


def parse_log(text: str) -> ProcessLog:
    log, test = ProcessLog(), ""
    for record in _RECORD.findall(text):
        with suppress(ValueError):  # a process was killed as it wrote
            match record.split(" "):
                case ["module", number, *path]:
                    log.modules[int(number, 16)] = " ".join(path)
                case ["test", *name]:
                    test = _test_name(name)
                case ["site", key, function, *places]:
                    log.sightings.append(Sighting(int(key, 16), function, _numbers(places), test))
        log.has_started |= record == "started"
        log.is_bypassed |= record == "bypassed"
        log.is_full |= record == "full"
    return log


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
    """Each record, with the text before it."""
    parts = [*_RECORD.split(text), ""]
    return zip(parts[::2], parts[1::2], strict=True)


def _apply(words: list[str], trial: Trial) -> None:
    match words:
        case ["refused", function, size, *places]:
            trial.size, trial.places, trial.function = int(size), _numbers(places), function
        case ["test", *name]:
            trial.test = _test_name(name)
        case ["watching"]:
            trial.is_watching = True
        case ["returned" | "returned-block" | "threw" as how]:
            trial.call_end, trial.is_checking = CallEnd(how), True
        case ["block", address, *places]:
            trial.blocks[int(address, 16)] = _numbers(places)
        case ["checked"]:
            trial.has_checked_leaks, trial.is_checking = True, False
        case ["passed" | "failed" as how] if trial.has_passed is None:
            trial.has_passed = how == "passed"
        case ["needs-process"]:
            trial.was_stopped = True
        case ["signal", number]:
            trial.signal = int(number)


def _test_name(words: list[str]) -> str:
    text = " ".join(words)
    return str(json.loads(text)) if text.startswith('"') else ""


def _numbers(words: list[str]) -> tuple[int, ...]:
    return tuple(int(word, 16) for word in words)
