"""A git checkout of sanrig's own, in which `git bisect` moves while the user's checkout stays as it is."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sanrig.build.sources.repository import Repository
from sanrig.core import owned
from sanrig.core.errors import CannotVouch, UsageError
from sanrig.core.frozen import frozen
from sanrig.core.process import Command, capture

GIT_SECONDS = 1800
_SUBMODULE_MODE = "160000"


def try_git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    settings = (f"core.hooksPath={os.devnull}", "core.quotePath=false", "submodule.recurse=false")
    argv = ("git", *(word for setting in settings for word in ("-c", setting)), *arguments)
    return capture(Command(argv, folder), GIT_SECONDS)


def git(folder: Path, *arguments: str) -> str:
    done = try_git(folder, *arguments)
    if done.returncode:
        raise CannotVouch(f"'git {' '.join(arguments)}' failed in {folder}:", (done.stderr or done.stdout).strip())
    return done.stdout.removesuffix("\n")


def repository_root(directory: Path) -> Path:
    done = try_git(directory, "rev-parse", "--show-toplevel")
    if done.returncode:
        raise UsageError(f"{directory} is not in a git checkout: {done.stderr.strip()}", "A bisection needs one.")
    return Path(done.stdout.removesuffix("\n")).resolve()


def commit_of(root: Path, revision: str) -> str:
    done = try_git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if done.returncode:
        raise UsageError(f"git knows no commit '{revision}'.", "In a shallow clone, run 'git fetch --unshallow'.")
    return done.stdout.strip()


@frozen
class Checkout:
    root: Path  # the user's
    path: Path
    carried: Sequence[Path] = ()  # the user's files and folders that each commit gets, relative to the root

    @property
    def head(self) -> str:
        return git(self.path, "rev-parse", "HEAD")

    def title(self, commit: str) -> str:
        return git(self.path, "log", "-1", "--no-show-signature", "--format=%h %s", commit)

    def parents(self, commit: str) -> list[str]:
        return git(self.path, "rev-parse", f"{commit}^@").split()

    def switch(self, commit: str) -> None:
        git(self.path, "checkout", "--quiet", "--detach", commit)

    @contextmanager
    def prepared(self) -> Iterator[None]:
        """Add the submodules and the carried files. Afterwards the checkout is clean, so that git can move on."""
        _check_out_submodules(self.root, self.path)
        for name in self.carried:
            self._carry(name)
        try:
            yield
        finally:
            git(self.path, "reset", "--quiet", "--hard")
            git(self.path, "clean", "--quiet", "--force", "--force", "-d")

    def _carry(self, name: Path) -> None:
        listing = git(self.root, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", str(name))
        for file in filter(None, listing.split("\0")):
            target = self.path / file
            # An old commit's link could lead out of this folder.
            if (self.root / file).is_file() and target.parent.resolve().is_relative_to(self.path):
                target.parent.mkdir(parents=True, exist_ok=True)
                target.unlink(missing_ok=True)
                shutil.copy(self.root / file, target)

    def start_bisection(self, bad: str, good: str) -> None:
        git(self.path, "bisect", "start", bad, good, "--")

    def mark(self, verdict: str) -> None:
        """Tell `git bisect` the verdict, which moves it to the next commit.

        It exits 2 when only skipped ones are left.
        """
        done = try_git(self.path, "bisect", verdict)
        if done.returncode and not (done.returncode == 2 and self.suspects()):
            raise CannotVouch("git cannot go on with the bisection:", (done.stderr or done.stdout).strip())

    def suspects(self) -> list[str]:
        """Return the oldest commit that is known to be bad, and then the earlier ones that may have brought the bug."""
        return git(
            self.path, "rev-list", "--topo-order", "refs/bisect/bad", "--not", "--glob=refs/bisect/good-*"
        ).split()


@contextmanager
def private_checkout(root: Path, path: Path, commit: str) -> Iterator[None]:
    """Check a commit out in a private repository. `path` lies in a folder of sanrig's."""
    forget_worktree(path)
    owned.discard(path)  # of a run that was killed
    try:
        _check_out(root, path, commit)
        yield
    finally:
        owned.discard(path)


def forget_worktree(path: Path) -> None:
    """Remove the entry that a killed bisection of sanrig 0.1 has left in the user's `git worktree list`."""
    if (path / ".git").is_file():
        try_git(path, "worktree", "remove", "--force", "--force", str(path))


def _check_out(original: Path, path: Path, commit: str) -> None:
    if not (path / ".git").exists():
        repository = Repository.at(original)
        if not repository:
            raise CannotVouch(f"git cannot read the repository in {original}.", "Run 'git status' there to see why.")
        repository.clone_into(path / ".git")
        owned.discard(path / ".git" / "index")
    git(path, "checkout", "--quiet", "--force", "--detach", commit)


def _check_out_submodules(original: Path, path: Path) -> None:
    """Check submodules out from the user's copies, never the network. One that they lack stays empty."""
    for entry in git(path, "ls-files", "-z", "--stage").split("\0"):
        details, _, name = entry.partition("\t")
        if details.startswith(_SUBMODULE_MODE) and (original / name / ".git").exists():
            try:
                _check_out(original / name, path / name, details.split()[1])
                _check_out_submodules(original / name, path / name)
            except CannotVouch:  # another commit's files would give this one a wrong verdict
                owned.discard(path / name)
                (path / name).mkdir()
