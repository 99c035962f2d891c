"""A package's source files, and a clean copy of them for backends that build among them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from sanrig.build.project import read_setup_script
from sanrig.build.sources.copier import copy_file, is_build_folder, walk
from sanrig.build.sources.repository import lend_repositories, listed_files, top_of
from sanrig.core import owned
from sanrig.core.frozen import frozen
from sanrig.core.platforms import HOST

_LEFTOVERS = (".so", ".pyd", ".o", ".obj", ".pyc")
_MOST_BEHIND_A_LINK = 20_000  # it may lead to a data set
_LEVELS_WITHOUT_GIT = 2
_LARGEST_OUTPUT = 256 << 20
_STARTS_PROGRAMS = re.compile(r"\b(subprocess|system|popen|spawn)\b")


def sources(root: Path) -> Iterator[Path]:
    """Yield the files and links under `root`, relative to it, without what earlier builds left."""
    return (path.relative_to(root) for path in walk(root, _is_output) if not _is_leftover(path.name))


def sources_through_links(root: Path) -> Iterator[Path]:
    """Yield the sources as absolute paths, with the files in folders that a link brings in from elsewhere."""
    for name in sources(root):
        path = root / name
        yield path
        if path.is_dir() and not (root.is_relative_to(path.resolve()) or _is_output(path)):
            yield from (path / inner for inner in islice(sources(path), _MOST_BEHIND_A_LINK))


def _is_leftover(name: str) -> bool:
    return name == ".git" or (name.endswith(_LEFTOVERS) and not name.startswith("lib"))


def _is_output(folder: Path) -> bool:
    is_hidden = folder.name.startswith(".") and folder.name != ".cargo"
    if is_hidden or folder.suffix == ".egg-info":
        return True
    if folder.name == "build" and any(p.name.startswith(("lib.", "temp.", "bdist.")) for p in folder.iterdir()):
        return True
    return is_build_folder(folder)


@frozen
class Mirror:
    """A copy of a package, inside a mirror of the folders above it, whose other entries are links.

    So `../include` works as it does in the original. git finds a private repository there.
    """

    root: Path
    folder: Path  # sanrig's. `project` in it is a link to the copy.

    @property
    def path(self) -> Path:
        return self._mirror / self.root.relative_to(self._top)

    @property
    def _mirror(self) -> Path:
        return self.folder.resolve() / ("mirror" if HOST.has_symlinks else "project")

    @property
    def _top(self) -> Path:
        """The highest folder that is mirrored: the repository's, or two levels up."""
        if not HOST.has_symlinks or not self.root.parents:
            return self.root
        nearest = next((n for n, folder in enumerate((self.root, *self.root.parents)) if (folder / ".git").exists()), 0)
        return self.root.parents[: max(nearest, _LEVELS_WITHOUT_GIT)][-1]

    def make(self) -> None:
        owned.discard(self.folder)
        copy = self.path
        copy.mkdir(parents=True)
        names = list(sources(self.root))
        uses_cargo = any(name.name == "Cargo.toml" for name in names)
        for name in names:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            if (self.root / name).is_dir():
                (copy / name).symlink_to(self._link_target(name))
            elif (self.root / name).is_file():
                _copy_dated(self.root / name, copy / name, uses_cargo)
        if HOST.has_symlinks:
            (self.folder / "project").symlink_to(copy)
            self._mirror_surroundings(names)

    def originals(self, paths: Iterable[str]) -> Iterator[str]:
        """Map paths in the mirror to the user's. Others stay as they are."""
        mirror, top = f"{self._mirror}{os.sep}", os.path.join(self._top, "")
        return (top + path.removeprefix(mirror) if path.startswith(mirror) else path for path in paths)

    def unlink_surroundings(self, used: Iterable[str]) -> None:
        """Keep only the links that reports need. A tool that follows links must not find the user's other folders."""
        if not HOST.has_symlinks:
            return
        needed = {parent for path in map(Path, map(os.path.normpath, used)) for parent in (path, *path.parents)}
        for parent, subfolders, names in os.walk(self._mirror):
            entries = [Path(parent, name) for name in (*subfolders, *names)]
            if Path(parent) == self.path:
                subfolders.clear()
                continue
            for link in (entry for entry in entries if entry.is_symlink() and entry not in needed):
                link.unlink()

    def _link_target(self, name: Path) -> Path:
        """Return the target for a link's copy. A link to a folder of the package leads to that folder's copy."""
        target = (self.root / name).resolve()
        if target.is_relative_to(self.root) and not any(_is_output(p) for p in self._between(target)):
            return self.path / target.relative_to(self.root)
        return target

    def _between(self, folder: Path) -> list[Path]:
        return [path for path in (folder, *folder.parents) if self.root in path.parents]

    def _mirror_surroundings(self, names: Sequence[Path]) -> None:
        """Link what lies around the package. A folder that the build may write in is made anew, full of links."""
        above = {parent for parent in self.root.parents if parent.is_relative_to(self._top)}
        tracked = self._tracked_if_built()
        tracked_folders = {parent for path in tracked for parent in path.parents if parent.is_relative_to(self._top)}
        folders = {folder for folder in above | tracked_folders if not folder.is_relative_to(self.root)}
        for folder in sorted(folders):
            self._mirrored(folder).mkdir(exist_ok=True)
            for path in _entries(folder):
                if path in folders or path == self.root or path.name == ".git":
                    continue
                if folder not in tracked_folders or path in tracked or not _may_be_output(path):
                    self._mirrored(path).symlink_to(path)
                elif not _is_leftover(path.name):  # the build may write to it again
                    copy_file(path, self._mirrored(path))
        inner = {self.root / parent for name in names for parent in name.parents}
        lend_repositories(((path, self._mirrored(path)) for path in folders | inner), self.folder / "git")

    def _tracked_if_built(self) -> set[Path]:
        """Return the repository's files if setup.py starts other programs, which may build the folders beside it."""
        top = top_of(self.root)
        if not top or top == self.root or not _STARTS_PROGRAMS.search(read_setup_script(self.root)):
            return set()
        return {top / name for name in listed_files(top, "--recurse-submodules") or ()}

    def _mirrored(self, path: Path) -> Path:
        return self._mirror / path.relative_to(self._top)


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:  # a folder that may be entered but not listed
        return []


def _may_be_output(path: Path) -> bool:
    return path.is_file() and os.access(path, os.R_OK) and path.stat().st_size <= _LARGEST_OUTPUT


def _copy_dated(original: Path, copy: Path, uses_cargo: bool) -> None:
    copy_file(original, copy)
    status = original.stat()
    # Both tools go by dates, so a file that was put back with an older one gets the time at which that happened.
    if uses_cargo or _is_ahead_of_its_c(original):
        date = max(status.st_mtime_ns, status.st_ctime_ns)
        os.utime(copy, ns=(date, date))


def _is_ahead_of_its_c(path: Path) -> bool:
    """Whether a Cython source changed after the C beside it did, and not just as an archive was unpacked."""
    generated = (path.with_suffix(suffix) for suffix in (".c", ".cpp") if path.suffix == ".pyx")
    return any(each.exists() and path.stat().st_ctime > each.stat().st_ctime + 1 for each in generated)
