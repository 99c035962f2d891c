"""Adds a run's events up to a summary, from which the exit code follows."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from sanrig.core.errors import ExitCode
from sanrig.core.events import Chart, Event, FileCoverage, Reached, Share, Statement, TestsPlanned, Unchecked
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
        if not several:
            return tuple(profiles)
        return tuple(f"{', '.join(names)}: {text}" for text, names in profiles.items())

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
    """Replace the `Reached` statements of each topic with the problem or gap of the partition that did best."""
    topics = defaultdict(list)
    for statement in statements:
        if isinstance(statement, Reached):
            topics[statement.profile, statement.topic].append(statement)
        else:
            yield statement
    for reached in topics.values():
        best = min(reached, key=lambda coverage: (bool(coverage.problem), len(coverage.unchecked)))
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
                self._add_occurrence(self._known.mark(event))
            case Unchecked() | Problem() | Reached() | Share() | FileCoverage() | Chart():
                self._statements[event] = None
            case SetAside():
                self._set_aside.append(event)
            case Span():
                self._spans.append(replace(event, start=event.start - self._began, end=event.end - self._began))

    def _add_occurrence(self, finding: Finding) -> None:
        """Record an occurrence. Only the first in the list keeps its stacks: thousands of tests may hit one bug."""
        occurrences = self._findings[finding.id]
        if occurrences and _precedence(finding) < _precedence(occurrences[0]):
            occurrences[0], finding = finding, occurrences[0]
        occurrences.append(replace(finding, stacks=(), excerpt=None) if occurrences else finding)

    def summary(self, interrupted: bool = False) -> Summary:
        return Summary(
            tests=tuple(
                result or TestResult(name, profile, Status.NOT_RUN) for (profile, name), result in self._tests.items()
            ),
            findings=merge_findings(finding for occurrences in self._findings.values() for finding in occurrences),
            statements=tuple(self._statements),
            spans=tuple(self._spans),
            seconds=time.monotonic() - self._began,
            interrupted=interrupted,
            set_aside=merge_set_aside(self._set_aside),
        )


def merge_set_aside(entries: Iterable[SetAside]) -> tuple[SetAside, ...]:
    """Merge the entries into one for each reason, with all its tests."""
    tests: dict[SetAside, set[str]] = defaultdict(set)
    for entry in entries:
        tests[replace(entry, tests=())].update(entry.tests)
    merged = (replace(entry, tests=tuple(sorted(names))) for entry, names in tests.items())
    return tuple(sorted(merged, key=lambda entry: (entry.profile, entry.kind, entry.reason)))


def merge_findings(occurrences: Iterable[Finding]) -> tuple[Finding, ...]:
    """Merge the occurrences into one finding for each id. The result does not depend on their order."""
    by_id = defaultdict(list)
    for finding in occurrences:
        by_id[finding.id].append(finding)
    return tuple(sorted(map(_merged, by_id.values()), key=finding_order))


def _merged(occurrences: Sequence[Finding]) -> Finding:
    lead = min(occurrences, key=_precedence)
    others = {test for finding in occurrences for test in finding.tests} - set(lead.tests[:1])
    profiles = {profile for finding in occurrences for profile in finding.profiles}
    calls = {call for finding in occurrences for call in finding.calls or ()}
    v1_ids = {name for finding in occurrences for name in finding.v1_ids} - set(lead.v1_ids[:1])
    return replace(
        lead,
        tests=(*lead.tests[:1], *sorted(others)),
        profiles=tuple(sorted(profiles)),
        calls=None if all(finding.calls is None for finding in occurrences) else tuple(sorted(calls)),
        v1_ids=(*lead.v1_ids[:1], *sorted(v1_ids)),
        sites=tuple(sorted({site for finding in occurrences for site in finding.sites})),
        losses=largest_losses(loss for finding in occurrences for loss in finding.losses),
    )


def largest_losses(losses: Iterable[Loss]) -> tuple[Loss, ...]:
    """Keep the largest loss of each test."""
    ordered = sorted(losses, key=lambda loss: (loss.test, loss.blocks))
    return tuple({loss.test: loss for loss in ordered}.values())


def _precedence(finding: Finding) -> tuple[bool, bool, tuple[str, ...], tuple[str, ...]]:
    """Return the key that picks the occurrence to show. One that is new comes first, for its stacks and its test."""
    return finding.known, not finding.tests, finding.tests[:1], finding.profiles[:1]


def finding_order(finding: Finding) -> tuple[bool, bool, str, int, str]:
    """Return the sort key of a finding: new before known, errors before leaks, then by place."""
    file, line = (finding.location.file, finding.location.line) if finding.location else ("~", 0)
    return finding.known, finding.leak is not None, file, line, finding.id
