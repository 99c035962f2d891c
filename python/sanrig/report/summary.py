"""What a run's events add up to, and the exit code that follows."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from sanrig.core.errors import ExitCode
from sanrig.core.events import Event, FileCoverage, Reached, Share, Statement, TestsPlanned, Unchecked
from sanrig.core.frozen import frozen
from sanrig.core.model import Baseline, Finding, KnownFinding, Loss, Problem, SetAside, Span, Status, TestResult
from sanrig.report.known import BaselineMatcher


@frozen
class Summary:
    tests: tuple[TestResult, ...] = ()
    findings: tuple[Finding, ...] = ()
    statements: tuple[Statement, ...] = ()
    spans: tuple[Span, ...] = ()
    seconds: float = 0.0
    interrupted: bool = False
    baseline: Baseline | None = None
    fixed: tuple[KnownFinding, ...] = ()
    not_seen: tuple[KnownFinding, ...] = ()  # not found, though their code is unchanged
    hidden: tuple[Unchecked, ...] = ()  # what known findings kept from being checked
    folder: str = ""  # the project's, relative to the root of its repository
    set_aside: tuple[SetAside, ...] = ()
    merged_from: tuple[str, ...] = ()  # what `sanrig merge` was given, relative to the merged report's folder

    @cached_property
    def counts(self) -> Counter[Status]:
        return Counter(test.status for test in self.tests)

    @property
    def new_findings(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if not finding.known)

    @property
    def shares(self) -> tuple[Share, ...]:
        return tuple(statement for statement in self.statements if isinstance(statement, Share))

    @property
    def problems(self) -> tuple[Problem, ...]:
        return tuple(dict.fromkeys(s for s in _settled(self.statements) if isinstance(s, Problem)))

    @property
    def unchecked(self) -> tuple[str, ...]:
        profiles: dict[str, dict[str, None]] = defaultdict(dict)  # of each text
        for statement in (*_settled(self.statements), *self.hidden, *_other_partitions(self.shares)):
            if isinstance(statement, Unchecked):
                profiles[statement.text][statement.profile] = None
        several = len({test.profile for test in self.tests}) > 1
        return tuple(f"{', '.join(names)}: {text}" if several else text for text, names in profiles.items())

    @cached_property
    def exit_code(self) -> ExitCode:
        counts = self.counts
        has_failures = any(test.has_failed for test in self.tests)
        if self.interrupted:
            return ExitCode.INTERRUPTED
        if self.new_findings:
            return ExitCode.FINDING
        # Tests that a failure kept from running belong to that failure.
        if self.problems or not any(s.ran for s in counts) or (counts[Status.NOT_RUN] and not has_failures):
            return ExitCode.CANNOT_VOUCH
        return ExitCode.TEST_FAILED if has_failures else ExitCode.CLEAN

    def findings_of(self, test: TestResult) -> list[Finding]:
        return [finding for finding in self._findings_by_test.get(test.id, ()) if test.profile in finding.profiles]

    @cached_property
    def _findings_by_test(self) -> dict[str, list[Finding]]:
        found = defaultdict(list)
        for finding in self.findings:
            for test in finding.tests:
                found[test].append(finding)
        return found


def _settled(statements: Sequence[Statement]) -> Iterator[Statement]:
    """Replaces the `Reached` statements of each topic with the problem or gap of the partition that did best."""
    topics = defaultdict(list)
    for statement in statements:
        if isinstance(statement, Reached):
            topics[statement.profile, statement.topic].append(statement)
        else:
            yield statement
    for told in topics.values():
        best = min(told, key=lambda coverage: (bool(coverage.problem), len(coverage.unchecked)))
        if best.problem or best.unchecked:
            yield best.problem or Unchecked(best.profile, best.unchecked)


def _other_partitions(shares: Sequence[Share]) -> Iterator[Unchecked]:
    present = Counter(share.profile for share in shares)
    for share in shares:
        if present[share.profile] == 1 < share.total:
            yield Unchecked(share.profile, f"The tests outside partition {share.number}/{share.total}.")


class Collector:
    def __init__(self, baseline: Baseline | None = None) -> None:
        self._known = BaselineMatcher(baseline or Baseline())
        self._began = time.monotonic()
        self._tests: dict[tuple[str, str], TestResult | None] = {}
        self._findings: dict[str, list[Finding]] = defaultdict(list)
        self._statements: dict[Statement, None] = {}
        self._spans: list[Span] = []
        self._set_aside: list[SetAside] = []

    def __call__(self, event: Event) -> None:
        match event:
            case TestResult():
                self._tests[event.profile, event.id] = event
            case TestsPlanned():
                self._tests |= {(event.profile, name): None for name in event.ids}
            case Finding():
                self._sight(self._known.mark(event))
            case Unchecked() | Problem() | Reached() | Share() | FileCoverage():
                self._statements[event] = None
            case SetAside():
                self._set_aside.append(event)
            case Span():
                self._spans.append(replace(event, start=event.start - self._began, end=event.end - self._began))

    def _sight(self, finding: Finding) -> None:
        """Only the first in the list keeps its stacks: one bug may be reached from thousands of tests."""
        sightings = self._findings[finding.id]
        if sightings and _precedence(finding) < _precedence(sightings[0]):
            sightings[0], finding = finding, sightings[0]
        sightings.append(replace(finding, stacks=(), excerpt=None) if sightings else finding)

    def summary(self, interrupted: bool = False) -> Summary:
        return Summary(
            tests=tuple(
                result or TestResult(name, profile, Status.NOT_RUN) for (profile, name), result in self._tests.items()
            ),
            findings=merge_findings(finding for sightings in self._findings.values() for finding in sightings),
            statements=tuple(self._statements),
            spans=tuple(self._spans),
            seconds=time.monotonic() - self._began,
            interrupted=interrupted,
            set_aside=merge_set_aside(self._set_aside),
        )


def merge_set_aside(entries: Iterable[SetAside]) -> tuple[SetAside, ...]:
    """One entry for each reason, with all its tests."""
    tests: dict[SetAside, set[str]] = defaultdict(set)
    for entry in entries:
        tests[replace(entry, tests=())].update(entry.tests)
    merged = (replace(entry, tests=tuple(sorted(names))) for entry, names in tests.items())
    return tuple(sorted(merged, key=lambda entry: (entry.profile, entry.kind, entry.reason)))


def merge_findings(sightings: Iterable[Finding]) -> tuple[Finding, ...]:
    """One finding for each id. The result does not depend on the order of the sightings."""
    by_id = defaultdict(list)
    for finding in sightings:
        by_id[finding.id].append(finding)
    return tuple(sorted(map(_merged, by_id.values()), key=finding_order))


def _merged(sightings: Sequence[Finding]) -> Finding:
    lead = min(sightings, key=_precedence)
    others = {test for finding in sightings for test in finding.tests} - set(lead.tests[:1])
    profiles = {profile for finding in sightings for profile in finding.profiles}
    calls = {call for finding in sightings for call in finding.calls or ()}
    v1_ids = {name for finding in sightings for name in finding.v1_ids} - set(lead.v1_ids[:1])
    return replace(
        lead,
        tests=(*lead.tests[:1], *sorted(others)),
        profiles=tuple(sorted(profiles)),
        calls=None if all(finding.calls is None for finding in sightings) else tuple(sorted(calls)),
        v1_ids=(*lead.v1_ids[:1], *sorted(v1_ids)),
        sites=tuple(sorted({site for finding in sightings for site in finding.sites})),
        losses=largest_losses(loss for finding in sightings for loss in finding.losses),
    )


def largest_losses(losses: Iterable[Loss]) -> tuple[Loss, ...]:
    """One for each test."""
    ordered = sorted(losses, key=lambda loss: (loss.test, loss.blocks))
    return tuple({loss.test: loss for loss in ordered}.values())


def _precedence(finding: Finding) -> tuple[bool, bool, tuple[str, ...], tuple[str, ...]]:
    """If a known bug is also reached by a new path, the reader needs the stacks and the test of that one."""
    return finding.known, not finding.tests, finding.tests[:1], finding.profiles[:1]


def finding_order(finding: Finding) -> tuple[bool, bool, str, int, str]:
    """New before known, errors before leaks, then by place."""
    file, line = (finding.location.file, finding.location.line) if finding.location else ("~", 0)
    return finding.known, finding.leak is not None, file, line, finding.id
