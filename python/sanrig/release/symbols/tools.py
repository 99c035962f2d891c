"""Finds and runs the programs that copy and strip debug information."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from sanrig.core.errors import CannotVouch
from sanrig.core.process import Command, capture

_TIMEOUT = 1800  # compressing gigabytes of DWARF takes minutes


def find(*names: str) -> list[str]:
    """Return those of the tools that are installed, best first. Debian calls LLVM's tools `NAME-19` and so on."""
    found = list(filter(None, (shutil.which(name) or _newest(name) for name in names)))
    if not found:
        raise CannotVouch(f"None of these tools is on PATH: {', '.join(names)}.", "Install LLVM, which has them.")
    return found


def run(*argv: str | Path, also_on_path: Path | None = None) -> str:
    """Run a tool. Return what went wrong, or "" if nothing did."""
    # An absolute path cannot be mistaken for an option.
    words = tuple(str(word.absolute()) if isinstance(word, Path) else word for word in argv)
    path = [*os.get_exec_path(), *([str(also_on_path)] if also_on_path else [])]
    result = capture(Command(words, env={**os.environ, "PATH": os.pathsep.join(path)}), _TIMEOUT)
    if result.returncode == 0:
        return ""
    return f"{Path(argv[0]).name} failed: {result.stderr.strip() or f'exit code {result.returncode}'}"


def _newest(name: str) -> str | None:
    return max(_versions(name), default=(0, None))[1]


def _versions(name: str) -> Iterator[tuple[int, str]]:
    for folder in os.get_exec_path():
        for path in Path(folder).glob(f"{name}-[0-9]*"):
            version = path.name.removeprefix(f"{name}-")
            if version.isdigit():
                yield int(version), str(path)
