"""Writes a wheel again, with its debug information moved to the store."""

import base64
import copy
import csv
import hashlib
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO
from zipfile import ZipFile, ZipInfo

from sanrig.core.binary import DamagedBinary
from sanrig.core.binary.containers import may_be_linked, open_wheel, unpack
from sanrig.core.errors import CannotVouch, SanrigError
from sanrig.core.files import replacing
from sanrig.release.symbols.split import SplitResult, split_binary, writing
from sanrig.release.symbols.store import Store

_RECORD = re.compile(r"[^/]+\.dist-info/RECORD")
_DEBUG_FILE = re.compile(r"\.pdb$|\.dSYM/", re.IGNORECASE)
_CHUNK = 1 << 20

_Row = tuple[str, str, int | str]


def split_wheel(wheel: Path, store: Store, destination: Path, search: Sequence[Path] = ()) -> tuple[SplitResult, ...]:
    """Write the stripped wheel to the file `destination`, which may be `wheel` itself.

    PDBs and dSYMs are looked for in the wheel, which then loses them, and below the `search` folders.
    """
    with (
        writing(str(destination)),
        replacing(destination) as draft,
        open_wheel(wheel) as source,
        TemporaryDirectory(prefix="sanrig-") as temporary,
    ):
        record, folder = _record(source), Path(temporary)
        unpacked = {m.filename: unpack(source, m, folder) for m in source.infolist() if _is_of_interest(source, m)}
        results = (_split_member(f"{wheel}/{name}", path, store, (folder, *search)) for name, path in unpacked.items())
        outcomes = list(filter(None, results))
        moved = [outcome.taken_from for outcome in outcomes if outcome.taken_from]
        dropped = {name for name, path in unpacked.items() if any(map(path.is_relative_to, moved))}
        _write(source, record, unpacked, dropped, draft)
    return tuple(outcomes)


def _record(wheel: ZipFile) -> ZipInfo:
    records = [member for member in wheel.infolist() if _RECORD.fullmatch(member.filename)]
    if len(records) != 1:
        raise DamagedBinary(str(wheel.filename), f"a wheel has one .dist-info/RECORD, and this has {len(records)}")
    return records[0]


def _is_of_interest(wheel: ZipFile, member: ZipInfo) -> bool:
    return bool(_DEBUG_FILE.search(member.filename)) or may_be_linked(wheel, member)


def _split_member(name: str, path: Path, store: Store, search: Sequence[Path]) -> SplitResult | None:
    try:
        outcome = split_binary(path, store, path, search)
    except SanrigError as error:  # the unpacked copy's path would mean nothing to the user
        raise CannotVouch(error.message.replace(str(path), name), error.hint) from error
    return outcome and replace(outcome, file=name)


def _write(source: ZipFile, record: ZipInfo, unpacked: Mapping[str, Path], dropped: set[str], path: Path) -> None:
    """Write the new wheel.

    Each member keeps its place, date and permissions, so the same input gives the same bytes.
    """
    # A signature of the old RECORD would be false.
    left_out = dropped | {record.filename + suffix for suffix in ("", ".jws", ".p7s")}
    rows: list[_Row] = []
    with ZipFile(path, "w") as wheel:
        for member in source.infolist():
            if member.filename in left_out:
                continue
            if member.is_dir():
                wheel.writestr(copy.copy(member), b"")
                continue
            with unpacked[member.filename].open("rb") if member.filename in unpacked else source.open(member) as stream:
                rows.append(_add(wheel, member, stream))
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([*rows, (record.filename, "", "")])
        wheel.writestr(copy.copy(record), text.getvalue())


def _add(wheel: ZipFile, member: ZipInfo, stream: IO[bytes]) -> _Row:
    digest, size = hashlib.sha256(), 0
    with wheel.open(copy.copy(member), "w") as target:
        while chunk := stream.read(_CHUNK):
            digest.update(chunk)
            size += target.write(chunk)
    return member.filename, "sha256=" + base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode(), size
