"""A copy of the sources that follows the originals, for builds that write among them."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from sanrig.build.project import Project
from sanrig.build.result import Build
from sanrig.build.sources.copier import copy_file
from sanrig.build.sources.leftovers import Leftovers, is_binary
from sanrig.build.sources.places import TOP, is_skipped, origins, redirect_file
from sanrig.build.sources.repository import lend_repositories, top_of
from sanrig.build.tree import Tree
from sanrig.core import files, owned
from sanrig.core.events import Unchecked
from sanrig.inside.launcher.journal import stamp

COPY_VERSION = "1"
_NAMED = 8
_SKIPPED_FILES = re.compile(r"\.git|config\.(status|log|cache)|.*\.(lo|la|trs|gch|gcda|gcno|swp)")
_OBJECT_ENDINGS = (".o", ".lo", ".obj", ".gcno")
_CODE_OR_PROSE = re.compile(r"\.(c|cc|cpp|cxx|h|hh|hpp|hxx|inl|md|rst)$")


class SourceCopy:
    def __init__(self, tree: Tree, project: Project, build_command: str | None) -> None:
        self._tree = tree
        self._origins = origins(project, build_command)
        name, self._main = next(iter(self._origins.items()))
        self.root = self._tree.native / name / project.root.relative_to(self._main)
        state = files.recall(self._tree.state("copy"), COPY_VERSION) or {}
        self._stamps: dict[str, str] = state.get("stamps", {})  # of the originals, by their names under `native`
        self._fresh: dict[str, str] = state.get("fresh", {})  # the signatures of the copies, as they were made
        self._options: str = state.get("options", "")
        self._is_current = False
        self._unreadable: list[Path] = []
        self._sources = dict(self._find_sources())

    def refresh(self, options: str, is_followed: Callable[[str], bool] = lambda name: False) -> None:
        """Bring the copy up to date, and discard what the build might not know to be stale.

        `is_followed` says of a changed file that the build knows what depends on it.
        """
        if self._is_current:
            return
        if self._unreadable:
            names = ", ".join(os.path.relpath(path, self._main) for path in self._unreadable[:_NAMED])
            more = " and more" if self._unreadable[_NAMED:] else ""
            self._tree.emit(Unchecked(self._tree.profile, f"What cannot be read, and so was not built: {names}{more}."))
        changed = [name for name in self._update() if not is_followed(name)]
        if options != self._options or changed:
            # Objects are watched one by one: see `freshness`.
            self.discard_outputs(keep_objects=options == self._options and all(map(_CODE_OR_PROSE.search, changed)))
        self._options, self._is_current = options, True
        self._lend_repositories()
        self._record_built_files()
        state = {"stamps": self._stamps, "fresh": self._fresh, "options": options}
        files.remember(self._tree.state("copy"), COPY_VERSION, state)

    @contextmanager
    def building(self) -> Iterator[None]:
        """Record the files that the block makes as the build's, so that `undo_tests` leaves them."""
        _built_files_record(self._tree).unlink(missing_ok=True)
        try:
            yield
        finally:
            self._record_built_files()

    def own_part(self, build: Build) -> Build:
        """Note the copies in a build's inventory, and empty it if all its binaries came with the sources."""
        native = self._tree.native.resolve()
        copied = {native / name for name, known in self._fresh.items() if files.signature(native / name) == known}
        # Where only the tests compile, a shipped binary must not pass for all that was built.
        has_built = any(artifact.path not in copied for artifact in build.artifacts)
        copies = {native / name: origin for name, origin in self._origins.items()}
        return replace(build, artifacts=build.artifacts if has_built else (), copies=copies)

    def originals(self) -> dict[str, Path]:
        """Return the user's files that were copied, by their names under `native`."""
        return {name: path for name, path in self._sources.items() if name in self._fresh}

    def outputs(self, after: Path | None) -> list[str]:
        """Return the names of the files that the build has made since `after` was, apart from objects."""
        native, moment = self._tree.native, after.stat().st_mtime_ns if after else 0
        names = (name for name in _walk(self._tree) if name not in self._fresh and not name.endswith(_OBJECT_ENDINGS))
        return [name for name in names if (native / name).is_file() and (native / name).stat().st_mtime_ns > moment]

    def tracked(self) -> set[Path]:
        return Leftovers(self._main, self._sources).tracked

    def start_of_users_build(self) -> float | None:
        """Return the date of the oldest binary that was left out of the copy."""
        left_out = (path for name, path in self._sources.items() if name not in self._fresh and not name.endswith("/"))
        return min((path.stat().st_mtime for path in left_out if path.is_file()), default=None)

    def _update(self) -> set[str]:
        """Undo what the last tests did, and copy the user's changes. Return the names of the changed files."""
        touched = undo_tests(self._tree)
        stamps = {name: "" if name.endswith("/") else stamp(str(path)) for name, path in self._sources.items()}
        is_first = not self._stamps
        changed = {name for name in stamps.keys() | self._stamps.keys() if stamps.get(name) != self._stamps.get(name)}
        lost = {name for name in self._fresh if name in touched or not os.path.lexists(self._tree.native / name)}
        if not (changed or lost):
            return changed
        self.root.mkdir(parents=True, exist_ok=True)
        before = set(self._fresh)
        leftovers = Leftovers(self._main, self._sources)
        for name in sorted(changed | lost, key=lambda name: (name in self._sources, name)):  # removals first
            self._copy(name, leftovers, is_edit=name in changed and not is_first)
        self._stamps = stamps
        return changed & (before | set(self._fresh))

    def discard_outputs(self, keep_objects: bool) -> None:
        """Reset the copy to the sources alone, as they were copied."""
        _remove_files(self._tree, lambda name: name in self._fresh or (keep_objects and name.endswith(_OBJECT_ENDINGS)))
        leftovers = Leftovers(self._main, self._sources)
        for name, signature in list(self._fresh.items()):
            if files.signature(self._tree.native / name) != signature:
                self._copy(name, leftovers, is_edit=False)
        for name in self._sources:
            if name.endswith("/"):
                (self._tree.native / name).mkdir(parents=True, exist_ok=True)

    def _record_built_files(self) -> None:
        """Record the files that exist after a step of the build, for `undo_tests`."""
        present = {name: files.signature(self._tree.native / name) for name in _walk(self._tree)}
        files.update_text(_built_files_record(self._tree), json.dumps(present))

    def _find_sources(self) -> Iterator[tuple[str, Path]]:
        """Yield the name and path of each source. A folder's name ends with a slash."""
        pending = list(self._origins.items())
        for name, path in pending:
            if not _can_read(path):
                self._unreadable.append(path)
            elif self._link_target(name, path) is not None or path.is_file():
                if not _SKIPPED_FILES.fullmatch(path.name):
                    yield name, path
            elif path.is_dir() and (name in self._origins or not is_skipped(path)):
                pending += [(f"{name}/{entry}", path / entry) for entry in sorted(os.listdir(path))]
                yield f"{name}/", path

    def _link_target(self, name: str, path: Path) -> str | None:
        """Return the target of a link's copy, if it leads to what is copied.

        Any other link is not kept as one: the build must not write through it into the user's folders.
        """
        if not path.is_symlink():
            return None
        target = Path(os.path.realpath(path))
        for origin_name, origin in self._origins.items():
            if target.is_relative_to(origin):
                return os.path.relpath(origin_name / target.relative_to(origin), Path(name).parent)
        return None

    def _copy(self, name: str, leftovers: Leftovers, is_edit: bool) -> None:
        source, copy = self._sources.get(name), self._tree.native / name
        if name.endswith("/"):
            if source:
                if copy.is_symlink() or copy.is_file():
                    copy.unlink()
                copy.mkdir(parents=True, exist_ok=True)
            return
        self._fresh.pop(name, None)
        if copy.is_dir() and not copy.is_symlink():
            owned.discard(copy)
        with suppress(FileNotFoundError, NotADirectoryError):
            copy.unlink()
        if not source:
            return
        copy.parent.mkdir(parents=True, exist_ok=True)
        target = self._link_target(name, source)
        if target is not None:
            copy.symlink_to(target)
        elif _copy_unless_left_over(source, copy, leftovers, is_edit):
            redirect_file(copy, {self._tree.native / name: origin for name, origin in self._origins.items()})
        else:
            return
        self._fresh[name] = files.signature(copy)

    def _lend_repositories(self) -> None:
        """Give the copy private repositories, for a version that comes from git and for `git submodule update`."""
        native = self._tree.native
        folders = [(path, native / name) for name, path in self._sources.items() if name.endswith("/")]
        top = (top_of(self._main) or self._main, native / TOP)
        lend_repositories([top, *folders], self._tree.path / "git", files.digest(self._stamps))


def copy_of_root(build: Build) -> Path:
    """Return the copy of the project's root, or the build system's folder if the build has none."""
    native, root = build.tree.native, build.project.root
    for copy, origin in build.copies.items():
        if copy.is_relative_to(native.resolve()) and root.is_relative_to(origin):
            return native / copy.relative_to(native.resolve()) / root.relative_to(origin)
    return native


def untouched_copies(tree: Tree) -> set[str]:
    """Return the names, under `native`, of the copies that no build or test has written to."""
    fresh = (files.recall(tree.state("copy"), COPY_VERSION) or {}).get("fresh", {})
    return {name for name, signature in fresh.items() if files.signature(tree.native / name) == signature}


def undo_tests(tree: Tree) -> set[str]:
    """Remove the files that tests made: Make would skip a test whose log is there. Returns those that they changed."""
    try:
        built = json.loads(_built_files_record(tree).read_bytes())
    except (OSError, ValueError):
        return set()
    _remove_files(tree, lambda name: name in built or name.endswith(_OBJECT_ENDINGS))
    return {name for name, signature in built.items() if files.signature(tree.native / name) != signature}


def start_afresh(build: Build) -> None:
    """Undo the last tests, with no build to follow. Sources that they changed or removed are copied again.

    Any other file that they changed is made to look old, or Make would take a stamp that they touched as up to date.
    """
    native, touched = build.tree.native.resolve(), undo_tests(build.tree)
    fresh = (files.recall(build.tree.state("copy"), COPY_VERSION) or {}).get("fresh", {})
    for name in touched | {name for name in fresh if not os.path.lexists(native / name)}:
        path = native / name
        places = (origin / path.relative_to(copy) for copy, origin in build.copies.items() if path.is_relative_to(copy))
        original = next(places, None) if name in fresh else None
        if path.is_symlink():
            continue
        if original and original.is_file() and not is_binary(original):
            copy_file(original, path)
        elif path.is_file():
            os.utime(path, (1, 1))


def keep_from_tests(tree: Tree, may_stay: Callable[[Path], bool]) -> None:
    """Count some of the files that tests made as the build's, so that `undo_tests` leaves them."""
    with suppress(OSError, ValueError):
        built = json.loads(_built_files_record(tree).read_bytes())
        kept = [name for name in _walk(tree) if name not in built and may_stay(tree.native / name)]
        built |= {name: files.signature(tree.native / name) for name in kept}
        files.update_text(_built_files_record(tree), json.dumps(built))


def _built_files_record(tree: Tree) -> Path:
    return tree.native / "sanrig-files.json"


def _copy_unless_left_over(source: Path, copy: Path, leftovers: Leftovers, is_edit: bool) -> bool:
    """Copy a file, unless an earlier build left it among the sources. Return whether it was copied."""
    is_built = is_binary(source)
    if is_built and leftovers.holds(source):
        return False
    copy_file(source, copy)
    if is_built:  # if the project has a rule for it, it is made again
        os.utime(copy, (1, 1))
    elif is_edit:  # whatever date it came with
        os.utime(copy)
    return True


def _can_read(path: Path) -> bool:
    """Whether a file or folder can be copied. A broken link is copied as it is."""
    return not os.path.exists(path) or os.access(path, os.R_OK | (os.X_OK if path.is_dir() else 0))


def _walk(tree: Tree) -> Iterator[str]:
    """Yield the names of all that is in the copy, each folder after its contents."""
    for parent, subfolders, names in os.walk(tree.native, topdown=False):
        prefix = Path(parent, "_").relative_to(tree.native).as_posix()[:-1]
        entries = (prefix + name for name in (*names, *subfolders) if not _is_lent(parent, name))
        yield from (name for name in entries if not re.fullmatch(rf"{TOP}|sanrig-(files|tests)\.json", name))


def _is_lent(parent: str, name: str) -> bool:
    return name == ".git" and os.path.islink(os.path.join(parent, name))


def _remove_files(tree: Tree, is_kept: Callable[[str], bool]) -> None:
    for path in (tree.native / name for name in _walk(tree) if not is_kept(name)):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
        elif not any(path.iterdir()):
            path.rmdir()
