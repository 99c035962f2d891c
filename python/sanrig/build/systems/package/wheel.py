"""Builds a package's wheel when something that it was made from has changed, and compiles only what it must."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from sanrig.build import freshness
from sanrig.build.interpreter import Venv
from sanrig.build.missing import SYSTEM_PATHS
from sanrig.build.project import Project
from sanrig.build.sources.mirror import Mirror, sources_through_links
from sanrig.build.steps import Steps, failed_parts, take_journal
from sanrig.build.systems.cmake import driver
from sanrig.build.systems.package import rust, wheel_trace
from sanrig.build.systems.package.backend import Backend, build_system, builds_out_of_source
from sanrig.build.systems.package.opened import OpenedFiles, watch_opens
from sanrig.build.systems.package.undeclared import untranslated
from sanrig.build.systems.package.wheel_inputs import (
    INPUTS_VERSION,
    WheelInputs,
    content_digest,
    may_be_found_by_pattern,
)
from sanrig.build.tree import Tree
from sanrig.build.workspace import Workspace
from sanrig.core import files, owned
from sanrig.core.events import Detail
from sanrig.core.frozen import frozen
from sanrig.inside.launcher.reuse import REUSE
from sanrig.inside.launcher.rewriting import SOURCE

_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".def", ".cuh")


def wheel_builder(space: Workspace) -> "WheelBuilder":
    assert space.interpreter
    defines = driver.defines(space, build_type="RelWithDebInfo")  # close to how its wheel is built
    return WheelBuilder(space, Venv(space.tree, "build-env", space.interpreter), defines)


@frozen
class WheelBuilder:
    space: Workspace
    venv: Venv  # holds the build requirements
    defines: Mapping[str, str]

    @property
    def project(self) -> Project:
        return self.space.project

    @property
    def tree(self) -> Tree:
        return self.space.tree

    def prepare(self) -> None:
        """Install the build requirements if they changed."""
        self._backend().install_requirements()
        if self._copy:
            self._copy.unlink_surroundings([])

    def build(self) -> None:
        state = self.tree.state("wheel")
        last = WheelInputs(**files.recall(state, INPUTS_VERSION) or {})
        listed = (path for path in self._sources if may_be_found_by_pattern(path, self._tops))
        now = WheelInputs.at_start(files.digest(self.defines), listed)
        reason = last.reason_to_build(now)
        if not reason and (self.tree.path / "wheel" / last.wheel).is_file():
            return
        self.tree.emit(Detail(f"The package is built because {reason or 'its wheel is gone'}."))
        if last.has_other_settings(now):
            self._forget_settings()
        now.read = last.read_now()
        files.remember(state, INPUTS_VERSION, vars(now))  # without a wheel, so a build that fails is not current
        self._run_backend(now)
        files.remember(state, INPUTS_VERSION, vars(now))

    @property
    def _tops(self) -> list[Path]:
        return list(dict.fromkeys((self.project.root, self.project.directory)))

    @cached_property
    def _real_tree(self) -> Path:
        return self.tree.path.resolve()

    @cached_property
    def _sources(self) -> list[Path]:
        return list(dict.fromkeys(path for top in self._tops for path in sources_through_links(top)))

    @cached_property
    def _copy(self) -> Mirror | None:
        """Return a mirror of the sources, for a backend such as setuptools that builds there and reuses old files."""
        if builds_out_of_source(self.project):
            return None
        return Mirror(self.project.root, self.tree.path / "source")

    def _backend(self) -> Backend:
        source = self.project.root
        env = {**self.space.env, REUSE: str(self.tree.path / "reuse")}
        if self._copy:
            self._copy.make()
            source = self._copy.path
        if any(path.name == "Cargo.toml" for path in self._sources):
            env |= rust.cargo_variables(self.tree, self.space.profile, self.space.toolchain, source)
        return Backend(self.project, source, self.venv, env, self.defines, self.space.jobs, untranslated(self._sources))

    def _forget_settings(self) -> None:
        """Remove the options and variables that CMake and Meson keep from their first run. Compiled objects stay."""
        driver.forget_options(self.tree)
        for name in ("coredata.dat", "cmd_line.txt"):
            (self.tree.native / "meson-private" / name).unlink(missing_ok=True)

    def _run_backend(self, inputs: WheelInputs) -> None:
        backend, folder = self._backend(), self.tree.path / "wheel"
        owned.discard(folder)
        folder.mkdir()
        wheel_trace.start_tracing(self.tree)
        with watch_opens(self._folders_to_watch()) as opened, self._compiling():
            backend.install_requirements()
            self.tree.announce("Building")
            name = backend.build_wheel(folder)
        steps = Steps.load(self.tree)
        trace = wheel_trace.finish_tracing(self.venv, steps)
        earlier, inputs.read = inputs.read, {}
        inputs.record(self._users_files(trace.read, opened), earlier)
        if failed_parts(steps, self.tree):
            inputs.doubt = "a part of it failed to build last time"
        else:
            inputs.doubt = trace.why_incomplete
        inputs.wheel = name

    def _folders_to_watch(self) -> set[Path]:
        folders = {path.parent for path in self._sources}
        if not self._copy:
            return folders
        root, copy = self.project.root, self._copy.path
        copied = (copy / folder.relative_to(root) for folder in folders if folder.is_relative_to(root))
        return {*copied, *(folder for folder in folders if not folder.is_relative_to(root))}

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        """Manage the store of reusable objects around a build.

        Ninja asks only for objects that look old. A build in a copy asks for all, so the others can be removed.
        """
        store = self._open_store()
        if not self._copy:
            with freshness.never_stale(self.tree):
                yield
            return
        steps, marker = Steps(), store / "started"
        marker.touch()
        try:
            yield
        finally:
            take_journal(self.tree, steps)
            used = (path for paths in steps.compiled.values() for path in paths)
            self._copy.unlink_surroundings({*used, *steps.failed})
        for unused in [path for path in store.iterdir() if path.stat().st_mtime_ns < marker.stat().st_mtime_ns]:
            unused.unlink()

    def _open_store(self) -> Path:
        """Return the store of reusable objects.

        A depfile does not name the headers that were looked for in vain, so a new header empties the store.
        """
        store = self.tree.path / "reuse"
        headers = [str(path) for path in self._sources if path.suffix in _HEADERS]
        system = [content_digest(path) for path in SYSTEM_PATHS]
        key = files.digest(headers, system, freshness.compiler_variables(), build_system(self.project))
        if not files.recall(self.tree.state("reuse"), key):
            owned.discard(store)
            files.remember(self.tree.state("reuse"), key, True)
        store.mkdir(exist_ok=True)
        return store

    def _users_files(self, read: set[str], opened: OpenedFiles) -> set[str]:
        """Return the files that the build read and that sanrig did not create, by their original paths."""
        paths = read | set(map(str, opened.paths))
        if self._copy:
            paths = set(self._copy.originals(paths))
        if opened.is_complete:  # but opening a link is seen only where it leads
            paths.update(str(path) for path in self._sources if path.is_symlink())
        else:
            paths.update(str(path) for path in self._sources if may_be_found_by_pattern(path, self._tops))
        return {path for path in paths if self._is_input(Path(os.path.realpath(path)))}

    def _is_input(self, real: Path) -> bool:
        if ".git" in real.parts or real.is_relative_to(self._real_tree):
            return False
        if not real.is_dir():
            return True
        if real in self.project.root.parents:  # tools list these in search of a repository, up to /tmp and /
            return os.access(real, os.R_OK) and any(map(SOURCE.fullmatch, os.listdir(real)))
        return not any(real.is_relative_to(top) for top in self._tops)  # the listing covers those
