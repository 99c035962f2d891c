"""Turns the call stacks that a survey logged into the sites to delay, and puts the likeliest first."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum
from itertools import takewhile

from sanrig.core.files import digest
from sanrig.core.frozen import frozen
from sanrig.core.model import Frame
from sanrig.frameworks.suite import Suite, Test
from sanrig.trials.calls import CallFinder, address
from sanrig.trials.mechanism import Survey
from sanrig.trials.protocol import Target, frames_at

NAMED_FRAMES = 4  # a wrapper of the mutex, a guard, the function that locks, and its caller
_FRAMEWORKS = ("testing::", "Catch::", "doctest::")


class Point(Enum):
    """When a thread pauses, from the likeliest to show a bug to the least. The library logs the names."""

    GIL_RELEASED = "a thread is delayed after it releases the GIL at {}"
    UNLOCK = "a thread is delayed after it unlocks at {}"
    WAIT = "a thread is delayed before it waits at {}"
    START = "the thread from {} starts late"
    LOCK = "a thread is delayed before it locks at {}"
    GIL_WANTED = "a thread is delayed before it takes the GIL at {}"
    NOTIFY = "a thread is delayed before it notifies at {}"
    WOKEN = "a thread wakes up late at {}"
    CREATED = "a thread is delayed after it creates another at {}"
    UNLOCKING = "a thread is delayed before it unlocks at {}"
    NOTIFIED = "a thread is delayed after it notifies at {}"
    END = "the thread from {} ends late"


_AT_THE_GIL = {
    "PyEval_SaveThread": (Point.UNLOCK, Point.GIL_RELEASED),
    "PyGILState_Release": (Point.UNLOCK, Point.GIL_RELEASED),
    "PyEval_RestoreThread": (Point.LOCK, Point.GIL_WANTED),
    "PyGILState_Ensure": (Point.LOCK, Point.GIL_WANTED),
}


@frozen
class DelaySite:
    """A synchronization point in one test."""

    name: str  # FILE:LINE@CALLERS, the same in every test and build, and for two calls on one line
    suite: Suite
    test: Test
    point: Point
    frames: tuple[Frame, ...]  # the project's, innermost first
    targets: tuple[Target, ...]  # one for each whole call stack

    @property
    def place(self) -> str:
        return f"{self.frames[0].file}:{self.frames[0].line}"


def find_sites(surveys: Sequence[Survey], finder: CallFinder) -> list[DelaySite]:
    stacks = (frames_at(seen.places, survey.log.modules) for survey in surveys for seen in survey.log.sightings)
    finder.learn({frame for stack in stacks for frame in stack})
    sites: dict[object, DelaySite] = {}
    for survey in surveys:
        for site in _sites_of(survey, finder):
            identity = site.test, site.name, *map(address, site.frames[:NAMED_FRAMES])
            known = sites.setdefault(identity, site)
            sites[identity] = replace(known, targets=tuple({*known.targets, *site.targets}))
    return _likeliest_first(list(sites.values()), finder)


def named(sites: Sequence[DelaySite], wanted: str) -> list[DelaySite]:
    """Return the sites that match `wanted`, which is a site's name or FILE:LINE."""
    return [site for site in sites if site.name == wanted or f"/{site.place}".endswith(f"/{wanted}")]


def _sites_of(survey: Survey, finder: CallFinder) -> Iterator[DelaySite]:
    tests = {test.name: test for test in survey.tests}
    for sighting in survey.log.sightings:
        frames = finder.resolve(frames_at(sighting.places, survey.log.modules))
        own = tuple(frame for frame in frames if frame.in_project)
        called = [frame.function for frame in takewhile(lambda frame: not frame.in_project, frames)]
        point = _point(sighting.function, called)
        if own and point:
            lines = [(frame.file, frame.line) for frame in own[:NAMED_FRAMES]]
            name = f"{own[0].file}:{own[0].line}@{digest(point.name, lines)[:8]}"
            test = tests.get(sighting.test, survey.tests[0])
            yield DelaySite(name, survey.suite, test, point, own, (Target(sighting.key, sighting.places[0]),))


def _point(logged: str, called: Sequence[str]) -> Point | None:
    """Return the kind of a logged site.

    Return None inside a test framework, and for the steps of the GIL's hand-over at which no other thread can run.
    """
    point = Point.__members__.get(logged.upper())
    if any(function.startswith(_FRAMEWORKS) for function in called):
        return None
    for function in filter(_AT_THE_GIL.__contains__, called):
        step, meaning = _AT_THE_GIL[function]
        return meaning if point is step else None
    return point


def _likeliest_first(sites: Sequence[DelaySite], finder: CallFinder) -> list[DelaySite]:
    """Order the sites: each line gets a trial before any gets a second, and the project's come before the tests'."""
    points, turns = list(Point), Counter[Test]()
    ranked = defaultdict(list)
    for site in sorted(sites, key=lambda site: (finder.roles.is_test(site.frames[0]), points.index(site.point))):
        ranked[turns[site.test]].append(site)  # the tests take turns, so that they can run side by side
        turns[site.test] += 1
    lines, names, rounds = Counter[tuple[str, Point]](), Counter[str](), defaultdict(list)
    for site in (site for turn in ranked.values() for site in turn):
        rounds[names[site.name], lines[site.place, site.point]].append(site)
        names[site.name] += 1
        lines[site.place, site.point] += 1
    return [site for repeats in sorted(rounds) for site in rounds[repeats]]
