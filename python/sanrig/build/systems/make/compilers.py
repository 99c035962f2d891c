"""Routes the compilers that a Makefile names through sanrig's launcher."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sanrig.build.systems.make.makefile import Make
from sanrig.build.workspace import Workspace
from sanrig.core.errors import CannotVouch

_COMPILER = r"(?:\S*/)?(?:[\w.]+-)*(?:cc|c[89]9|gcc|clang|[cg]\+\+|clang\+\+)(?:-[\d.]+)?"
_GENERIC_NAMES = ("cc", "c++", "gcc", "g++", "c89", "c99")
_VARIABLES = ("CC", "CXX")
_NESTED = ("*/[Mm]akefile", "*/*/[Mm]akefile")


class _Named(NamedTuple):
    program: str  # empty unless the Makefile has put a compiler there
    arguments: str


def overrides(workspace: Workspace, make: Make, root: Path) -> Iterator[str]:
    """Yield assignments for Make's command line that replace compilers which sanrig's wrappers on PATH would miss."""
    top, nested = _named(make, root), []
    _adopt_compiler(workspace, top["CC"].program or top["CXX"].program)
    for folder in sorted({path.parent for pattern in _NESTED for path in root.glob(pattern)}):
        with suppress(CannotVouch):  # it may need variables from the Make above it
            nested.append(_named(make, folder))
    for name in _VARIABLES:
        program, arguments = top[name]
        if _bypasses_launcher(program, workspace):
            wrapper = workspace.env["CXX" if "++" in program else "CC"]
            standard = f"-std={Path(program).name}" if Path(program).name in ("c89", "c99") else ""
            yield f"{name}={wrapper} {standard} {arguments}".strip()
        elif any(_bypasses_launcher(named[name].program, workspace) for named in nested):
            yield f"{name}={workspace.env[name]} {arguments}".strip()


def _adopt_compiler(workspace: Workspace, program: str) -> None:
    """Use the compiler that the Makefile asks for, since it may need its flags. The user's choice comes first."""
    path = shutil.which(program) if program and Path(program).name not in _GENERIC_NAMES else None
    if not path or os.environ.get("CC") or os.environ.get("CXX") or Path(path).is_relative_to(workspace.tree.path):
        return
    ours = {os.path.realpath(command[0]) for command in (workspace.toolchain.cc, workspace.toolchain.cxx)}
    if os.path.realpath(path) not in ours:
        workspace.restart_with_compilers({"CXX" if "++" in program else "C": shlex.quote(program)})


def _named(make: Make, folder: Path) -> dict[str, _Named]:
    answers = make.values(folder, *(f"$(origin {name}) $(value {name})" for name in _VARIABLES))
    named = {}
    for name, answer in zip(_VARIABLES, answers, strict=True):
        origin, _, value = answer.partition(" ")
        program, _, arguments = value.removeprefix("ccache ").partition(" ")
        is_own = origin == "file" and re.fullmatch(_COMPILER, program)
        named[name] = _Named(program if is_own else "", arguments)
    return named


def _bypasses_launcher(program: str, workspace: Workspace) -> bool:
    """Return whether a call by this name or path would bypass the launcher."""
    wrapper = workspace.tree.path / "bin" / program
    return bool(program) and not (wrapper.parent == workspace.tree.path / "bin" and wrapper.exists())
