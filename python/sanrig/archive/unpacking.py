"""Stands in for the build system on a machine that only tests."""

import os
import shutil
import sys
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from sanrig.archive import container
from sanrig.archive.manifest import Manifest, helpers_version
from sanrig.archive.packing import RUNTIME
from sanrig.archive.places import COMPILED_IN, places
from sanrig.archive.relocation import Moves, relocate, same_length
from sanrig.build.injection import inside_install
from sanrig.build.interpreter import Interpreter, Venv, find_interpreter
from sanrig.build.inventory import candidates, take_inventory
from sanrig.build.project import Project
from sanrig.build.result import Build, Installed
from sanrig.build.steps import journal_folder
from sanrig.build.tree import Tree
from sanrig.build.workspace import cache_dir, host_settings
from sanrig.core import files, owned
from sanrig.core.errors import CannotVouch
from sanrig.core.events import Emit, Remark
from sanrig.core.frozen import frozen
from sanrig.core.profile import Profile
from sanrig.settings import Request
from sanrig.toolchain import Toolchain


def carried_toolchain(manifest: Manifest, build_dir: Path) -> Toolchain:
    """Return the archive's toolchain, with the libraries that came along and this machine's Wine prefix."""
    tree = files.plain_path(build_dir) / manifest.tree
    wine = dict(manifest.toolchain.emulator_env)
    if "WINEPREFIX" in wine:
        wine["WINEPREFIX"] = os.environ.get("WINEPREFIX") or str(build_dir / "sanrig-cache" / "wine")
    libraries = {key: str(tree / name) for key, name in manifest.runtimes.items()}
    toolchain = replace(manifest.toolchain, libraries=libraries, emulator_env=wine)
    local = shutil.which("cc")
    if local and not toolchain.file and not shutil.which(toolchain.cc[0]):
        return replace(toolchain, cc=(local,))  # only for sanrig's helpers, which any C compiler can make
    return toolchain


@frozen
class Unpacker:
    """Unpacks an archive where this machine would have built, so that in the same checkout path nothing has moved."""

    request: Request
    project: Project
    profile: Profile
    toolchain: Toolchain
    emit: Emit
    manifest: Manifest
    archive: Path

    @cached_property
    def interpreter(self) -> Interpreter | None:
        label = self.manifest.python
        if not label:
            return None
        is_ours = label == "py{}.{}".format(*sys.version_info)
        wanted = self.request.settings.python or (None if is_ours else label.removeprefix("py"))
        found = find_interpreter(wanted, cache_dir(self.request))
        if found.label != label:
            raise CannotVouch(f"{self.archive} was built for {label}, not {found.label}.", "Name one with --python.")
        return found

    @cached_property
    def tree(self) -> Tree:
        folder = self.request.build_dir / self.manifest.tree
        private = [files.signature(self.request.directory / file.path) for file in self.manifest.left_out.values()]
        key = files.digest(self.manifest, files.signature(self.archive), self._places, self.interpreter, private)
        if not files.recall(folder / "state" / "unpacked.json", ""):
            owned.remove(folder)
        return Tree.open(folder, key, self.profile.name, self.emit)

    @cached_property
    def env(self) -> dict[str, str]:
        """Return the environment for ctest, which may start a program to list its cases."""
        loader = self.toolchain.loader
        search = loader.separator.join(filter(None, [*self.library_folders, os.environ.get(loader.search)]))
        return {**os.environ, **self.toolchain.emulator_env, loader.search: search, "LSAN_OPTIONS": "detect_leaks=0"}

    def build(self) -> None:
        in_binaries = Moves({old: new or old for old, new in self._fitted.items()})  # its links may need making again
        if not files.recall(self.tree.state("unpacked"), ""):
            self.tree.announce(f"Unpacking {self.archive.name}")
            relocate(container.extract(self.archive, self.tree.path), self._moves, in_binaries)
            self._restore_private_files()
            self._move_bytecode()
            self._drop_other_helpers()
            if self._venv:
                _recreate_venv(self._venv)
            links = {name: self._moves(target) for name, target in self.manifest.links.items()}
            container.make_links(links, self.tree.path)
            inside_install.write_host(self.tree, host_settings(self.profile, self.toolchain))
            files.remember(self.tree.state("unpacked"), "", True)
        inside_install.copy_python_code(self.tree)
        journal_folder(self.tree).mkdir(exist_ok=True)
        if self._unpatchable:
            message = f"The binaries still name {self._unpatchable[0]}: a test that opens a compiled-in path will fail."
            self.emit(Remark(f"[{self.profile.name}] {message} Check the sources out at that path."))

    def result(self) -> Build:
        tree = self.tree
        outputs = [*candidates(tree.native), *(tree.path / name for name in self.manifest.strays.values())]
        artifacts = take_inventory(outputs, tree.state("inventory"))
        return Build(self.project, self.profile, self.toolchain, tree, artifacts, self._package(), self._copies())

    @cached_property
    def library_folders(self) -> list[str]:
        """The folders to search for libraries: the runtime's, and those that an RPATH no longer leads to."""
        folders = [RUNTIME, *(name.rpartition("/")[0] for name in self.manifest.strays.values())]
        lost = [
            self._moves(entry)
            for a in self.result().all_artifacts
            for entry in a.binary.search_path
            if self._is_unpatchable(entry)
        ]
        return list(dict.fromkeys([*(str(self.tree.path / name) for name in folders), *lost]))

    def _is_unpatchable(self, path: str) -> bool:
        return any(Path(path).is_relative_to(old) for old in self._unpatchable)

    @cached_property
    def _places(self) -> dict[str, Path]:
        """Return the local path for each of the other machine's places."""
        here = places(self.project, self.request.build_dir, self.interpreter)
        here.setdefault("ccache", Path("/usr/bin/env"))  # for a test that compiles
        return {old: here[role] for old, role in self.manifest.places.items() if role in here}

    @cached_property
    def _compiled_in(self) -> dict[str, Path]:
        return {old: new for old, new in self._places.items() if self.manifest.places[old] in COMPILED_IN}

    @cached_property
    def _moves(self) -> Moves:
        plain = self._places | {old: files.plain_path(new) for old, new in self._compiled_in.items()}
        paths = plain | {old: self.tree.path / name for old, name in self.manifest.strays.items()}
        return Moves(
            {old: old if Path(old) in (new, self._places.get(old)) else new.as_posix() for old, new in paths.items()}
        )

    @cached_property
    def _fitted(self) -> dict[str, str | None]:
        """Return the path that binaries get for each place, or None where none fits."""
        return {old: self._fit(old, new) for old, new in self._compiled_in.items()}

    def _fit(self, old: str, new: Path) -> str | None:
        if Path(old) == new:
            return old
        return None if self.toolchain.platform.signs_binaries else same_length(old, new)

    @property
    def _unpatchable(self) -> list[str]:
        return [old for old, new in self._fitted.items() if new is None]

    @property
    def _venv(self) -> Venv | None:
        if self.manifest.package and self.interpreter:
            return Venv(self.tree, "env", self.interpreter)
        return None

    def _package(self) -> Installed | None:
        package = self.manifest.package
        venv = self._venv
        if not package or not venv:
            return None
        artifacts = take_inventory((Path(self._moves(path)) for path in package.binaries), self.tree.state("installed"))
        return Installed(venv.python, venv.site, Path(self._moves(package.wheel)), package.names, artifacts)

    def _copies(self) -> dict[Path, Path]:
        """Map copies to their sources, by old paths too: compressed or separate debug information is not patched."""
        moved = {copy: Path(self._moves(origin)).resolve() for copy, origin in self.manifest.copies.items()}
        longest_first = sorted(self._compiled_in, key=len, reverse=True)
        return {
            **{Path(self._moves(copy)).resolve(): origin for copy, origin in moved.items()},
            **{Path(copy): origin for copy, origin in moved.items()},
            **{Path(old): self._compiled_in[old] for old in longest_first},
        }

    def _restore_private_files(self) -> None:
        for name, file in self.manifest.left_out.items():
            original, copy = self.request.directory / file.path, self.tree.path / name
            if original.is_file() and copy.parent.is_dir():
                shutil.copy(original, copy)
                os.utime(copy, ns=(file.date, file.date))  # or Make would take it for an edit

    def _drop_other_helpers(self) -> None:
        """Remove helpers from another version of sanrig. This one compiles its own when it needs them."""
        if self.manifest.helpers != helpers_version():
            for library in self.tree.inside.glob("*sanrig*.so"):
                library.unlink()

    def _move_bytecode(self) -> None:
        """Move the bytecode to its modules' new paths, because compiling it again under a sanitizer is slow."""

        def cached(tree: Path) -> Path:
            return self.tree.path.joinpath("pycache", *tree.parts[1:])

        new = cached(self.tree.path)
        for old in (Path(path, self.manifest.tree) for path, role in self.manifest.places.items() if role == "build"):
            if (
                ".." not in old.parts
                and cached(old).is_dir()
                and not new.exists()
                and not new.is_relative_to(cached(old))
            ):
                new.parent.mkdir(parents=True, exist_ok=True)
                cached(old).rename(new)


def _recreate_venv(venv: Venv) -> None:
    """Recreate a virtual environment for this machine's interpreter, and move the old one's contents into it."""
    carried = venv.path.with_name("env-carried")
    venv.path.rename(carried)
    site = replace(venv, name=carried.name).site
    venv.create()
    for source, target in (
        (site, venv.site),
        (carried / venv.python.parent.name, venv.python.parent),
        (carried, venv.path),
    ):
        for entry in source.iterdir():
            if not os.path.lexists(target / entry.name):
                entry.rename(target / entry.name)
