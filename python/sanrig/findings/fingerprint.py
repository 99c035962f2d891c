"""Computes a finding's id, which is the same across runs, machines, compilers, checkouts and unrelated edits."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from sanrig.core.files import digest, signature
from sanrig.core.kinds import FindingKind, StackKind
from sanrig.core.model import Finding, Frame, Stack
from sanrig.findings.blame import Blame
from sanrig.findings.fingerprint_v1 import describe, v1_id, v1_stacks
from sanrig.findings.reports import Report, native_stacks
from sanrig.findings.sources import Sources

MOST_DIGESTS = 6


def fingerprint(report: Report, blame: Blame, sources: Sources) -> str:
    if not blame.anchors and report.kind.is_growth and not (report.test and report.leak and report.leak.python_type):
        frames = [blame.place] if blame.place else report.stacks[-1].frames[:4]
        return digest(report.kind.value, [_describe(frame, sources) for frame in frames])
    if not blame.anchors:
        return v1_id(report.kind, report.stacks, report.leak, sources)
    # One lost reference shows as a leak if the test made the object, and as a rising count if it lives on.
    is_lost_reference = report.kind is FindingKind.LEAK and report.stacks[0].kind is StackKind.TAKEN_AT
    kind = FindingKind.REFERENCE_LEAK if is_lost_reference else report.kind
    return digest(kind.value, sorted({_describe(frame, sources) for frame in blame.anchors}))


def _describe(frame: Frame, sources: Sources) -> tuple[str, str, str, int]:
    """Describe a frame for an id. In a stripped binary, its offset stands for its function."""
    is_stripped = not frame.function and not frame.line
    return describe(replace(frame, function=hex(frame.offset)) if is_stripped else frame, sources)


def for_test(finding: Finding, test_function: str) -> Finding:
    """Add the test function to the id of a leak that has no native frame in the project."""
    if finding.leak and not _reaches_project(v1_stacks(finding.stacks)):
        finding = replace(finding, v1_ids=tuple(digest(name, test_function) for name in finding.v1_ids))
    if finding.leak and not _reaches_project(native_stacks(finding.stacks)):
        finding = replace(finding, id=digest(finding.id, test_function))
    return finding


def _reaches_project(stacks: Iterable[Stack]) -> bool:
    return any(frame.in_project for stack in stacks for frame in stack.frames)


def code_digests(frames: Iterable[Frame], sources: Sources) -> tuple[str, ...]:
    """Return `file:digest` for each frame's function, by which a later run can tell whether the code has changed."""
    found: dict[str, None] = {}
    for frame in frames:
        path = sources.path(frame.file)
        if frame.line and sources.is_portable(frame.file) and len(found) < MOST_DIGESTS:
            found[f"{frame.file}:{_digest_at(path, frame.line, str(signature(path)))}"] = None
    return tuple(found)


def is_unchanged(code_digest: str, directory: Path) -> bool:
    """Whether the file still holds that function, wherever in it, and whatever its comments and layout."""
    from sanrig.findings.syntax import trees

    file, _, wanted = code_digest.rpartition(":")
    functions = (digest(trees.tokens(body)) for body in trees.function_bodies(directory / file))
    return wanted == _whole_file(directory / file) or wanted in functions


@lru_cache(maxsize=1024)
def _digest_at(path: Path, line: int, _version: str) -> str:
    from sanrig.findings.syntax import trees

    body = trees.body_at(path, line)
    return digest(trees.tokens(body)) if body else _whole_file(path)


def _whole_file(path: Path) -> str:
    if not path.is_file():
        return ""
    return digest(path.read_text(encoding="utf-8", errors="replace").split())
