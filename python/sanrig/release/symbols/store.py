"""A folder of debug files, laid out as debuggers and symbol servers expect.

    .build-id/ab/cdef.debug      DWARF, for gdb and debuginfod
    name.pdb/GUIDage/name.pdb    for a Windows symbol server, with the binary beside it
    dsym/UUID/name.dSYM          for lldb and atos
    index/NAME/BUILD_ID.json     sanrig's own: many logs name a module but not its build

Each build has files of its own, so jobs can share a store without locks, and stores merge by copying.
"""

import json
from collections.abc import Iterable
from pathlib import Path

from sanrig.core.errors import CannotVouch
from sanrig.core.files import write_text
from sanrig.core.frozen import frozen

SCHEMA = 1


@frozen
class DebugFile:
    build_id: str
    file: Path  # what a symbolizer is given
    architecture: str = ""  # within a universal Mach-O file
    base: int = 0  # a PE file's preferred address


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
        """Called once the debug file is in place, so the index never names a file that is not there."""
        record = {
            "schema": SCHEMA,
            "file": entry.file.relative_to(self.root).as_posix(),
            "architecture": entry.architecture,
            "base": entry.base,
        }
        write_text(self._index(name) / f"{entry.build_id.lower()}.json", json.dumps(record) + "\n")

    def by_build_id(self, build_id: str) -> DebugFile | None:
        if indexed := self._entries(self.root.glob(f"index/*/{build_id.lower()}.json")):
            return indexed[0]
        path = self.dwarf_path(build_id)  # the store may be someone else's, such as /usr/lib/debug
        return DebugFile(build_id, path) if path.is_file() else None

    def names(self) -> list[str]:
        """The file names of the stored binaries, in lower case."""
        return sorted(path.name for path in self.root.glob("index/*"))

    def by_name(self, name: str) -> list[DebugFile]:
        return self._entries(self._index(name).glob("*.json"))

    def _index(self, name: str) -> Path:
        return self.root / "index" / name.lower()

    def _entries(self, records: Iterable[Path]) -> list[DebugFile]:
        return [entry for entry in map(self._entry, sorted(records)) if entry.file.is_file()]

    def _entry(self, path: Path) -> DebugFile:
        try:
            record = json.loads(path.read_bytes())
            if record["schema"] != SCHEMA:
                raise CannotVouch(f"{path} has schema {record['schema']}, not {SCHEMA}.", "Upgrade sanrig.")
            return DebugFile(path.stem, self.root / record["file"], str(record["architecture"]), int(record["base"]))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise CannotVouch(f"{path} is damaged.", "Delete it, or split that binary into the store again.") from error
