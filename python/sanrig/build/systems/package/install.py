"""Installs a built wheel, with what its tests need, into the environment that sanrig manages."""

import os
import re
from dataclasses import astuple
from pathlib import Path, PurePosixPath
from typing import Any

from sanrig.build.interpreter import Venv
from sanrig.build.inventory import may_be_linked, take_inventory
from sanrig.build.project import Project
from sanrig.build.result import Installed
from sanrig.build.systems.package.requirements import Requirements, needs_of_tests, one_by_one, requirement_files
from sanrig.build.systems.package.task_runners import FILES
from sanrig.build.tree import StepFailed, Tree
from sanrig.core import files
from sanrig.core.events import Remark
from sanrig.core.process import Command, capture

# Some wheels carry these by mistake, and the copy in the source folder is the one that the user edits.
_NOT_PACKAGES = {"test", "tests", "doc", "docs", "examples", "benchmarks", "__pycache__"}
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
_PYTEST = "pytest>=7.2"
_HINT = "The 'test-requires' setting replaces the list of test dependencies that sanrig found."


def install(
    project: Project, wheel: Path, venv: Venv, test_requires: tuple[str, ...], more: tuple[str, ...]
) -> Installed:
    """Install the wheel and what its tests need. `more` are the requirements that sanrig's options add."""
    tree = venv.tree
    contents = files.cached(tree.state("contents"), files.digest(files.signature(wheel)), lambda: _contents(wheel))
    needs = Requirements((), test_requires) if test_requires else _found_needs(project, contents["extras"], tree)
    lists = [files.signature(item.partition("=")[2]) for item in needs.requirements if item.startswith("--")]
    needs_key = files.digest(needs, lists, contents["requires"], more)

    def make_environment() -> bool:
        venv.create()
        tree.state("install").unlink(missing_ok=True)
        return True

    def install_wheel() -> bool:
        tree.announce("Installing the package and what its tests need")
        try:
            _install_with(needs, wheel, venv)
        except StepFailed:
            if test_requires or needs == Requirements():
                raise
            _install_what_can_be(needs, wheel, venv)
        if more:
            venv.install("Installing more test dependencies", list(more))
        return True

    def compile_bytecode() -> bool:
        """Compile pytest's bytecode now, which would be slow under a sanitizer."""
        env = {**os.environ, "PYTHONPYCACHEPREFIX": str(tree.bytecode), "PYTHONDONTWRITEBYTECODE": ""}
        capture(Command((str(venv.python), "-c", "import ctypes, pdb, pytest, socket, unittest.mock"), tree.path, env))
        return True

    if not venv.python.exists():
        tree.state("environment").unlink(missing_ok=True)
    files.cached(tree.state("environment"), needs_key, make_environment)
    files.cached(tree.state("install"), contents["digest"], install_wheel)
    files.cached(tree.state("bytecode"), needs_key, compile_bytecode)
    paths = (venv.site / name for name in contents["files"])
    artifacts = take_inventory((path for path in paths if may_be_linked(str(path))), tree.state("installed"))
    return Installed(venv.python, venv.site, wheel, _packages(contents["files"]), artifacts)


def _found_needs(project: Project, extras: list[str], tree: Tree) -> Requirements:
    """Return the test dependencies. They are cached, because the libraries that parse them are slow to import."""
    places = [*requirement_files(project), *(files.signature(project.root / name) for name in ("setup.py", *FILES))]
    key = files.digest(project.pyproject, extras, places)
    found = files.cached(tree.state("needs"), key, lambda: astuple(needs_of_tests(project, extras)))
    return Requirements(*map(tuple, found))


def _install_with(needs: Requirements, wheel: Path, venv: Venv) -> None:
    name = wheel.name.partition("-")[0]
    package = f"{name}[{','.join(needs.extras)}] @ {wheel.as_uri()}"
    venv.install(
        "Installing the package", [f"--reinstall-package={name}", package, _PYTEST, *needs.requirements], _HINT
    )


def _install_what_can_be(needs: Requirements, wheel: Path, venv: Venv) -> None:
    """Install the test dependencies one by one, and skip those that fail.

    Such lists also name linters and the like. A test that does need what is left out will say so.
    """
    _install_with(Requirements(), wheel, venv)
    version = f"{venv.interpreter.major}.{venv.interpreter.minor}"
    for requirement in one_by_one(needs, _contents(wheel)["requires"], version):
        try:
            venv.install("Installing a test dependency", [_PYTEST, requirement])
        except StepFailed:
            venv.tree.emit(Remark(f"The test dependency {requirement} cannot be installed here, so it is left out."))


def _contents(wheel: Path) -> dict[str, Any]:
    import zipfile

    from packaging.metadata import parse_email

    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata, _ = parse_email(archive.read(next(n for n in names if _METADATA.fullmatch(n))))
        digest = files.digest(sorted((entry.filename, entry.CRC) for entry in archive.infolist()))
    installed = (re.sub(r"^[^/]+\.data/(platlib|purelib)/", "", name) for name in names)
    return {
        "files": [name for name in installed if not re.match(r"[^/]+\.(dist-info|data)/", name)],
        "extras": metadata.get("provides_extra", []),
        "requires": metadata.get("requires_dist", []),
        "digest": digest,  # a wheel that was only packed again need not be installed again
    }


def _packages(names: list[str]) -> tuple[str, ...]:
    tops = {PurePosixPath(name).parts[0].partition(".")[0] for name in names if name.endswith((".py", ".so", ".pyd"))}
    return tuple(sorted(name for name in tops - _NOT_PACKAGES if name.isidentifier()))


def source_parent(project: Project, package: str) -> Path | None:
    """Return the folder that holds a package's source."""
    for top in dict.fromkeys((project.root, project.directory)):
        for parent in (top, top / "src", top / "python", top / "lib"):
            if any((parent / package).glob("*.py")) or (parent / f"{package}.py").is_file():
                return parent
    return None
