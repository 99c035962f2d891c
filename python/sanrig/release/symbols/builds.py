"""Decides which of the store's builds a frame belongs to. The wrong one would give wrong lines that look right."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

from sanrig.core.binary import Image, read_images
from sanrig.core.binary.containers import files_in, is_wheel, may_be_linked, open_wheel, unpack
from sanrig.core.errors import UsageError
from sanrig.release.symbols.frames import RawFrame
from sanrig.release.symbols.store import DebugFile, Store


class Builds:
    def __init__(self, store: Store, shipped: Sequence[Path], may_assume: bool) -> None:
        self._store, self._may_assume = store, may_assume
        self._shipped = _build_ids(shipped)
        self._chosen: dict[tuple[str, str, str], DebugFile | None] = {}
        self.notes: list[str] = []

    def of(self, frame: RawFrame) -> DebugFile | None:
        key = (PureWindowsPath(frame.module).name, frame.build_id, frame.architecture)
        if key not in self._chosen:
            self._chosen[key] = self._choose(*key)
        return self._chosen[key]

    def _shipped_ids(self, module: str) -> set[str]:
        return {build_id for name in _files_for(module, self._shipped) for build_id in self._shipped[name]}

    def _choose(self, name: str, build_id: str, architecture: str) -> DebugFile | None:
        known = {build_id} if build_id else self._shipped_ids(name)
        if known:
            found = list(filter(None, map(self._store.by_build_id, sorted(known))))
        else:
            found = [entry for stored in _files_for(name, self._store.names()) for entry in self._store.by_name(stored)]
        found = list(dict.fromkeys(found))  # one build may have been stored under two names
        entries = [entry for entry in found if not architecture or entry.architecture in ("", architecture)]
        if not entries:
            which = f"this build of {name} ({', '.join(sorted(known))})" if known else name
            self.notes.append(f"The store has no symbols for {which}.")
        elif len(entries) > 1:
            self.notes.append(f"{name} could be any of {len(entries)} builds. Name the shipped file with --binary.")
        elif not known and not self._may_assume:
            hint = "Name the shipped file with --binary, or give --assume-only-build."
            self.notes.append(f"Nothing shows that the store's build of {name} wrote the log. {hint}")
            return None
        elif not known:
            self.notes.append(f"The log has no build id for {name}, so the store's only build of it was assumed.")
        return entries[0] if len(entries) == 1 else None


def _files_for(module: str, names: Iterable[str]) -> list[str]:
    """Return the stored names that match a module.

    Windows logs spell a name in any case, and glibc names the link `libx.so.1` for the file `libx.so.1.2.3`.
    """
    return [name for name in names if re.fullmatch(re.escape(module.lower()) + r"(\.\d+)*", name)]


def _build_ids(paths: Sequence[Path]) -> dict[str, set[str]]:
    ids = defaultdict(set)
    for path in paths:
        images = [image for file in files_in(path) for image in _images(file) if image.binary.build_id]
        if not images:
            raise UsageError(f"{path} has no binary with a build id.", "Give --binary a file that `split` wrote.")
        for image in images:
            ids[Path(image.binary.path).name.lower()].add(image.binary.build_id)
    return dict(ids)


def _images(path: Path) -> Iterator[Image]:
    if not is_wheel(path):
        yield from read_images(path)
        return
    with open_wheel(path) as wheel, TemporaryDirectory(prefix="sanrig-") as folder:
        for member in wheel.infolist():
            if may_be_linked(wheel, member):
                yield from read_images(unpack(wheel, member, Path(folder)))
