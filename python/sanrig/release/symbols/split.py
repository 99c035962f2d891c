"""Moves one binary's debug information into the store.

The order never changes: the store is written first, and the stripped file is checked before it takes its place.
So a failure at any point loses nothing.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from mmap import ACCESS_READ, mmap
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

from sanrig.core.binary import Image, read_images
from sanrig.core.binary.pdb import pdb_key
from sanrig.core.errors import CannotVouch
from sanrig.core.files import replacing
from sanrig.core.frozen import frozen
from sanrig.release.symbols import tools
from sanrig.release.symbols.store import DebugFile, Store
from sanrig.release.symbols.strip import keep_only_dwarf, strip

_GUID_DIGITS = 32
_DWARF_IN_BUNDLE = "Contents/Resources/DWARF"


@frozen
class SplitResult:
    """What became of one binary."""

    file: str
    stored: Path | None = None  # its debug file in the store
    why_not: str = ""  # if there is none; the binary is then left as it was
    taken_from: Path | None = None  # the PDB or dSYM that was copied


class _NothingToStore(Exception):
    """A binary has no symbols. That is no error: the third-party libraries in a wheel often have none."""


def split_binary(source: Path, store: Store, destination: Path, search: Sequence[Path] = ()) -> SplitResult | None:
    """Store the symbols and write the binary to ship. Return None, writing nothing, if `source` is no binary.

    `destination` may be `source` itself. PDBs and dSYMs are looked for beside it, and below the `search` folders.
    """
    images = read_images(source)
    if not images:
        return None
    with writing(f"the symbols of {source}"):
        try:
            return _split(source, images, store, destination, search)
        except _NothingToStore as reason:
            _copy(source, destination)
            earlier = _stored_earlier(images[0], store)
            return SplitResult(str(source), earlier, "" if earlier else str(reason))


@contextmanager
def writing(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        raise CannotVouch(f"Cannot write {what}: {problem}.", "Check the folders' permissions and space.") from error


def _stored_earlier(image: Image, store: Store) -> Path | None:
    """Find the symbols that an earlier split stored, so that splitting a file twice is not reported as a loss."""
    is_stripped = image.binary.build_id and not image.has_dwarf and (image.pdb or not image.binary.has_debug_info)
    entry = store.by_build_id(image.binary.build_id) if is_stripped else None
    return entry.file if entry else None


def _split(
    source: Path, images: Sequence[Image], store: Store, destination: Path, search: Sequence[Path]
) -> SplitResult:
    image = images[0]
    if image.binary.format == "macho":
        return _split_macho(source, images, store, destination, search)
    if image.pdb:
        return _split_pdb(source, image, store, destination, search)
    if not image.has_dwarf:
        raise _NothingToStore("it has no debug information")
    if not image.binary.build_id:
        raise _NothingToStore("it has no build id to find its symbols by; link it with -Wl,--build-id")
    return _split_dwarf(source, image, store, destination)


def _split_dwarf(source: Path, image: Image, store: Store, destination: Path) -> SplitResult:
    build_id, is_elf = image.binary.build_id, image.binary.format == "elf"
    stored = store.dwarf_path(build_id if is_elf else build_id[:_GUID_DIGITS])  # gdb leaves out a PE file's age
    if is_elf:
        keep_only_dwarf(source, stored)
    else:
        _copy(source, stored)  # whole, so that it can also be debugged with tools that look for no separate file
    store.add(source.name, DebugFile(build_id, stored, base=image.base))
    strip(source, [image], destination)
    return SplitResult(str(source), stored)


def _split_pdb(source: Path, image: Image, store: Store, destination: Path, search: Sequence[Path]) -> SplitResult:
    name, build_id = PureWindowsPath(image.pdb).name, image.binary.build_id
    as_linked = [] if image.pdb.startswith(("\\\\", "//")) else [Path(image.pdb)]  # never open a network path
    candidates = list(filter(os.path.isfile, [*_candidates(name, source, search), *as_linked]))
    pdb = next((path for path in candidates if pdb_key(path) == build_id), None)
    if pdb is None:
        problem = f"{candidates[0]} is damaged or from another build" if candidates else f"{name} was not found"
        raise _NothingToStore(f"{problem}; name the folder of its PDB with --search")
    stored = store.pdb_path(name, build_id)
    _copy(pdb, stored)
    _copy(source, stored.with_name(source.name))  # llvm-symbolizer reaches a PDB only through its binary
    store.add(source.name, DebugFile(build_id, stored.with_name(source.name), base=image.base))
    if image.has_dwarf:
        strip(source, [image], destination)
    else:
        _copy(source, destination)
    return SplitResult(str(source), stored, taken_from=pdb)


def _split_macho(
    source: Path, images: Sequence[Image], store: Store, destination: Path, search: Sequence[Path]
) -> SplitResult:
    if not all(image.binary.build_id for image in images):
        raise _NothingToStore("it has no UUID to find its symbols by; link it without -no_uuid")
    stored = store.dsym_path(source.name, images[0].binary.build_id)
    bundle = next((b for b in _candidates(f"{source.name}.dSYM", source, search) if _dwarf_in(b, images)), None)
    with TemporaryDirectory(prefix="sanrig-") as folder:
        complete = bundle or _make_dsym(source, images, Path(folder, stored.name))
        for file in filter(Path.is_file, complete.rglob("*")):
            _copy(file, stored / file.relative_to(complete))
    for dwarf in _dwarf_in(stored, images):
        for image in images:
            store.add(source.name, DebugFile(image.binary.build_id, dwarf, image.architecture))
    strip(source, images, destination)
    return SplitResult(str(source), stored, taken_from=bundle)


def _make_dsym(source: Path, images: Sequence[Image], bundle: Path) -> Path:
    if not any(image.binary.has_debug_info for image in images):
        raise _NothingToStore("it has no debug information")
    if len(images) > 1 and not shutil.which("lipo"):  # dsymutil joins the parts with a tool of just that name
        bundle.with_name("lipo").symlink_to(tools.find("llvm-lipo")[0])
    problem = tools.run(tools.find("dsymutil")[0], source, "-o", bundle, also_on_path=bundle.parent)
    if problem:
        raise CannotVouch(f"Cannot make a dSYM for {source}: {problem}", "Split it on the machine that built it.")
    if not _dwarf_in(bundle, images):  # dsymutil only warns about this
        raise _NothingToStore("its object files are gone or changed; name the folder of its dSYM with --search")
    return bundle


def _dwarf_in(bundle: Path, images: Sequence[Image]) -> list[Path]:
    """Return the bundle's DWARF file, if it belongs to this very build and holds debug information."""
    marks = [b"__debug_info\0", *(bytes.fromhex(image.binary.build_id) for image in images)]
    return [file for file in bundle.glob(f"{_DWARF_IN_BUNDLE}/*") if _holds_all(file, marks)]


def _holds_all(path: Path, marks: Sequence[bytes]) -> bool:
    if not path.is_file() or not path.stat().st_size:
        return False
    with open(path, "rb") as stream, mmap(stream.fileno(), 0, access=ACCESS_READ) as file:
        return all(file.find(mark, 0) >= 0 for mark in marks)


def _candidates(name: str, source: Path, search: Sequence[Path]) -> Iterator[Path]:
    yield source.parent / name
    for folder in search:
        yield from sorted(path for path in folder.rglob("*") if path.name.lower() == name.lower())


def _copy(source: Path, destination: Path) -> None:
    if not (destination.exists() and destination.samefile(source)):
        with replacing(destination) as draft:
            shutil.copy(source, draft)
