"""Tells the one-time set-up of a library that the project did not build from an object that the project has lost.

Only the way in which the block was allocated counts: the project cannot free what it was never given.
"""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath

from sanrig.core.kinds import SetAsideKind, StackKind
from sanrig.core.model import Frame, SetAside, Stack
from sanrig.findings.sources import Sources, is_runtime

_STANDARD = re.compile(r"(lib(c|stdc\+\+|c\+\+|c\+\+abi)|ld)[.-]")
_LOADER = re.compile(r"ld-linux|ld[.-]")
_ONCE = re.compile(r"_*(pthread_once(_slow)?|call_once|g_once_impl|CRYPTO_THREAD_run_once)")
_CYTHON_RUNTIME = re.compile(r"__Pyx_|__pyx_FusedFunction")
_CONSTANT = r"(?:[A-Z0-9_| ]*|nullptr|&arg[cv])"
# A call such as `if (!FcInit())` or `MPI_Init(&argc, &argv);`, which has nowhere to put an object.
_INIT_CALL = re.compile(
    rf"\s*(?:if *\( *!?|(?i:assert)\w* *\(|\(void\))? *\w*[Ii]nit\w*\({_CONSTANT}(?:, *{_CONSTANT})*\) *(?:[;)<]|[!=]=)"
)
# The second library reads the first one's settings. Fontconfig keeps its pointers to them as offsets.
_SETTINGS_READERS = (("libfontconfig.", "libexpat."), ("libfontconfig.", "libxml2."))


def is_set_up(frames: Sequence[Frame], sources: Sources) -> bool:
    """Whether a leaked block with this allocation stack comes from a library's set-up."""
    outside = list(takewhile(lambda frame: not (frame.in_project or sources.is_built(frame.module)), frames))
    library = next((frame for frame in outside if _is_library(frame)), None)
    if not library:
        return False
    callers = outside[outside.index(library) :]
    if any(_LOADER.match(_name(frame)) or _ONCE.fullmatch(frame.function) for frame in callers):
        return True
    libraries = {_name(frame).partition("so")[0] for frame in callers}
    if any(libraries.issuperset(pair) for pair in _SETTINGS_READERS):
        return True
    site = next(iter(frames[len(outside) :]), Frame())
    line = sources.lines(site.file)[site.line - 1 : site.line] if site.in_project else ()
    return any(map(_INIT_CALL.match, line))


def is_cythons_own(stacks: Sequence[Stack]) -> bool:
    """Whether a reference is lost by a deallocator of Cython's runtime, which no code of the project can change."""
    deallocators = (frame for stack in stacks if stack.kind is StackKind.DEALLOCATOR for frame in stack.frames)
    return any(_CYTHON_RUNTIME.match(frame.function) for frame in deallocators)


def set_up_entry(frames: Sequence[Frame]) -> SetAside:
    """Return the entry for a block that was allocated by these frames. The innermost ones are enough."""
    name = next((_name(frame) for frame in frames if _is_library(frame)), "A library")
    return SetAside(SetAsideKind.LIBRARY_SET_UP, f"{name} allocated blocks as it set itself up, and never frees them.")


def _is_library(frame: Frame) -> bool:
    return ".so" in _name(frame) and not is_runtime(frame) and not _STANDARD.match(_name(frame))


def _name(frame: Frame) -> str:
    return PurePath(frame.module).name
