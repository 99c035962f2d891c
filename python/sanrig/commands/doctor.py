"""`sanrig doctor`: what works on this host, and the remedy for what does not."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from sanrig.build.workspace import choose_toolchain
from sanrig.checkers import lacking_checker
from sanrig.commands import options
from sanrig.commands.help import SectionedCommand
from sanrig.core import owned
from sanrig.core.errors import ExitCode, SanrigError
from sanrig.core.profile import Profile
from sanrig.environment import bare_environment
from sanrig.findings.symbols.symbolizer import find_symbolizer
from sanrig.proof.host import run_checks
from sanrig.settings import Request
from sanrig.settings.profiles import BUILT_IN
from sanrig.toolchain import Toolchain, detect

Echo = Callable[[str], object]
_USUAL = tuple(profile for profile in BUILT_IN.values() if len(profile.checkers) == 1 and not profile.cuda)
EXAMPLES = """\b
Examples:
  sanrig doctor
  CC=clang sanrig doctor -p tsan
"""


@click.command("doctor", cls=SectionedCommand, epilog=EXAMPLES)
@options.building
def command(directory: str, **given: Any) -> int:
    """Try each compiler and sanitizer on deliberate bugs.

    Exits 4 if a profile that `sanrig test` would use here cannot work.
    """
    return examine(Request.create(directory, **given), click.echo)


def examine(request: Request, echo: Echo) -> ExitCode:
    with tempfile.TemporaryDirectory() as folder:
        cache = owned.claim(Path(folder))
        chosen = choose_toolchain(request, cache)
        works = _try_toolchain(chosen, request, cache, echo)
        if not request.settings.toolchain:
            for other in _other_toolchains(chosen, request, cache):
                _try_toolchain(other, request, cache, echo)
    echo("Tools")
    echo(_tool_line("symbolizer", find_symbolizer(), "Findings have no lines. Install llvm or binutils."))
    echo(_tool_line("ccache", shutil.which("ccache"), "Optional: it makes fresh builds quicker."))
    if all(works[profile.name] for profile in request.profiles):
        return ExitCode.CLEAN
    return ExitCode.CANNOT_VOUCH


def _profiles(request: Request, toolchain: Toolchain) -> list[Profile]:
    """Return the project's profiles, and unless the command names some, the usual ones that this toolchain has."""
    if "profiles" in request.options:
        return list(request.profiles)
    possible = (profile for profile in _USUAL if not lacking_checker(profile, toolchain.system, toolchain.family))
    return [*request.profiles, *(profile for profile in possible if profile not in request.profiles)]


def _try_toolchain(toolchain: Toolchain, request: Request, cache: Path, echo: Echo) -> dict[str, bool]:
    echo(f"{toolchain.family} {toolchain.version} for {toolchain.system} {toolchain.machine} ({toolchain.cc[0]})")
    works = {}
    for profile in _profiles(request, toolchain):
        checks = list(run_checks(bare_environment(profile, toolchain, request.settings), cache))
        found = [check.kind for check in checks if not check.problem]
        problems = list(dict.fromkeys(check.problem for check in checks if check.problem))
        works[profile.name] = not problems
        finds = f"finds {', '.join(found)}" if found else ""
        echo(f"  {'FAILS' if problems else 'ok':<6}{profile.name:<12}{finds}".rstrip())
        for problem in problems:
            echo(re.sub(r"(?m)^", " " * 8, f"{problem.message}\n{problem.hint}"))
    echo("")
    return works


def _other_toolchains(chosen: Toolchain, request: Request, cache: Path) -> Iterator[Toolchain]:
    seen = {(chosen.family, chosen.version)}
    for folder in filter(os.path.isdir, os.get_exec_path()):
        for name in sorted(name for name in os.listdir(folder) if re.fullmatch(r"(gcc|clang)(-\d+)?", name)):
            with suppress(SanrigError):
                toolchain = detect(os.path.join(folder, name), None, request.settings.arch, cache)
                if (toolchain.family, toolchain.version) not in seen:
                    seen.add((toolchain.family, toolchain.version))
                    yield toolchain


def _tool_line(name: str, path: str | None, remedy: str) -> str:
    return f"  {'ok' if path else 'none':<6}{name:<12}{path or remedy}"
