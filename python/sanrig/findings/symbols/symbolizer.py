"""Turns addresses into functions and lines, outside the process that logged them."""

import os
import re
import shutil
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from functools import cache
from pathlib import Path

from sanrig.core import binary
from sanrig.core.errors import CannotVouch
from sanrig.core.files import digest, recall, remember, signature
from sanrig.core.model import Frame
from sanrig.findings.symbols.windows import image_base

Symbols = dict[int, list[tuple[str, str, int]]]  # by offset: function, file and line, innermost inlined call first
DBGHELP = "dbghelp.dll"
_PLACE = re.compile(r"(.*?):(\d+|\?)(?::\d+)?(?: \(discriminator \d+\))?")


@cache
def find_symbolizer() -> str | None:
    names = ("llvm-symbolizer", *(f"llvm-symbolizer-{version}" for version in range(30, 10, -1)), "addr2line")
    return next(filter(None, map(shutil.which, names)), DBGHELP if sys.platform == "win32" else None)


class SymbolizerFailed(CannotVouch):
    pass


class Symbolizer:
    """Symbolizes each module's new addresses in one process, and caches the answers by path and build id."""

    def __init__(self, cache_dir: Path | None = None, by_build_id: Mapping[str, Path] | None = None) -> None:
        """`by_build_id` has binaries with debug information, which stand in for their stripped copies."""
        self._by_build_id = by_build_id or {}
        self._cache_dir = cache_dir
        self._modules: dict[str, tuple[str, Symbols]] = {}
        self._readable: dict[str, str] = {}  # the file that has each module's symbols
        self._lock = threading.Lock()

    def symbolize(self, frames: Iterable[Frame]) -> dict[Frame, tuple[Frame, ...]]:
        """Symbolize frames.

        One becomes several where calls were inlined. One that cannot be resolved stays as it is.
        """
        frames = set(frames)
        wanted = defaultdict(set)
        for frame in frames:
            if frame.module and frame.offset and not frame.file:
                wanted[frame.module].add(frame.offset)
        if not wanted:
            return {frame: _expand(frame, {}) for frame in frames}
        from concurrent.futures import ThreadPoolExecutor

        with self._lock, ThreadPoolExecutor(4) as pool:
            known = dict(zip(wanted, pool.map(self._symbols, wanted, wanted.values()), strict=True))
        return {frame: _expand(frame, known.get(frame.module, {})) for frame in frames}

    def try_symbolize(self, frames: Set[Frame]) -> tuple[dict[Frame, tuple[Frame, ...]], str]:
        """Like `symbolize`, but if the tool fails, return the raw frames and its error, so that no report is lost."""
        try:
            return self.symbolize(frames), ""
        except SymbolizerFailed as error:
            return {frame: (frame,) for frame in frames}, error.message

    def _symbols(self, module: str, offsets: set[int]) -> Symbols:
        tool = find_symbolizer()
        if not tool or not os.path.isfile(module):
            return {}
        if module not in self._modules:
            self._readable[module] = self._unstripped(module)
            key = digest(self._readable[module], _identity(self._readable[module]), tool)
            stored = self._cache_dir and recall(self._cache_dir / f"{key}.json", key)
            self._modules[module] = key, dict(stored or [])
        key, symbols = self._modules[module]
        if missing := sorted(offsets - symbols.keys()):
            symbols.update(_ask(tool, self._readable[module], missing))
            if self._cache_dir:
                remember(self._cache_dir / f"{key}.json", key, list(symbols.items()))
        return symbols

    def _unstripped(self, module: str) -> str:
        with suppress(binary.DamagedBinary):
            facts = binary.read(Path(module)) if self._by_build_id else None
            if facts and facts.build_id and not facts.has_debug_info:
                return str(self._by_build_id.get(facts.build_id, module))
        return module


def _identity(module: str) -> object:
    with suppress(binary.DamagedBinary):
        facts = binary.read(Path(module))
        if facts and facts.build_id:
            return facts.build_id, facts.has_debug_info
    return module, signature(module)


def _expand(frame: Frame, symbols: Symbols) -> tuple[Frame, ...]:
    answers = [] if frame.file else symbols.get(frame.offset, [])
    frames = (Frame(frame.module, frame.offset, name or frame.function, file, line) for name, file, line in answers)
    return tuple(frames) or (frame,)


def _ask(tool: str, module: str, offsets: list[int]) -> Symbols:
    is_llvm = "llvm" in Path(tool).name
    if sys.platform == "win32" and not is_llvm:  # addr2line reads only the DWARF of MinGW's builds
        from sanrig.findings.symbols.dbghelp import look_up

        found = look_up(module, offsets)
        if tool == DBGHELP or any(line for answer in found.values() for _, _, line in answer):
            return found
    base = _image_base(module)
    try:
        done = subprocess.run(
            [tool, *(["--output-style=GNU"] if is_llvm else []), "-a", "-f", "-i", "-C", "-e", module],
            input="".join(f"{base + offset:#x}\n" for offset in offsets),
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            env={**os.environ, "DEBUGINFOD_URLS": ""},  # no downloads in the middle of a run
            timeout=300,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SymbolizerFailed(f"{tool} failed, so stacks have no lines: {error}") from error
    # addr2line also exits 1 for a file whose format it does not know, which is no fault of the tool.
    if done.returncode and "file format not recognized" not in done.stderr:
        raise SymbolizerFailed(f"{tool} failed, so stacks have no lines: {done.stderr.strip()[:200]}")
    return {address - base: answer for address, answer in parse_answers(done.stdout).items()}


def _image_base(module: str) -> int:
    """Return a PE file's preferred load address, from which both tools count. It is 0 for other formats."""
    with open(module, "rb") as file:
        return image_base(module) if file.read(2) == b"MZ" else 0


def parse_answers(output: str) -> Symbols:
    """Parse a symbolizer's output: each address, then a function line and a place line for each inlined call."""
    symbols: Symbols = {}
    for address, body in re.findall(r"^(0x[0-9a-f]+)\n((?:(?!0x[0-9a-f]+$).*\n)*)", output, re.MULTILINE):
        lines = list(filter(None, body.split("\n")))
        symbols[int(address, 16)] = [_answer(*pair) for pair in zip(lines[::2], lines[1::2], strict=False)]
    return symbols


def _answer(function: str, place: str) -> tuple[str, str, int]:
    match = _PLACE.fullmatch(place)
    file, line = (match[1], int(match[2].replace("?", "0"))) if match and match[1] != "??" else ("", 0)
    return "" if function == "??" else function, file, line
