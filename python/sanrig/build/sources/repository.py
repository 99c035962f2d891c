"""Asks the user's git repository about its files, and gives a copy of the sources a repository of its own.

A private repository has its own HEAD, index, refs and settings, and only borrows the user's objects. git gives the same
answers in it, and nothing that a build does with git reaches the user's.
"""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from sanrig.core import files, owned
from sanrig.core.frozen import frozen
from sanrig.core.process import Command, capture

_GIT_SECONDS = 600
_SHARED = ("config", "packed-refs", "shallow", "refs", "reftable", "info")  # by all worktrees of a repository
_OF_A_WORKTREE = ("HEAD", "index", "sharedindex.*", "reftable")
_SETTINGS_THAT_POINT_AT_THE_ORIGINAL = re.compile(rb"(?im)^\s*(worktree|bare|hookspath|fsmonitor)\s*=.*$")
_OWN_SETTINGS = b"\n[core]\n\thooksPath = .git/hooks\n\tfsmonitor = false\n[gc]\n\tauto = 0\n"


def top_of(folder: Path) -> Path | None:
    """Return the top folder of the checkout that holds `folder`, if there is one."""
    return next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), None)


def listed_files(folder: Path, *options: str) -> set[str] | None:
    """Return what `git ls-files` lists, relative to `folder`. None if git cannot read a repository there."""
    done = capture(Command(("git", "ls-files", "-z", *options), folder), _GIT_SECONDS)
    return None if done.returncode else set(filter(None, done.stdout.split("\0")))


@frozen
class Repository:
    top: Path
    own: Path  # the git folder of this worktree
    shared: Path  # the one with the objects and the branches

    @classmethod
    def at(cls, top: Path) -> "Repository | None":
        """Return the repository at `top`, or None unless that is the top folder of a checkout that git can read."""
        done = capture(Command(("git", "rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir"), top))
        paths = [(top / line).resolve() for line in done.stdout.splitlines()]
        if done.returncode or len(paths) != 3 or paths[0] != top.resolve():
            return None
        return cls(*paths)

    def clone_into(self, private: Path) -> None:
        """Make `private` a git folder in the state of this one. Submodules that a build has cloned there stay."""
        for name in ("refs", "reftable", "packed-refs", "shallow", "index"):
            owned.discard(private / name)
        for name in ("objects/info", "refs", "hooks"):
            (private / name).mkdir(parents=True, exist_ok=True)
        for name, source in self._state().items():
            if name == "config":
                (private / name).write_bytes(
                    _SETTINGS_THAT_POINT_AT_THE_ORIGINAL.sub(b"", source.read_bytes()) + _OWN_SETTINGS
                )
            elif not name.startswith("refs/bisect/") and not name.endswith(".lock"):
                (private / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, private / name)
        (private / "objects/info/alternates").write_bytes(os.fsencode(self.shared / "objects") + b"\n")

    def lend_to(self, copy: Path, store: Path, version: str = "") -> None:
        """Give `copy` a private repository, kept in `store`. It is renewed when either side or `version` changes."""
        private = store / files.digest(str(self.top))
        link = copy / ".git"
        if not link.is_symlink():
            owned.discard(link)
            link.symlink_to(private)
        ours = Repository(copy, private, private)
        state = private / "sanrig.json"
        if version and files.recall(state, files.digest(version, self._signatures(), ours._signatures())):
            return
        self.clone_into(private)
        self._update_index(copy, private)
        files.remember(state, files.digest(version, self._signatures(), ours._signatures()), True)

    def _update_index(self, copy: Path, private: Path) -> None:
        """Make git see the copy as clean or as dirty as the original, though some files were not copied as they are."""
        unchanged = (listed_files(self.top) or set()) - (listed_files(self.top, "--modified") or set())
        real = os.path.realpath(copy)
        others = [name for name in unchanged if not _is_copied(os.path.join(self.top, name), os.path.join(real, name))]
        update = ("git", f"--git-dir={private}", "update-index", "-q")
        if others:
            capture(Command((*update, "--skip-worktree", "-z", "--stdin"), copy), _GIT_SECONDS, "\0".join(others))
        capture(Command((*update, "--refresh"), copy), _GIT_SECONDS)

    def _state(self) -> dict[str, Path]:
        """Return the files that hold the checked-out state and the branches, by their names in a git folder."""
        return dict(_files_in(self.shared, _SHARED)) | dict(_files_in(self.own, _OF_A_WORKTREE))

    def _signatures(self) -> list[tuple[str, str]]:
        return sorted((name, files.signature(path)) for name, path in self._state().items())


def lend_repositories(copies: Iterable[tuple[Path, Path]], store: Path, version: str = "") -> None:
    """Give each copy a private repository. `copies` holds pairs of an original folder and its copy.

    Submodules come first, because git reads them when it works on their parent.
    """
    for original, copy in sorted(set(copies), reverse=True):
        repository = Repository.at(original) if (original / ".git").exists() else None
        if repository:
            repository.lend_to(copy, store, version)


def _files_in(folder: Path, patterns: Iterable[str]) -> Iterable[tuple[str, Path]]:
    for entry in (entry for pattern in patterns for entry in folder.glob(pattern)):
        paths = entry.rglob("*") if entry.is_dir() else [entry]
        yield from ((path.relative_to(folder).as_posix(), path) for path in paths if path.is_file())


def _is_copied(original: str, copy: str) -> bool:
    if os.path.islink(original):
        return os.path.islink(copy) and os.readlink(copy) == os.readlink(original)
    return os.path.exists(copy) and os.path.realpath(copy) == copy
