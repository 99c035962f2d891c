"""Decides whether a finding is in the baseline."""

from collections.abc import Sequence
from dataclasses import replace

from sanrig.core import files
from sanrig.core.model import Baseline, Excess, Finding, KnownFinding
from sanrig.report.migration import Entries


class BaselineMatcher:
    def __init__(self, baseline: Baseline) -> None:
        self.entries = Entries(baseline.entries)
        self._recorded_tests = {test_digest(""), *baseline.tests}  # code outside any test has always been there

    def has(self, finding: Finding) -> bool:
        return self.mark(finding).known

    def mark(self, finding: Finding) -> Finding:
        """Mark a finding as known or new.

        A recorded bug is new if it has a new call or site, or if a test leaks more.
        """
        entries = self.entries.accepted(finding)
        if not entries or any(entry.calls is None for entry in entries):
            return replace(finding, known=bool(entries), new_calls=(), new_sites=(), excesses=())
        calls = {call for entry in entries for call in entry.calls or ()}
        sites = {site for entry in entries for site in (entry.id, *entry.sites)}
        new_calls = tuple(call for call in finding.calls or () if call not in calls)
        new_sites = tuple(site for site in finding.sites if site not in sites)
        excesses = self._excesses(finding, entries)
        is_known = not (new_calls or new_sites or excesses)
        return replace(finding, known=is_known, new_calls=new_calls, new_sites=new_sites, excesses=excesses)

    def _excesses(self, finding: Finding, entries: Sequence[KnownFinding]) -> tuple[Excess, ...]:
        if any(entry.blocks is None or entry.varies for entry in entries):
            return ()
        recorded = {loss.test: loss.blocks for entry in entries for loss in entry.blocks or ()}
        excesses = []
        for loss in finding.losses:
            is_new_test = loss.test not in recorded and test_digest(loss.test) not in self._recorded_tests
            if loss.blocks > recorded.get(loss.test, 0) and not is_new_test:
                excesses.append(Excess(loss.test, loss.blocks, recorded.get(loss.test, 0)))
        return tuple(excesses)


def test_digest(test: str) -> str:
    """Return a short digest of a test's id for the baseline, which may have to list tens of thousands."""
    return files.digest(test)[:8]
