"""Divides a stack into the project's part and the test's."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath

from sanrig.core.frozen import frozen
from sanrig.core.model import Frame
from sanrig.findings.roles import Roles
from sanrig.findings.sources import Sources
from sanrig.findings.symbols.symbolizer import Symbolizer
from sanrig.trials.site_kind import LIBRARY_PREFIX

CALLER_FRAMES = 4
_INTERPRETER_LOOP = "_PyEval_EvalFrameDefault"


@frozen
class Call:
    """A stack that leads from a test into the project's code. Its parts are innermost first."""

    above: tuple[Frame, ...]  # what the project's code has called: templates, Python's C API, other libraries
    project: tuple[Frame, ...]
    test: tuple[Frame, ...]  # empty if Python made the call, or no test is on the stack

    @property
    def is_inlined(self) -> bool:
        """Return whether the project's code is inlined into the test's function, so that the call has no return."""
        return bool(self.test) and address(self.project[-1]) == address(self.test[0])

    def is_same(self, other: "Call") -> bool:
        """Return whether both stacks are inside one call that the test makes. One line may make several."""
        if self.project[-1].function != other.project[-1].function:
            return False
        if not self.test or not other.test:  # a deep stack is cut short
            return True
        if not self.is_inlined and not other.is_inlined and address(self.test[0]) != address(other.test[0]):
            return False
        pairs = zip(self.test[:CALLER_FRAMES], other.test, strict=False)
        return all((one.file, one.line) == (two.file, two.line) for one, two in pairs)

    def is_in_same_library_call(self, other: "Call") -> bool:
        """Return whether both stacks are inside one call that the project makes to code that is not its own."""
        module = self.project[0].module
        has_left = any(frame.module != module for frame in self.above)
        return has_left and address(self.project[0]) == address(other.project[0])

    def parting(self, other: "Call") -> Frame:
        """Return this stack's frame in the innermost function that both stacks are in."""
        frame = Frame()
        for one, two in zip(reversed(self.project), reversed(other.project), strict=False):
            if one.function != two.function:
                break
            frame = one
            if one.line != two.line:
                break
        return frame


def address(frame: Frame) -> tuple[str, int]:
    """Return the address that a frame shares with those inlined into it.

    The module's folder is left out, because the loader and the kernel may spell it differently.
    """
    return frame.module.rpartition("/")[2].partition(".so")[0], frame.offset


def without_own_frames(frames: Iterable[Frame]) -> tuple[Frame, ...]:
    return tuple(frame for frame in frames if not PurePath(frame.module).name.startswith(LIBRARY_PREFIX))


class CallFinder:
    def __init__(self, symbolizer: Symbolizer, sources: Sources, roles: Roles) -> None:
        self.roles = roles
        self._symbolizer, self._sources = symbolizer, sources
        self._resolved: dict[Frame, tuple[Frame, ...]] = {}

    def learn(self, frames: Iterable[Frame]) -> None:
        """Symbolize these frames in one batch, which is far quicker than one by one."""
        if unknown := set(frames) - self._resolved.keys():
            for frame, inlined in self._symbolizer.symbolize(unknown).items():
                self._resolved[frame] = tuple(map(self._sources.place, inlined))

    def resolve(self, frames: Sequence[Frame]) -> list[Frame]:
        """Return the frames with names and lines, as far as the innermost Python code."""
        self.learn(frames)
        resolved: list[Frame] = []
        for frame in frames:
            if self._resolved[frame][-1].function == _INTERPRETER_LOOP:
                break
            resolved += self._resolved[frame]
        return resolved

    def innermost_own(self, frames: Sequence[Frame]) -> Frame | None:
        return next((frame for frame in self.resolve(frames) if frame.in_project), None)

    def call(self, frames: Sequence[Frame]) -> Call | None:
        """Split a stack. Return None if the project's innermost code is a test's, or there is none."""
        resolved = self.resolve(frames)
        own = [frame for frame in resolved if frame.in_project]
        border = next((number for number, frame in enumerate(own) if self.roles.is_test(frame)), len(own))
        if border == 0:
            return None
        return Call(tuple(resolved[: resolved.index(own[0])]), tuple(own[:border]), tuple(own[border:]))
