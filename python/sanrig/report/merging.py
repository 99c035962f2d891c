"""Merges the reports of several machines into the one that a single machine would have written. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sanrig.core.events import Share, Statement
from sanrig.core.model import Baseline, Finding, Problem, Span, TestResult
from sanrig.report.summary import Summary, merge_findings, merge_set_aside

MOST_NAMED = 20
_SAME_PLAN = "Every partition needs the same commit, tests, selection, timings file and N."


class MergeInput(NamedTuple):
    name: str  # as the user knows it
    summary: Summary
    logs: str = "logs"  # where its raw logs lie in the merged report's folder


def merge(parts: Sequence[MergeInput], expected: Sequence[str] = (), problems: Sequence[Problem] = ()) -> Summary:
    """Merge the reports. `expected` are variants that have to be among them."""
    parts, faults = _admitted(parts)
    shares = [share for part in parts for share in part.summary.shares]
    faults += [*problems, *_missing(shares, expected), *_unfinished(parts), *_stale(parts)]
    variants = Counter(profile for profile, _ in set(map(_build, shares)))
    summaries = [_relabelled(part, {name for name, number in variants.items() if number > 1}) for part in parts]
    baselines = [summary.baseline for summary in summaries if summary.baseline is not None]
    statements = (statement for summary in summaries for statement in summary.statements)
    return Summary(
        tests=_tests(summaries),
        findings=merge_findings(finding for summary in summaries for finding in summary.findings),
        statements=tuple(dict.fromkeys([*map(_without_positions, statements), *faults])),
        spans=tuple(span for summary in summaries for span in summary.spans),
        seconds=max((summary.seconds for summary in summaries), default=0.0),
        baseline=_joined(baselines) if baselines else None,
        folder=summaries[0].folder if summaries else "",
        set_aside=merge_set_aside(entry for summary in summaries for entry in summary.set_aside),
    )


def _joined(baselines: Sequence[Baseline]) -> Baseline:
    entries = {entry.id: entry for baseline in baselines for entry in baseline.entries}
    tests = {test for baseline in baselines for test in baseline.tests}
    return Baseline(tuple(entries.values()), tuple(sorted(tests)))


def _build(share: Share) -> tuple[str, str]:
    return share.profile.partition("@")[0], share.variant


def _name(share: Share) -> str:
    return f"{_build(share)[0]} ({share.variant})"


def _admitted(parts: Sequence[MergeInput]) -> tuple[list[MergeInput], list[Problem]]:
    """Drop the partitions that are repeated or from another run. The majority decides, and in a tie the first."""
    shares = [share for part in parts for share in part.summary.shares]
    plans = Counter((_build(share), share.total, share.plan) for share in shares)
    plan_of = {build: (total, plan) for (build, total, plan), _ in reversed(plans.most_common())}
    commit = next((name for name, _ in Counter(s.commit for s in shares if s.commit).most_common(1)), "")
    seen: dict[tuple[tuple[str, str], int], str] = {}

    def fault(part: MergeInput, share: Share) -> Problem | None:
        what = f"{part.name} holds partition {share.number}/{share.total} of {_name(share)}"
        if share.commit not in ("", commit):
            return Problem(f"{what} from commit {share.commit:.12}; the others are from {commit:.12}.", _SAME_PLAN)
        if (share.total, share.plan) != plan_of[_build(share)]:
            return Problem(f"{what} from another run than the others.", _SAME_PLAN)
        if first := seen.get((_build(share), share.number)):
            return Problem(f"{what}, which {first} holds too.", "Name each once. Give different builds a --variant.")
        return None

    admitted, faults = [], []
    for part in parts:
        found = list(filter(None, (fault(part, share) for share in part.summary.shares)))
        if found:
            faults += found
        else:
            seen |= {(_build(share), share.number): part.name for share in part.summary.shares}
            admitted.append(part)
    return sorted(admitted, key=lambda part: [share.number for share in part.summary.shares[:1]]), faults


def _missing(shares: Sequence[Share], expected: Sequence[str]) -> Iterator[Problem]:
    by_build = defaultdict(list)
    for share in shares:
        by_build[_build(share)].append(share)
    for present in by_build.values():
        total = present[0].total
        if absent := sorted(set(range(1, total + 1)) - {share.number for share in present}):
            names = ", ".join(f"{n}/{total}" for n in absent[:MOST_NAMED]) + ", ..." * (len(absent) > MOST_NAMED)
            yield Problem(f"Partitions of {_name(present[0])} are missing: {names}.", "See why their jobs failed.")
    for variant in sorted(set(expected) - {share.variant for share in shares}):
        yield Problem(f"There is no report for {variant}.", "See why its build or its tests left none.")


def _unfinished(parts: Iterable[MergeInput]) -> Iterator[Problem]:
    for name, summary, _ in parts:
        lost = sum(len(share.positions) for share in summary.shares) - len(summary.tests)
        if summary.interrupted:
            yield Problem(f"The run that wrote {name} was interrupted.", "Run it again.")
        elif not summary.shares and not summary.problems:
            yield Problem(f"{name} does not record which tests it was to run.", "Run it again.")
        elif lost > 0:
            yield Problem(f"{name} lacks {lost:,} of the tests in its partition.", "Run it again.")


def _stale(parts: Iterable[MergeInput]) -> Iterator[Problem]:
    """Yield a problem for partitions of one variant that tested different sources.

    Different variants may have set their checkouts up differently, so only their commits are compared.
    """
    first: dict[str, tuple[str, str]] = {}
    for part in parts:
        for share in (share for share in part.summary.shares if share.sources):
            name, sources = first.setdefault(share.variant, (part.name, share.sources))
            if sources != share.sources:
                yield Problem(f"{name} and {part.name} tested different sources.", "Run the older one again.")


def _relabelled(part: MergeInput, ambiguous: set[str]) -> Summary:
    """Rename each profile that was built in several ways to PROFILE@VARIANT, and adapt logs and commands."""
    summary, shares = part.summary, part.summary.shares
    labels = {share.profile: "@".join(_build(share)) for share in shares if _build(share)[0] in ambiguous}
    machines = {share.profile: f"{share.variant} {share.number}/{share.total}" for share in shares}
    local_options = {share.local_options for share in shares} - {""}

    def finding(seen: Finding) -> Finding:
        command = next((seen.reproduce.replace(words, "", 1) for words in local_options), seen.reproduce)
        return replace(seen, profiles=tuple(labels.get(name, name) for name in seen.profiles), reproduce=command)

    def span(shard: Span) -> Span:
        machine = shard.machine or machines.get(shard.profile, "")
        log = part.logs + shard.log.removeprefix("logs")
        return replace(shard, profile=labels.get(shard.profile, shard.profile), machine=machine, log=log)

    return replace(
        summary,
        tests=tuple(replace(t, profile=labels[t.profile]) if t.profile in labels else t for t in summary.tests),
        findings=tuple(map(finding, summary.findings)),
        statements=tuple(_relabelled_statement(statement, labels) for statement in summary.statements),
        spans=tuple(map(span, summary.spans)),
        set_aside=tuple(replace(e, profile=labels.get(e.profile, e.profile)) for e in summary.set_aside),
    )


def _relabelled_statement(statement: Statement, labels: Mapping[str, str]) -> Statement:
    if isinstance(statement, Problem):
        return statement
    return replace(statement, profile=labels.get(statement.profile, statement.profile))


def _without_positions(statement: Statement) -> Statement:
    if not isinstance(statement, Share):
        return statement
    return replace(statement, positions=(), local_options="")


def _tests(summaries: Iterable[Summary]) -> tuple[TestResult, ...]:
    """Merge the results in the project's order.

    A fixture's set-up may have run on several machines: the worst counts.
    """
    found: dict[str, dict[str, tuple[float, TestResult]]] = defaultdict(dict)
    for summary in summaries:
        positions = {share.profile: iter(share.positions) for share in summary.shares}
        for test in summary.tests:
            position = next(positions.get(test.profile, iter(())), float("inf"))
            earlier = found[test.profile].get(test.id)
            if not earlier or earlier[1].status.rank < test.status.rank:
                found[test.profile][test.id] = position, test
    return tuple(test for tests in found.values() for _, test in sorted(tests.values(), key=lambda pair: pair[0]))
