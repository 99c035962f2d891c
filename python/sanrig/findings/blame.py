"""Finds the code at fault in a report's stacks, and the calls that led to it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile, pairwise, takewhile
from pathlib import PurePath

from sanrig.core.frozen import frozen
from sanrig.core.kinds import FindingKind, StackKind
from sanrig.core.model import Frame, Stack
from sanrig.findings.fingerprint_v1 import last_name
from sanrig.findings.helpers import Cause, Helpers, IsHelper, IsTest, site_past
from sanrig.findings.reports import Report, native_stacks
from sanrig.findings.roles import is_named_as_test_file, is_test_code, is_test_function
from sanrig.findings.sources import Sources, is_runtime

NEAR = 16  # bytes: the least gap between blocks. Further out, the report may name a neighbour.
CODE_LIMIT = 100
_OFFSET = re.compile(r"[\[+]|-(?!>)")


@frozen
class Blame:
    place: Frame | None  # for the headline
    anchors: tuple[Frame, ...] = ()  # the places that tell this bug from others
    calls: tuple[str, ...] = ()  # "caller > callee"
    involved: tuple[Frame, ...] = ()  # where a fix is likely to go
    cause: Cause | None = None  # it then stands for the place and the anchors


class Blamer:
    def __init__(self, sources: Sources) -> None:
        self._sources, self._helpers = sources, Helpers(sources)

    def blame(self, report: Report) -> Blame:
        native = native_stacks(report.stacks)
        own = [stack for stack in native if _own(stack.frames)]
        if not own:
            stacks = (stack for stack in report.stacks if stack.kind is not StackKind.HISTORY)
            return Blame(next((frame for stack in stacks for frame in _own(stack.frames)), None))
        if report.kind.is_race:  # either side may be seen first, by whichever path
            sides = [_own(stack.frames)[0] for stack in native[:2] if stack in own] or _own(own[0].frames)[:1]
            return Blame(_own(own[0].frames)[0], tuple(sides), involved=tuple(sides))
        if report.kind is FindingKind.DEADLOCK:  # the innermost frame may be a wrapper that every lock goes through
            waits = tuple(frame for stack in own[:2] for frame in _own(stack.frames)[:2] if not is_test_code(frame))
            anchors = waits or tuple(_own(stack.frames)[0] for stack in own[:2])
            return Blame(_own(own[0].frames)[0], anchors, involved=anchors)
        return self._blame_path(report, own[0], own[1:])

    def held_by_leak(self, report: Report) -> str | None:
        """Return the `calls` entry for an indirectly leaked block.

        It may be part of a known leak, or of a new cycle.
        """
        frames = self._own_segment(report.stacks[0]) if _own(report.stacks[0].frames) else []
        if not frames:
            return None
        site = self._helpers.owning_site(frames, _test_code(_own(frames)))
        return _call(site.frame, "(indirect leak)")

    def _code(self, frame: Frame) -> str:
        """Return the text of a frame's line, which tells apart the blocks that one test gets from one helper."""
        line = self._sources.lines(frame.file)[frame.line - 1 : frame.line]
        return " ".join("".join(line).split())[:CODE_LIMIT]

    def _blame_path(self, report: Report, first: Stack, others: Sequence[Stack]) -> Blame:
        frames = self._own_segment(first)
        freed = self._own_segment(self._stack_of(StackKind.FREED, others))
        is_test = _test_code(_own(frames))
        is_releaser = self._releaser(frames, freed)
        release = site_past(freed, is_test, is_releaser)
        if first.kind is StackKind.TAKEN_AT:
            site = self._helpers.referencing_site(frames, is_test)
        elif report.kind in (FindingKind.LEAK, FindingKind.GROWTH):
            site = self._helpers.owning_site(frames, is_test)
        elif report.kind.is_bad_release:
            site = site_past(frames, is_test, is_releaser)
        else:  # a second release is seen as a use, where the helper first reads the block
            names = {frame.function for frame in release.helpers}
            site = site_past(frames, is_test, lambda frame, _: frame.function in names)
        paths = [[frame for frame in _own(path) if not is_test(frame)] for path in (frames, freed)]
        calls = {_call(caller, last_name(callee)) for path in paths for callee, caller in pairwise(path)}
        if site.test:
            calls.add(_call(site.test, self._code(site.test)))
        # One early release spoils blocks from anywhere, so there the origin is judged but does not split the finding.
        candidates = (release.owner, self._origin(report, others, frames, is_test))
        origins = [frame for frame in candidates if frame and not is_test(frame)]
        calls.update(_call(frame, "(allocation)") for frame in origins[1:])
        anchors = (site.frame, *origins[:1])
        involved = (*anchors, *filter(None, [site.test]), *paths[0], *paths[1])
        cause = None
        if report.kind is FindingKind.LEAK and first.kind is not StackKind.TAKEN_AT:
            cause = self._helpers.owner(frames, is_test)
        elif report.kind is FindingKind.HEAP_BUFFER_OVERFLOW and first.frames[0] == site.frame:
            cause = self._short_block(site.frame, others, is_test)
        return Blame(site.frame, anchors, tuple(sorted(calls)), involved, cause)

    def _short_block(self, access: Frame, others: Sequence[Stack], is_test: IsTest) -> Cause | None:
        """Return the common cause of overflows with a fixed block size and offset, whose callers do not matter."""
        if _OFFSET.search(self._code(access)):
            return None
        allocator = self._helpers.fixed_size_allocator(
            self._own_segment(self._stack_of(StackKind.ALLOCATED, others)), is_test
        )
        return Cause(access, (access, allocator)) if allocator else None

    def _releaser(self, access: list[Frame], freed: list[Frame]) -> IsHelper:
        """Return a predicate for the functions that only release a block for their caller.

        A function that both freed the block and then touched it in one call is at fault, and no helper. One that freed
        its argument and was then called again, as a `put` or `unref` is, is a helper whatever else it does.
        """
        both = list(zip(reversed(_own(access)), reversed(_own(freed)), strict=False))
        depth = next((depth for depth, pair in enumerate(both) if _line(pair[0]) != _line(pair[1])), len(both))
        is_one_call = depth < len(both) and len({frame.function for frame in both[depth]}) == 1
        at_fault = both[depth] if is_one_call else ()
        called_again = {frame.function for frame in _own(access)[: -depth - 1]}

        def is_helper(frame: Frame, callee: Frame) -> bool:
            if frame in at_fault:
                return False
            if frame.function in called_again and self._helpers.releases_argument(frame, callee):
                return True
            return self._helpers.only_releases(frame, callee)

        return is_helper

    def _origin(self, report: Report, others: Sequence[Stack], access: list[Frame], is_test: IsTest) -> Frame | None:
        """Return the frame that the misused memory comes from."""
        if variable := next((stack for stack in others if stack.kind is StackKind.VARIABLE), None):
            return replace(_own(variable.frames)[0], line=0)
        site = self._helpers.allocating_site(self._own_segment(self._stack_of(StackKind.ALLOCATED, others)), is_test)
        users = {frame.function for frame in access}
        makers = (*site.helpers, *filter(None, [site.owner]))
        if maker := next((frame for frame in makers if frame.function in users), None):
            return maker
        return None if report.distance >= NEAR else site.owner

    def _stack_of(self, kind: StackKind, stacks: Sequence[Stack]) -> Stack | None:
        """Find that stack, unless it starts in a library, where the fast unwinder may skip the project's frame."""
        for stack in (stack for stack in stacks if stack.kind is kind):
            before = takewhile(lambda frame: not frame.in_project, stack.frames)
            if not all(is_runtime(frame) or self._is_built(frame) for frame in before):
                return None
            return stack
        return None

    def _own_segment(self, stack: Stack | None) -> list[Frame]:
        """Return the project's frames up to the first library, preceded by the frame that they called.

        The fast and the slow unwinder agree on that part of a stack.
        """
        if not stack:
            return []
        inside = list(takewhile(self._is_built, dropwhile(lambda frame: not frame.in_project, stack.frames)))
        start = stack.frames.index(inside[0])
        return [stack.frames[start - 1] if start else Frame(), *inside]

    def _is_built(self, frame: Frame) -> bool:
        return frame.in_project or self._sources.is_built(frame.module)


def _line(frame: Frame) -> tuple[str, int]:
    return frame.file, frame.line


def _own(frames: Sequence[Frame]) -> list[Frame]:
    return [frame for frame in frames if frame.in_project]


def _test_code(frames: Sequence[Frame]) -> IsTest:
    """Return the predicate for test code. If the whole stack is in test files, only the test functions count."""
    if all(is_named_as_test_file(frame.file) for frame in frames):
        return is_test_function
    return is_test_code


def _call(caller: Frame, callee: str) -> str:
    """Format a `calls` entry.

    It names the caller's file, since each program has a `main`, and each case a `TestBody`.
    """
    name = last_name(replace(caller, function=caller.function.removesuffix("::TestBody")))
    return f"{PurePath(caller.file).name}:{name} > {callee}"
