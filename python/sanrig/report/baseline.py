"""The baseline: findings that a project has accepted for now. Applies it to a run, and updates it from one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sanrig.events import Share, Unchecked
from sanrig.model import Finding, KnownFinding, Status, TestResult
from sanrig.report.baseline_file import read_baseline, render
from sanrig.report.known import Known, is_known
from sanrig.report.summary import Summary, finding_order
from sanrig.sanitizer.fingerprint import is_unchanged
from sanrig.sanitizer.kinds import is_fatal

__all__ = ["apply", "is_known", "read_baseline", "render", "updated"]

_OLD_ENTRIES = (
    "New bugs behind the same helper as a baseline entry that has no calls. 'sanrig record baseline' adds them."
)


def apply(summary: Summary, entries: Sequence[KnownFinding] | None, directory: Path | None = None) -> Summary:
    """Mark what is known, fixed or not seen. `directory` holds the sources, which tell the last two apart."""
    known = Known(entries or ())
    summary = replace(summary, findings=tuple(sorted(map(known.mark, summary.findings), key=finding_order)))
    tests = tuple(_marked(test, summary) for test in summary.tests)
    summary = replace(summary, tests=tests, baseline=None)
    if entries is None:
        return summary
    absent = set(_absent(summary, entries))
    if directory:
        entries = [replace(e, changed=_has_changed(e, directory)) if e in absent else e for e in entries]
    ruled_out = list(_ruled_out(summary, entries))
    return replace(
        summary,
        baseline=tuple(entries),
        hidden=tuple(_hidden(summary, entries)),
        fixed=tuple(entry for entry in ruled_out if entry.changed),
        not_seen=tuple(entry for entry in ruled_out if not entry.changed),
    )


def updated(summary: Summary, prune: bool) -> list[KnownFinding]:
    """The applied baseline with the run's findings, and without what is fixed. What was not looked for stays."""
    entries = summary.baseline or ()
    dropped = {entry.id for entry in (*summary.fixed, *(summary.not_seen if prune else ()))}
    kept = {entry.id: entry for entry in entries if entry.id not in dropped}
    recorded, superseded = [], set()
    for finding in summary.findings:
        before = [kept[name] for name in (finding.id, *finding.v1_ids) if _is_entry_of(kept.get(name), finding)]
        recorded.append(_entry(finding, before))
        superseded.update(before)
    return [*(entry for entry in kept.values() if entry not in superseded), *recorded]


def _is_entry_of(entry: KnownFinding | None, finding: Finding) -> bool:
    return entry is not None and (entry.id == finding.id or (entry.calls is None and entry.id in finding.v1_ids))


def _entry(finding: Finding, before: Sequence[KnownFinding]) -> KnownFinding:
    place, excerpt = finding.location, finding.excerpt
    lines = dict(enumerate(excerpt.lines, excerpt.first_line)) if excerpt else {}
    tests = [entry.test for entry in before if entry.test in finding.tests]
    calls = {*(finding.calls or ()), *(call for entry in before for call in entry.calls or ())}
    is_released_report = finding.calls is None and all(entry.calls is None for entry in before)
    return KnownFinding(
        id=finding.id,
        kind=finding.kind,
        file=place.file if place else "",
        function=place.function if place else "",
        code=lines.get(place.line, "").strip() if place else "",
        test=next(iter([*tests, *finding.tests]), ""),
        profiles=tuple(sorted({*finding.profiles, *(name for entry in before for name in entry.profiles)})),
        note=" ".join(dict.fromkeys(entry.note for entry in before if entry.note)),
        calls=None if is_released_report else tuple(sorted(calls)),
        digests=finding.digests,
        allocation=finding.allocation,
    )


def _marked(test: TestResult, summary: Summary) -> TestResult:
    if test.status is not Status.FINDING:
        return test
    findings = summary.findings_of(test) or _findings_of_cases(test, summary)
    return replace(test, known=bool(findings) and all(finding.known for finding in findings))


def _findings_of_cases(program: TestResult, summary: Summary) -> list[Finding]:
    """A program that names its cases as it runs keeps its own verdict, while its findings go to those cases."""
    prefix = f"{program.id}::"
    return [
        finding
        for finding in summary.findings
        if program.profile in finding.profiles and any(test.startswith(prefix) for test in finding.tests)
    ]


def _hidden(summary: Summary, entries: Sequence[KnownFinding]) -> Iterator[Unchecked]:
    for test in (test for test in summary.tests if test.known):
        if fatal := _fatal(test, summary):
            yield Unchecked(test.profile, f"The rest of {test.id}, which a known {fatal.kind} ends.")
        elif not test.own_status:
            yield Unchecked(test.profile, f"Whether {test.id} passes: a known finding may have set its exit code.")
    loose = {entry.id for entry in entries if entry.calls is None}
    for finding in summary.findings:
        if finding.known and finding.calls is not None and loose & {finding.id, *finding.v1_ids}:
            yield from (Unchecked(profile, _OLD_ENTRIES) for profile in finding.profiles)


def _fatal(test: TestResult, summary: Summary) -> Finding | None:
    """A refused allocation only ends a copy of the process."""
    findings = summary.findings_of(test)
    return next((finding for finding in findings if is_fatal(finding.kind) and not finding.allocation), None)


def _has_changed(entry: KnownFinding, directory: Path) -> bool:
    """An entry of version 1 has no digests, so its line of code is compared."""
    if entry.digests:
        return not all(is_unchanged(digest, directory) for digest in entry.digests)
    path = directory / entry.file
    if not entry.code or Path(entry.file).is_absolute():
        return False
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    return "".join(entry.code.split()) not in "".join(text.split())


def _absent(summary: Summary, entries: Sequence[KnownFinding]) -> list[KnownFinding]:
    ids = {finding.id for finding in summary.findings}
    v1_ids = {name for finding in summary.findings for name in finding.v1_ids}
    return [entry for entry in entries if entry.id not in ids and not (entry.calls is None and entry.id in v1_ids)]


def _ruled_out(summary: Summary, entries: Sequence[KnownFinding]) -> Iterator[KnownFinding]:
    """An absence counts only if the test that showed the finding ran to its end, with that check on."""
    absent = _absent(summary, entries)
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
        return test.status is Status.PASSED or (test.status is Status.FINDING and not _fatal(test, summary))

    for entry in absent:
        runs = [[name for name in shares if wanted in (name, name.partition("@")[0])] for wanted in entry.profiles]
        if all(names and all(rules_out(entry, name) for name in names) for names in runs or [list(shares)]):
            yield entry


def _was_looked_for(entry: KnownFinding, share: Share) -> bool:
    if entry.allocation and not share.fails_allocations:
        return False
    if entry.kind == "growth":
        return share.checks_growth
    return share.checks_leaks or not (entry.kind == "leak" or entry.kind.startswith("reference-"))
