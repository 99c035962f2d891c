"""Splits any mix of binaries, wheels and folders."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from sanrig.core.binary import read
from sanrig.core.binary.containers import files_in, is_wheel
from sanrig.core.errors import UsageError
from sanrig.release.symbols.split import SplitResult, split_binary
from sanrig.release.symbols.store import Store
from sanrig.release.symbols.wheel import split_wheel


def split_all(
    paths: Sequence[Path], store: Store, out: Path | None, search: Sequence[Path] = ()
) -> Iterator[SplitResult]:
    """Split each binary and wheel into `out`, or in place if that is None. Clashes are refused before any work."""
    own_folders = [folder.resolve() for folder in (store.root, out) if folder]
    jobs = {
        source: out / relative if out else source.resolve()
        for path in paths
        for source, relative in _inputs(path, own_folders)
    }
    if out:
        _refuse_clashes(jobs)
    search = [*search, *filter(Path.is_dir, paths)]
    for source, destination in jobs.items():
        if is_wheel(source):
            yield from split_wheel(source, store, destination, search)
        elif outcome := split_binary(source, store, destination, search):
            yield outcome


def _inputs(path: Path, own_folders: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Yield each binary or wheel with its place in the output. In a folder, links and earlier output are skipped."""
    inner = [folder for folder in own_folders if path.resolve() in folder.parents]
    for file in files_in(path):
        if file != path and (file.is_symlink() or any(map(file.resolve().is_relative_to, inner))):
            continue
        if is_wheel(file) or read(file):
            yield file, Path(file.name) if file == path else file.relative_to(path)


def _refuse_clashes(jobs: dict[Path, Path]) -> None:
    sources = {source.resolve() for source in jobs}
    taken: dict[Path, Path] = {}
    for source, destination in jobs.items():
        if destination.resolve() in sources:
            raise UsageError(
                f"--out would overwrite the input {destination}.", "Name another folder, or use --in-place."
            )
        other = taken.setdefault(destination, source)
        if other.resolve() != source.resolve():
            raise UsageError(
                f"Both {other} and {source} would be written to {destination}.",
                "Name a folder that holds both instead.",
            )
