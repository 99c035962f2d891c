"""Projects with a `configure` script, or the `configure.ac` to make one from. They are built in a copy."""

import os
import re
import shutil
import time
from functools import cached_property
from pathlib import Path

from sanrig.build import advice
from sanrig.build.freshness import never_stale
from sanrig.build.result import Build
from sanrig.build.systems.make.goals import MakeTests, TestsInCopy, automake_folders, is_automake
from sanrig.build.systems.make.makefile import Make, makefile_in
from sanrig.build.systems.make.system import GoalBuilder, with_stamps
from sanrig.build.systems.protocols import Kind
from sanrig.build.systems.runner_file import listing_file
from sanrig.build.tree import StepFailed
from sanrig.build.workspace import Workspace
from sanrig.core import files
from sanrig.core.errors import CannotVouch
from sanrig.core.model import Problem

_SOURCES = ("configure.ac", "configure.in")
_GENERATORS = ("autogen.sh", "bootstrap", "bootstrap.sh", "buildconf")
_CONFIGURE_INPUT = re.compile(r"\.(ac|am|in|m4|mk)$|/configure$|[Mm]akefile[^/]*$")
_FEATURE = re.compile(r"-*(enable|disable|with|without)-.+")
_GENERATED = ("aclocal.m4", "configure", "*.h.in", "*.hin", "stamp-h.in", "Makefile.in")
_CHECKOUT_SECONDS = 5  # a checkout or an unpacking gives files their dates in any order
_TOOLS_HINT = (
    "Making ./configure needs autoconf, automake, libtool, pkg-config and perhaps autoconf-archive or gettext."
)


class Autotools:
    def __init__(self, workspace: Workspace) -> None:
        workspace.require_plain_compilers("autotools")
        self._workspace, self._tree = workspace, workspace.tree
        self._copy = workspace.source_copy()
        self._root = self._copy.root
        self._env = workspace.env
        self._make = Make(self._tree, self._env)
        self._configured = self._tree.native / "sanrig-configured"  # which goes when the outputs are discarded

    def configure(self) -> None:
        options = [_option(name, value) for name, value in self._workspace.defines.items()]
        has_automake = is_automake(self._root)
        self._copy.refresh(
            files.digest(options, self._workspace.variables),
            is_followed=lambda name: has_automake and not _CONFIGURE_INPUT.search(name),
        )
        if self._configured.exists():
            return
        self._tree.announce("Configuring")
        with self._copy.building():
            self._generate()
            script = self._root / "configure"
            script.chmod(script.stat().st_mode | 0o100)
            argv = ["sh", "-c", './configure "$@"', "sh", *options]  # it may name no interpreter
            self._tree.run("The configure step", argv, self._env, self._root)
            if not makefile_in(self._root):
                raise CannotVouch("./configure wrote no Makefile.", "Give --build-command and --test-command.")
            self._configured.touch()

    def has_tests(self) -> bool:
        """Return whether `make check` may run tests.

        Only running it can tell whether a rule of the project's own does, so the configure options are tried first.
        """
        if not is_automake(self._root):
            return self._goals.has_tests()
        key = files.signature(self._configured)
        return bool(files.cached(self._tree.state("has-tests"), key, self._may_have_tests))

    def test_switches(self) -> list[tuple[str, str]]:
        script = os.fsdecode((self._root / "configure").read_bytes())
        names = dict.fromkeys(re.findall(r"^\s+--((?:enable|with)-[\w-]+)", script, re.MULTILINE))
        return [(name, "yes") for name in names if advice.turns_tests_on(name, is_set=False)]

    def build(self) -> None:
        self.configure()
        if not is_automake(self._root):
            self._goals.build()
            return
        self._tree.announce("Building")
        jobs = self._workspace.jobs
        with self._copy.building(), never_stale(self._tree):
            self._make.build("The build", self._root, jobs)
            folders = list(automake_folders(self._make, self._root, self._root))
            for harness, programs in folders:  # `make check` would compile them one at a time
                if programs:
                    self._make.build("Building the tests", self._root / harness.folder, jobs, *programs)
        key = files.signature(self._root / "Makefile")
        goals = files.cached(self._tree.state("goals"), key, lambda: self._make.test_goals(self._root))
        tests = MakeTests({".": goals}, harnesses=[harness for harness, _ in folders])
        with_stamps(tests, self._make, self._copy).save(self._tree)

    def result(self) -> Build | None:
        if not listing_file(self._tree).is_file():
            return None
        return self._copy.own_part(self._workspace.inventory())

    @cached_property
    def _goals(self) -> GoalBuilder:
        return GoalBuilder(self._workspace, self._copy, {}, after=self._configured)

    def _may_have_tests(self) -> bool:
        folders = automake_folders(self._make, self._root, self._root)
        return any(harness.tests or programs for harness, programs in folders) or not self.test_switches()

    def _generate(self) -> None:
        """Make `configure` if there is none, or if it is older than what it is made from."""
        if not self._is_outdated():
            _date_generated_files(self._root)
            return
        if not shutil.which("autoreconf"):
            raise CannotVouch("The project's ./configure has to be made, and autoreconf was not found.", _TOOLS_HINT)
        script = next((name for name in _GENERATORS if (self._root / name).is_file()), None)
        try:
            self._tree.run("autoreconf", ["autoreconf", "--force", "--install"], self._env, self._root, _TOOLS_HINT)
        except StepFailed:
            if not script:
                raise
            argv = [f"./{script}"] if os.access(self._root / script, os.X_OK) else ["sh", script]
            self._tree.run(script, argv, {**self._env, "NOCONFIGURE": "1"}, self._root, _TOOLS_HINT)

    def _is_outdated(self) -> bool:
        pairs = [(self._root / name, self._root / "configure") for name in _SOURCES if (self._root / name).is_file()]
        if not pairs:
            return False
        if (self._root / "Makefile.am").is_file() and not (self._root / "Makefile.in").is_file():
            return True
        templates = list(self._root.rglob("Makefile.in"))
        pairs += [(made.with_suffix(".am"), made) for made in templates]
        if templates:  # a fragment that some Makefile.am includes
            newest = max(templates, key=lambda path: path.stat().st_mtime)
            pairs += [(source, newest) for pattern in ("*.am", "*.mk") for source in self._root.rglob(pattern)]
        return any(_is_newer(source, made) for source, made in pairs if source.is_file())


def _is_newer(source: Path, made: Path) -> bool:
    return not made.is_file() or source.stat().st_mtime > made.stat().st_mtime + _CHECKOUT_SECONDS


def _date_generated_files(root: Path) -> None:
    """Give all generated files one date, or else Make would ask for the very version of Automake that made them.

    It is as early as may be, so that Make still sees an input which was really edited later.
    """
    paths = [path for pattern in _GENERATED for path in root.rglob(pattern) if path.is_file() and not path.is_symlink()]
    date = min(time.time(), max(path.stat().st_mtime for path in paths) + _CHECKOUT_SECONDS)
    for path in paths:
        os.utime(path, (date, date))


def _option(name: str, value: str) -> str:
    """Turn a definition into an argument of configure: `-D enable-x=yes` is --enable-x, `-D LIBS=-lm` a variable."""
    if not _FEATURE.fullmatch(name) and not name.startswith("-"):
        return f"{name}={value}"
    option = "--" + name.lstrip("-")
    return option if value == "yes" else f"{option}={value}"


def _has_files(root: Path) -> bool:
    return any((root / name).is_file() for name in (*_SOURCES, "configure"))


_NO_TESTS = Problem("'make check' has no tests to run.", "Add some, as with Automake's TESTS, or give --test-command.")
KIND = Kind("configure.ac", _has_files, Autotools, TestsInCopy(_NO_TESTS), builds_in_a_copy=True)
