"""Recognizes a finding in an older commit, where its line, its function and its file may have been elsewhere."""

import re
from collections.abc import Set

from sanrig.core.frozen import frozen
from sanrig.core.model import Finding, Location

_FILES = re.compile(r"(?m)^(?:--- a/|rename from )(.*?)\t?\n(?:\+\+\+ b/|rename to )(.*?)\t?$")
_HUNK = re.compile(r"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


@frozen
class Origin:
    """Where a line was before."""

    file: str
    lines: range  # several if it was rewritten, and none if it was added
    is_unchanged: bool = True


def origin_of(place: Location, diff: str) -> Origin:
    """Find where a line was in an older commit. `diff` leads from that one to the newer, with no lines of context."""
    for section in re.split(r"(?m)^diff --git ", diff):
        names = _FILES.search(section)
        if names and names[2] == place.file:
            return _through_hunks(names[1], place.line, section)
        if f"\n--- /dev/null\n+++ b/{place.file}" in section:
            return Origin(place.file, range(0), is_unchanged=False)
    return Origin(place.file, range(place.line, place.line + 1))


def _through_hunks(file: str, line: int, section: str) -> Origin:
    shift = 0
    for hunk in _HUNK.findall(section):
        old_start, old_size, new_start, new_size = (int(number or 1) for number in hunk)
        if line < new_start + (new_size == 0):  # an empty side names the line before it
            break
        if line < new_start + new_size:
            return Origin(file, range(old_start, old_start + old_size), is_unchanged=False)
        shift += old_size - new_size
    return Origin(file, range(line + shift, line + shift + 1))


def is_same_bug(old: Finding, wanted: Finding, diff: str, other_ids: Set[str] = frozenset()) -> bool:
    """Whether an older commit's finding is the wanted bug. `other_ids` are the other bugs that the same tests show."""
    if old.id == wanted.id:
        return True
    is_alike = old.kind == wanted.kind or (old.kind.is_fatal and wanted.kind.is_fatal)
    if old.id in other_ids or not is_alike or not old.location or not wanted.location:
        return False
    origin = origin_of(wanted.location, diff)
    frames = (frame for stack in old.stacks[:1] for frame in stack.frames)
    if any(frame.file == origin.file and frame.line in origin.lines for frame in frames):
        return True
    # To git, code that has moved is new.
    is_same_code = _code(old) == _code(wanted) != ""
    return not origin.is_unchanged and (is_same_code or old.location.function == wanted.location.function)


def _code(finding: Finding) -> str:
    if not finding.excerpt or not finding.location:
        return ""
    return "".join(finding.excerpt.lines[finding.location.line - finding.excerpt.first_line].split())
