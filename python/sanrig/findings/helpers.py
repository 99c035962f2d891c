"""Skips the helpers that only allocate or release for their callers. Their source identifies them, not their name."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from sanrig.core.frozen import frozen
from sanrig.core.model import Frame
from sanrig.findings.fingerprint_v1 import last_name
from sanrig.findings.sources import Sources

if TYPE_CHECKING:  # the parser is only loaded once there is a finding
    from tree_sitter import Node

IsTest = Callable[[Frame], bool]
IsHelper = Callable[[Frame, Frame], bool]  # gets a frame and the one that it called
_RETURNS_A_SINGLETON = re.compile(r"\bPy_RETURN_[A-Z]+\s*;")


@frozen
class CallSite:
    """Where a block was allocated or freed, seen from the first function that is no helper."""

    helpers: tuple[Frame, ...]  # innermost first
    owner: Frame | None  # None if only helpers lie between the block and a test, or code outside the project
    test: Frame | None = None

    @property
    def frame(self) -> Frame:
        """The frame to blame. In doubt it is the outermost helper, since the tests that call it may all be right."""
        return self.owner or self.helpers[-1]


@frozen
class Cause:
    """What reports from several places have in common, such as a structure that was never destroyed."""

    place: Frame  # for the headline
    anchors: tuple[Frame, ...]  # the same for all those reports
    note: str = ""


def site_past(frames: Sequence[Frame], is_test: IsTest, is_helper: IsHelper) -> CallSite:
    """Find the first caller that is no helper.

    `frames` start with the one that the project's innermost frame called.
    """
    helpers: list[Frame] = []
    for callee, frame in pairwise(frames):
        if not frame.in_project:
            continue
        is_hook = all(map(is_test, helpers)) and is_helper(frame, callee)  # such as an allocator that a test installs
        if helpers and is_test(frame) and not is_hook:
            return CallSite(tuple(helpers), None, frame)
        if not is_helper(frame, callee):
            return CallSite(tuple(helpers), frame)
        helpers.append(frame)
    return CallSite(tuple(helpers), None)


class Helpers:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._only_allocates = cache(self._read_allocation)
        self._only_takes_reference = cache(self._read_reference)
        self._filled_parameter = cache(self._read_initializer)
        self._owner = cache(self._read_owner)
        self.only_releases = cache(self._read_release)
        self.releases_argument = cache(self._read_released_argument)

    def allocating_site(self, frames: Sequence[Frame], is_test: IsTest) -> CallSite:
        """Find the first caller past the allocators. An initializer counts: it chooses a size, and may get it wrong."""
        return site_past(frames, is_test, self._only_allocates)

    def owning_site(self, frames: Sequence[Frame], is_test: IsTest) -> CallSite:
        """Find the function that has to release the block, past allocators and initializers."""
        site = self.allocating_site(frames, is_test)
        if not site.owner or is_test(site.owner):
            return site
        outer = frames[frames.index(site.owner, 1) - 1 :]
        holder = self._holder(outer, is_test)
        if not holder:
            return site
        return CallSite((*site.helpers, *outer[1 : outer.index(holder)]), holder)

    def owner(self, frames: Sequence[Frame], is_test: IsTest) -> Cause | None:
        site = self.allocating_site(frames, is_test)
        if not site.owner or is_test(site.owner):
            return None
        outer = frames[frames.index(site.owner, 1) - 1 :]
        end = next((number for number, frame in enumerate(outer[1:], 2) if is_test(frame)), len(outer))
        return self._owner(tuple(outer[:end]), is_test(outer[end - 1]))

    def _read_owner(self, frames: Sequence[Frame], ends_in_test: bool) -> Cause | None:
        """Find the owner of the structure that `frames[1]` puts the block into, by following its parameters up."""
        from sanrig.findings.syntax import initializers, owners

        filler, call = frames[1], self._call(frames[1], frames[0])
        member = owners.filled_member(call) if call else None
        if member is None:
            return None
        position: int | None = member.position
        embedded = None
        for callee, frame in pairwise(frames[1:]):
            call = self._call(frame, callee) if frame.in_project else None
            if call is None or position is None:
                break
            if variable := owners.undestroyed_variable(call, position, member):
                if not (ends_in_test and frame == frames[-1]):
                    return Cause(frame, (replace(frame, line=variable.first_line),))
                # The test may be right, and the destructor wrong, so all tests of that structure share a finding.
                note = f"It belongs to the variable '{variable.name}' of {frame.function}, which may not be destroyed."
                return Cause(filler, (Frame(function=variable.opener),), note)
            if owners.is_embedded(call, position) and not member.replaces_safely:
                note = f"It belongs to a structure that {frame.function} sets up, and that may not be destroyed."
                embedded = Cause(filler, (replace(callee, line=0),), note)
            position = initializers.forwarded_parameter(call, position)
        return embedded

    def fixed_size_allocator(self, frames: Sequence[Frame], is_test: IsTest) -> Frame | None:
        """Find the helper that gives the block the same size, whoever calls it."""
        from sanrig.findings.syntax.allocators import has_fixed_size

        helpers = self.allocating_site(frames, is_test).helpers
        calls = ((frame, self._call(frame, callee)) for callee, frame in pairwise(frames) if frame in helpers)
        return next((frame for frame, call in calls if call and has_fixed_size(call)), None)

    def referencing_site(self, frames: Sequence[Frame], is_test: IsTest) -> CallSite:
        """Find the function that has to release a reference, past the getters."""
        return site_past(frames, is_test, self._only_takes_reference)

    def _holder(self, frames: Sequence[Frame], is_test: IsTest) -> Frame | None:
        """Find the function whose local structure the block was put into."""
        from sanrig.findings.syntax import initializers

        position = self._filled_parameter(frames[1], frames[0])
        for callee, frame in pairwise(frames[1:]):
            if position is None or not frame.in_project or is_test(frame):
                return None
            call = self._call(frame, callee)
            if call and initializers.fills_variable(call, position):
                return frame
            position = initializers.forwarded_parameter(call, position) if call else None
        return None

    def _read_allocation(self, frame: Frame, callee: Frame) -> bool:
        from sanrig.findings.syntax.allocators import only_allocates

        call = self._call(frame, callee)
        return call is not None and only_allocates(call)

    def _read_reference(self, frame: Frame, callee: Frame) -> bool:
        from sanrig.findings.syntax.allocators import only_takes_reference

        line = self._sources.lines(frame.file)[frame.line - 1 : frame.line]
        if any(map(_RETURNS_A_SINGLETON.search, line)):
            return True
        call = self._call(frame, callee)
        return call is not None and only_takes_reference(call)

    def _read_initializer(self, frame: Frame, callee: Frame) -> int | None:
        from sanrig.findings.syntax.initializers import filled_parameter

        call = self._call(frame, callee)
        return filled_parameter(call) if call else None

    def _read_release(self, frame: Frame, callee: Frame) -> bool:
        from sanrig.findings.syntax.releasers import only_releases

        if last_name(frame).startswith(("~", "operator delete")):
            return True
        call = self._call(frame, callee)
        return call is not None and only_releases(call)

    def _read_released_argument(self, frame: Frame, callee: Frame) -> bool:
        from sanrig.findings.syntax.releasers import releases_argument

        call = self._call(frame, callee)
        return call is not None and releases_argument(call)

    def _call(self, frame: Frame, callee: Frame) -> "Node | None":
        from sanrig.findings.syntax.trees import call_at

        name = re.sub(r"^_*interceptor_(trampoline_)?|\[\]$", "", last_name(callee))
        return call_at(self._sources.path(frame.file), frame.line, name)
