"""The baseline: findings that a project has accepted for now. Applies it to a run, and updates it from one."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sanrig.core.events import Share, Unchecked
from sanrig.core.kinds import FindingKind
from sanrig.core.model import Baseline, Finding, KnownFinding, Loss, Status, TestResult
from sanrig.findings.fingerprint import is_unchanged
from sanrig.findings.pool_frames import POOL_CALL
from sanrig.report.baseline_file import read_baseline, render
from sanrig.report.known import BaselineMatcher, test_digest
from sanrig.report.migration import Entries, blind_spots
from sanrig.report.summary import Summary, finding_order, largest_losses

__all__ = ["BaselineMatcher", "apply", "read_baseline", "render", "updated"]


def apply(summary: Summary, baseline: Baseline | None, directory: Path | None = None) -> Summary:
    """Mark what is known, fixed or not seen. `directory` holds the sources, which tell the last two apart."""
    known = BaselineMatcher(baseline or Baseline())
    summary = replace(summary, findings=tuple(sorted(map(known.mark, summary.findings), key=finding_order)))
    tests = tuple(_marked(test, summary) for test in summary.tests)
    summary = replace(summary, tests=tests, baseline=None)
    if baseline is None:
        return summary
    shown = {entry for finding in summary.findings for entry in known.entries.of(finding)}
    absent = {
        entry: replace(entry, changed=_has_changed(entry, directory)) if directory else entry
        for entry in baseline.entries
        if entry not in shown
    }
    ruled_out = list(_ruled_out(summary, list(absent.values())))
    return replace(
        summary,
        baseline=replace(baseline, entries=tuple(absent.get(entry, entry) for entry in baseline.entries)),
        hidden=tuple(_hidden(summary, known.entries)),
        fixed=tuple(entry for entry in ruled_out if entry.changed),
        not_seen=tuple(entry for entry in ruled_out if not entry.changed),
    )


def updated(summary: Summary, prune: bool) -> Baseline:
    """Return the baseline with the run's findings, and without what is fixed. What was not looked for stays."""
    baseline = summary.baseline or Baseline()
    dropped = {entry.id for entry in (*summary.fixed, *(summary.not_seen if prune else ()))}
    kept = [entry for entry in baseline.entries if entry.id not in dropped]
    earlier, checked = Entries(kept), _checked_for_leaks(summary)
    superseded = {entry for finding in summary.findings for entry in earlier.of(finding)}
    entries = [entry for entry in kept if entry not in superseded]
    entries += [_entry(finding, earlier.of(finding), checked) for finding in summary.findings]
    if all(entry.blocks is None for entry in entries):
        return Baseline(tuple(entries))
    tests = {test_digest(test) for names in checked.values() for test in names}
    is_complete = all(share.checks_leaks and not share.is_filtered and share.total == 1 for share in summary.shares)
    if not (prune and is_complete):
        tests.update(baseline.tests)
    return Baseline(tuple(entries), tuple(sorted(tests)))


def _checked_for_leaks(summary: Summary) -> dict[str, set[str]]:
    """Return, for each profile that checks leaks, the tests that got as far as that check."""
    checked: dict[str, set[str]] = {share.profile: set() for share in summary.shares if share.checks_leaks}
    for test in summary.tests:
        if test.profile in checked and _ran_to_its_end(test, summary):
            checked[test.profile].add(test.id)
    return checked


def _entry(finding: Finding, before: Sequence[KnownFinding], checked: Mapping[str, set[str]]) -> KnownFinding:
    place, excerpt = finding.location, finding.excerpt
    lines = dict(enumerate(excerpt.lines, excerpt.first_line)) if excerpt else {}
    tests = [entry.test for entry in before if entry.test in finding.tests]
    calls = {*(finding.calls or ()), *(call for entry in before for call in entry.calls or ())}
    lacks_calls = finding.calls is None and all(entry.calls is None for entry in before)
    return KnownFinding(
        id=finding.id,
        kind=finding.kind,
        file=place.file if place else "",
        function=place.function if place else "",
        code=lines.get(place.line, "").strip() if place else "",
        test=next(iter([*tests, *finding.tests]), ""),
        profiles=tuple(sorted({*finding.profiles, *(name for entry in before for name in entry.profiles)})),
        note=" ".join(dict.fromkeys(entry.note for entry in before if entry.note)),
        calls=None if lacks_calls else tuple(sorted(calls)),
        digests=finding.digests,
        allocation=finding.allocation,
        delay=finding.delay,
        sites=tuple(sorted({*finding.sites, *(site for entry in before for site in entry.sites)})),
        varies=any(entry.varies for entry in before),
        blocks=_blocks(finding, before, checked),
    )


def _blocks(
    finding: Finding, before: Sequence[KnownFinding], checked: Mapping[str, set[str]]
) -> tuple[Loss, ...] | None:
    """Return the blocks lost by test.

    An earlier loss stays unless its test was checked again in each of its profiles.
    """
    if any(entry.varies for entry in before):
        return None
    losses = list(finding.losses)
    for entry in before:
        for loss in entry.blocks or ():
            if not all(loss.test in checked.get(profile, ()) for profile in entry.profiles):
                losses.append(loss)
    return largest_losses(losses) or None


def _marked(test: TestResult, summary: Summary) -> TestResult:
    if test.status is not Status.FINDING:
        return test
    findings = summary.findings_of(test) or _findings_of_cases(test, summary)
    return replace(test, known=bool(findings) and all(finding.known for finding in findings))


def _findings_of_cases(program: TestResult, summary: Summary) -> list[Finding]:
    """Return the findings of the cases of a program that names them as it runs, and keeps its own verdict."""
    prefix = f"{program.id}::"
    return [
        finding
        for finding in summary.findings
        if program.profile in finding.profiles and any(test.startswith(prefix) for test in finding.tests)
    ]


def _hidden(summary: Summary, entries: Entries) -> Iterator[Unchecked]:
    for test in (test for test in summary.tests if test.known):
        if fatal := _fatal(test, summary):
            yield Unchecked(test.profile, f"The rest of {test.id}, which a known {fatal.kind} ends.")
        elif not test.own_status:
            yield Unchecked(test.profile, f"Whether {test.id} passes: a known finding may have set its exit code.")
    for finding in (finding for finding in summary.findings if finding.known):
        for text in blind_spots(finding, entries.accepted(finding)):
            yield from (Unchecked(profile, text) for profile in finding.profiles)


def _ran_to_its_end(test: TestResult, summary: Summary) -> bool:
    return test.status is Status.PASSED or (test.status is Status.FINDING and not _fatal(test, summary))


def _fatal(test: TestResult, summary: Summary) -> Finding | None:
    findings = summary.findings_of(test)
    return next((finding for finding in findings if finding.kind.is_fatal and not finding.is_from_trial), None)


def _has_changed(entry: KnownFinding, directory: Path) -> bool:
    """Return whether an entry's code has changed. One of version 1 has no digests, so its line is compared."""
    if entry.digests:
        return not all(is_unchanged(digest, directory) for digest in entry.digests)
    path = directory / entry.file
    if not entry.code or Path(entry.file).is_absolute():
        return False
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    return "".join(entry.code.split()) not in "".join(text.split())


def _ruled_out(summary: Summary, absent: Sequence[KnownFinding]) -> Iterator[KnownFinding]:
    """Yield the absent entries whose test ran to its end, with that check on."""
    if not absent or summary.problems or summary.interrupted:
        return
    results = {(test.profile, test.id): test for test in summary.tests}
    shares = {share.profile: share for share in summary.shares}
    partitions = Counter(share.profile for share in summary.shares)

    def rules_out(entry: KnownFinding, profile: str) -> bool:
        share, test = shares[profile], results.get((profile, entry.test))
        if not _was_looked_for(entry, share):
            return False
        if partitions[profile] != share.total:  # another partition's tests may still reach it
            return False
        if test is None:  # it is gone, or the finding never had one
            return not share.is_filtered
        return _ran_to_its_end(test, summary)

    for entry in absent:
        runs = [[name for name in shares if wanted in (name, name.partition("@")[0])] for wanted in entry.profiles]
        if all(names and all(rules_out(entry, name) for name in names) for names in runs or [list(shares)]):
            yield entry


def _was_looked_for(entry: KnownFinding, share: Share) -> bool:
    if (entry.allocation and not share.fails_allocations) or (entry.delay and not share.delays_threads):
        return False
    if POOL_CALL in (entry.calls or ()) and not share.checks_pools:
        return False
    if entry.kind in (FindingKind.GROWTH, FindingKind.DESCRIPTOR_LEAK):
        return share.checks_growth
    return share.checks_leaks or not entry.kind.is_from_leak_check
