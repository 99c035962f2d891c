"""Matches findings with the entries of older baselines. No other part of `report` knows their ids.

| Version | Its entries lack | Their ids are a finding's |
|---|---|---|
| 1 | `calls` and `blocks` | `v1_ids` |
| 2 | `blocks` | `sites`, if it has any |

Only a run can tell which finding an old id stands for, so a file of version 3 may still hold such entries.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sanrig.core.model import Finding, KnownFinding

READABLE_VERSIONS = (1, 2, 3)
_NO_CALLS = "New bugs behind the same helper as a baseline entry that has no calls. 'sanrig record baseline' adds them."
_NO_BLOCKS = "Whether a known leak has grown: its baseline entry has no blocks. 'sanrig record baseline' adds them."


class Entries:
    """Finds a finding's entries, under any id that it has had."""

    def __init__(self, entries: Iterable[KnownFinding]) -> None:
        self._by_id: dict[str, list[KnownFinding]] = defaultdict(list)
        for entry in entries:
            self._by_id[entry.id].append(entry)

    def of(self, finding: Finding) -> list[KnownFinding]:
        return [*self._named([finding.id]), *self._of_version_2(finding), *self._of_version_1(finding)]

    def accepted(self, finding: Finding) -> list[KnownFinding]:
        """Return the entries that may make a finding known. One that joins several old ids needs an entry for each."""
        accepted = self._named([finding.id])
        for ids, old in ((finding.sites, self._of_version_2(finding)), (finding.v1_ids, self._of_version_1(finding))):
            if {finding.id, *(entry.id for entry in old)}.issuperset(ids):
                accepted += old
        return accepted

    def _of_version_1(self, finding: Finding) -> list[KnownFinding]:
        return [entry for entry in self._named(finding.v1_ids) if entry.calls is None and entry.id != finding.id]

    def _of_version_2(self, finding: Finding) -> list[KnownFinding]:
        return [entry for entry in self._named(finding.sites) if entry.blocks is None and entry.id != finding.id]

    def _named(self, ids: Iterable[str]) -> list[KnownFinding]:
        return [entry for name in ids for entry in self._by_id.get(name, ())]


def blind_spots(finding: Finding, entries: Iterable[KnownFinding]) -> Iterator[str]:
    """Yield what cannot be checked for a known finding, because its entries are of an older version."""
    for entry in entries:
        if entry.calls is None and finding.calls is not None:
            yield _NO_CALLS
        elif entry.blocks is None and finding.losses and not entry.varies:
            yield _NO_BLOCKS
