"""The plan that a library from `inside/trials/` reads, and the log that it writes. Pure.

Both are in one folder, which SANRIG_TRIALS names. A record is a line that starts with 0x1e. A place is 64 bits in
hex: the hash of a module's path, then a return address's offset in that module.

    plan       plan VERSION MODE IS_PYTEST DEADLINE SECONDS PAUSE LEADER_FIRST; module PATH; folder PATH;
               site NUMBER KEY CALLER DEPTH IS_INLINED (each ended by a NUL)
    log        started | bypassed | full | followed | module HASH PATH | test JSON | site KEY FUNCTION PLACE...
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from sanrig.core.frozen import frozen
from sanrig.core.model import Frame

VERSION = 2
RECORD = re.compile(r"\x1e([^\x1e\n]*)\n")


class Mode(IntEnum):
    SURVEY = 1  # log each new call stack that reaches a site
    FORK = 2  # try each planned site in a forked copy of the process
    IN_PROCESS = 3  # try the planned site in the process itself


class Target(NamedTuple):
    """How the library recognizes a site, and for an allocation the end of the call that it is in."""

    key: int
    caller: int
    caller_depth: int = 0
    is_inlined: bool = (
        False  # the caller holds some of the project's code too, so leaks are checked again at its return
    )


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
    pause_seconds: float = 0  # the longest that a thread is delayed
    leader_first: bool = False  # of several threads that pause at a site, the first to come goes on first

    @property
    def forks(self) -> int:
        return len(self.targets) if self.mode is Mode.FORK else 0

    def render(self) -> bytes:
        deadline = round((self.deadline or 0) * 1000)
        pause = round(self.pause_seconds * 1000)
        delay = f"{pause} {self.leader_first:d}"
        lines = [f"plan {VERSION} {self.mode:d} {self.is_pytest:d} {deadline} {self.trial_seconds} {delay}"]
        lines += [f"module {path}" for path in self.modules.built]
        lines.append(f"folder {self.modules.folder}/")
        lines += [
            f"site {n} {t.key:x} {t.caller:x} {t.caller_depth} {t.is_inlined:d}" for n, t in enumerate(self.targets)
        ]
        return b"".join(os.fsencode(line) + b"\0" for line in lines)


class Sighting(NamedTuple):
    """The first time that one call stack reached a site."""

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
    was_followed: bool = False  # a second thread came to a site while one was paused there


def frames_at(places: Iterable[int], modules: Mapping[int, str]) -> tuple[Frame, ...]:
    """Turn return addresses into frames. The call lies one byte before each."""
    return tuple(Frame(modules.get(place >> 32, ""), max((place & 0xFFFFFFFF) - 1, 0)) for place in places)


def parse_log(text: str) -> ProcessLog:
    log, test = ProcessLog(), ""
    for record in RECORD.findall(text):
        with suppress(ValueError):  # a process was killed as it wrote
            match record.split(" "):
                case ["module", number, *path]:
                    log.modules[int(number, 16)] = " ".join(path)
                case ["test", *name]:
                    test = parse_test_name(name)
                case ["site", key, function, *places]:
                    log.sightings.append(Sighting(int(key, 16), function, parse_places(places), test))
        log.has_started |= record == "started"
        log.is_bypassed |= record == "bypassed"
        log.was_followed |= record == "followed"
        log.is_full |= record == "full"
    return log


def parse_test_name(words: list[str]) -> str:
    text = " ".join(words)
    return str(json.loads(text)) if text.startswith('"') else ""


def parse_places(words: list[str]) -> tuple[int, ...]:
    return tuple(int(word, 16) for word in words)
