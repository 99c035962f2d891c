"""Turns the call stacks that a survey logged into the sites to try."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sanrig.core.files import digest
from sanrig.core.frozen import frozen
from sanrig.core.model import Frame
from sanrig.engine.planning.partition import least_loaded
from sanrig.frameworks.suite import Suite, Test
from sanrig.trials.calls import Call, CallFinder, address
from sanrig.trials.mechanism import Survey
from sanrig.trials.protocol import Modules, Sighting, Target, frames_at

NEAR_FRAMES = 4  # a wrapper such as xmalloc, its caller, and two more
NAMED_FRAMES = 12  # as many as the library tells stacks apart by


@frozen
class Site:
    name: str  # FILE:LINE@CALLERS
    suite: Suite
    test: Test  # the first that reaches it
    target: Target
    lines: tuple[tuple[str, int], ...]  # of the project's frames, innermost first
    twin: int  # counts the allocations that share those lines

    @property
    def place(self) -> str:
        return "{}:{}".format(*self.lines[0])


def choose(sites: Sequence[Site], wanted: str | None) -> list[Site]:
    """Return the sites to try. `wanted` is a site's name, or FILE:LINE."""
    if wanted is None:
        return _worth_trying(sites)
    named = [site for site in sites if site.name == wanted]
    return named or _worth_trying([site for site in sites if f"/{site.place}".endswith(f"/{wanted}")])


def _worth_trying(sites: Sequence[Site]) -> list[Site]:
    """Leave out the sites that add nothing.

    Each allocation fails under each chain of near callers, and each call further out sees a failure once.
    """
    seen: set[object] = set()
    chosen = []
    for site in sites:
        traits = {(site.lines[:NEAR_FRAMES], site.twin), *site.lines}
        if not traits <= seen:
            seen |= traits
            chosen.append(site)
    return chosen


def by_process(sites: Sequence[Site], workers: int) -> list[list[Site]]:
    """Group the sites by process, the longest list first. Only pytest's tests share processes, one per worker."""
    counts = dict(Counter(site.test for site in sites if site.suite.is_python).most_common())
    worker_of = dict(zip(counts, least_loaded(list(counts.values()), workers), strict=True))
    groups: dict[Test | int, list[Site]] = defaultdict(list)
    for site in sites:
        groups[worker_of.get(site.test, site.test)].append(site)
    return sorted(groups.values(), key=len, reverse=True)


def find_sites(surveys: Sequence[Survey], finder: CallFinder, modules: Modules) -> list[Site]:
    stacks = (frames_at(seen.places, survey.log.modules) for survey in surveys for seen in survey.log.sightings)
    frames = {frame for stack in stacks for frame in stack}
    finder.learn(frames)
    finder.roles.notice(inlined for frame in frames for inlined in finder.resolve([frame]))
    sites = _distinct(surveys, finder, modules)
    if not sites:  # then the file with `main` is the program under test
        finder.roles.forget_drivers()
        sites = _distinct(surveys, finder, modules)
    return sites


def _distinct(surveys: Sequence[Survey], finder: CallFinder, modules: Modules) -> list[Site]:
    by_name: dict[str, Site] = {}
    for survey in surveys:
        for site in _sites_of(survey, finder, modules):
            by_name.setdefault(site.name, site)
    return list(by_name.values())


def _sites_of(survey: Survey, finder: CallFinder, modules: Modules) -> Iterator[Site]:
    """Yield a survey's sites. Their names do not depend on other tests, so they hold when a test runs alone."""
    tests = {test.name: test for test in survey.tests}
    seen: set[tuple[tuple[str, int], ...]] = set()
    twins: Counter[object] = Counter()
    for sighting in survey.log.sightings:
        frames = frames_at(sighting.places, survey.log.modules)
        call = finder.call(frames)
        if call is None:
            continue
        own = call.project[:NAMED_FRAMES]
        addresses = tuple(address(frame) for frame in (*call.above, *own) if frame.module in modules)
        if addresses in seen:
            continue
        seen.add(addresses)
        lines = tuple((frame.file, frame.line) for frame in own)
        twins[lines] += 1
        name = f"{own[0].file}:{own[0].line}@{digest(lines, twins[lines])[:8]}"
        test = tests.get(sighting.test, survey.tests[0])
        yield Site(name, survey.suite, test, _target(sighting, frames, call, modules), lines, twins[lines])


def _target(sighting: Sighting, frames: Sequence[Frame], call: Call, modules: Modules) -> Target:
    # Where all the project's code is inlined, the test's function is the first to return.
    is_all_inlined = call.is_inlined and address(call.project[0]) == address(call.test[0])
    if call.test:
        depth = [address(frame) for frame in frames].index(address(call.test[0])) + is_all_inlined
    else:
        depth = max((number for number, frame in enumerate(frames) if frame.module in modules), default=0) + 1
    caller = sighting.places[depth] if depth < len(frames) else 0
    return Target(sighting.key, caller, depth, call.is_inlined and not is_all_inlined)
