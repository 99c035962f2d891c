"""A folder of debug files, laid out as debuggers and symbol servers expect.

    .build-id/ab/cdef.debug      DWARF, for gdb and debuginfod
    name.pdb/GUIDage/name.pdb    for a Windows symbol server, with the binary beside it
    dsym/UUID/name.dSYM          for lldb and atos
    index/NAME/BUILD_ID.json     sanrig's own: many logs name a module but not its build

Each build has files of its own, so jobs can share a store without locks, and stores merge by copying.
"""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from sanrig.core.errors import CannotVouch
from sanrig.core.files import write_text
from sanrig.core.frozen import frozen
from sanrig.core.validation import Malformed, load_versioned, restore

SCHEMA = 1


@frozen
class DebugFile:
    build_id: str
    file: Path  # what a symbolizer is given
    architecture: str = ""  # within a universal Mach-O file
    base: int = 0  # a PE file's preferred address


@frozen
class _IndexRecord:
    file: str  # from the store's root
    architecture: str
    base: int


@frozen
class Store:
    root: Path

    def dwarf_path(self, build_id: str) -> Path:
        return self.root / ".build-id" / build_id[:2].lower() / f"{build_id[2:].lower()}.debug"

    def pdb_path(self, name: str, build_id: str) -> Path:
        return self.root / name / build_id / name

    def dsym_path(self, name: str, build_id: str) -> Path:
        return self.root / "dsym" / build_id / f"{name}.dSYM"

    def add(self, name: str, entry: DebugFile) -> None:
        """Add a debug file to the index.

        Call it once the file is in place, so that the index never names a missing one.
        """
        file = entry.file.relative_to(self.root).as_posix()
        record = {"schema": SCHEMA, **asdict(_IndexRecord(file, entry.architecture, entry.base))}
        write_text(self._index(name) / f"{entry.build_id.lower()}.json", json.dumps(record) + "\n")

    def by_build_id(self, build_id: str) -> DebugFile | None:
        if indexed := self._entries(self.root.glob(f"index/*/{build_id.lower()}.json")):
            return indexed[0]
        path = self.dwarf_path(build_id)  # the store may be someone else's, such as /usr/lib/debug
        return DebugFile(build_id, path) if path.is_file() else None

    def names(self) -> list[str]:
        """Return the file names of the stored binaries, in lower case."""
        return sorted(path.name for path in self.root.glob("index/*"))

    def by_name(self, name: str) -> list[DebugFile]:
        return self._entries(self._index(name).glob("*.json"))

    def _index(self, name: str) -> Path:
        return self.root / "index" / name.lower()

    def _entries(self, records: Iterable[Path]) -> list[DebugFile]:
        return [entry for entry in map(self._entry, sorted(records)) if entry.file.is_file()]

    def _entry(self, path: Path) -> DebugFile:
        try:
            record = restore(load_versioned(path.read_bytes(), "schema", SCHEMA), _IndexRecord)
        except (OSError, Malformed) as error:
            hint = "Delete it, or split that binary into the store again. If a newer sanrig wrote it, upgrade."
            raise CannotVouch(f"{path} cannot be read: {error}.", hint) from error
        return DebugFile(path.stem, self.root / record.file, record.architecture, record.base)
