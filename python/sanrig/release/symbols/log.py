"""Adds a function, file and line to each raw frame of a log, and leaves every other byte as it is."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from sanrig.core.binary import symbol_address
from sanrig.core.errors import CannotVouch
from sanrig.core.frozen import frozen
from sanrig.core.model import Frame
from sanrig.findings.symbols.symbolizer import Symbolizer, find_symbolizer
from sanrig.release.symbols.builds import Builds
from sanrig.release.symbols.frames import RawFrame, parse_frame
from sanrig.release.symbols.store import DebugFile, Store


@frozen
class Symbolized:
    text: str
    frames: int  # raw frames in the log
    resolved: int
    notes: tuple[str, ...]  # why frames stayed raw, and what was assumed


def symbolize_log(log: str, store: Store, shipped: Sequence[Path] = (), may_assume: bool = False) -> Symbolized:
    """Symbolize a log. `shipped` names the binaries, wheels or folders that wrote it, for frames with no build id.

    With `may_assume`, any other such frame is taken to be of the store's only build of its name.
    """
    builds = Builds(store, shipped, may_assume)
    lines = re.findall(r"[^\n]*\n|[^\n]+", log)
    parsed = {line: parse_frame(line) for line in set(lines)}
    raw = {line: frame for line, frame in parsed.items() if frame}
    chosen = {raw[line]: builds.of(raw[line]) for line in lines if line in raw}
    entries = {frame: entry for frame, entry in chosen.items() if entry}
    places = _look_up(entries) if entries else {}
    silent = {entry.file for entry in entries.values()} - {entries[frame].file for frame in places}
    return Symbolized(
        text="".join(_annotate(line, places[raw[line]]) if raw.get(line) in places else line for line in lines),
        frames=sum(line in raw for line in lines),
        resolved=sum(raw.get(line) in places for line in lines),
        notes=(*builds.notes, *(f"{find_symbolizer()} found none of the addresses in {f}." for f in sorted(silent))),
    )


def _look_up(entries: Mapping[RawFrame, DebugFile]) -> dict[RawFrame, tuple[Frame, ...]]:
    """Return the calls at each address that the symbols know, innermost inlined call first."""
    if not find_symbolizer():
        raise CannotVouch("Neither llvm-symbolizer nor addr2line is on PATH.", "Install LLVM or binutils.")
    with TemporaryDirectory(prefix="sanrig-") as folder:
        questions = dict(_questions(entries, Path(folder)))
        answers = Symbolizer().symbolize(questions.values())
    return {raw: answers[asked] for raw, asked in questions.items() if answers[asked] != (asked,)}


def _questions(entries: Mapping[RawFrame, DebugFile], scratch: Path) -> Iterator[tuple[RawFrame, Frame]]:
    files = {entry: str(_for_one_processor(entry, scratch).absolute()) for entry in set(entries.values())}
    address_of = cache(symbol_address)
    for frame, entry in entries.items():
        start = address_of(entry.file, frame.symbol) if frame.symbol else 0
        if start is not None:
            offset = max(start + frame.offset - frame.is_return_address, 0)
            yield frame, Frame(files[entry], _as_the_symbolizer_counts(offset, entry.base))


def _as_the_symbolizer_counts(offset: int, base: int) -> int:
    """Convert an offset for the symbolizer. Sanitizers and addr2line count from a PE file's preferred address.

    Other tools count from its start.
    """
    relative = offset - base if offset >= base else offset
    return relative if "llvm" in Path(find_symbolizer() or "").name else relative + base


def _for_one_processor(entry: DebugFile, scratch: Path) -> Path:
    """Extract one processor's part of a universal file, of which a symbolizer would read only its own host's."""
    if not entry.architecture:
        return entry.file
    from sanrig.core.binary.macho import thin

    path = scratch / entry.build_id
    path.write_bytes(thin(entry.file, entry.architecture))
    return path


def _annotate(line: str, calls: Sequence[Frame]) -> str:
    text = line.rstrip("\r\n")
    ending = line[len(text) :]
    indent = text[: len(text) - len(text.lstrip())]
    return f"{text} in " + f"{ending or chr(10)}{indent}    inlined in ".join(map(_place, calls)) + ending


def _place(call: Frame) -> str:
    source = f"{call.file}:{call.line}" if call.line else call.file
    return f"{call.function or '??'} {source}".rstrip()
