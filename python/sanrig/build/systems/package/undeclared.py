"""Finds what a package's build needs and does not declare, as its maintainers have it installed or run it first."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sanrig.build.project import read_setup_script

# Only well-known modules, since a name from a build's output may be anyone's package.
_PACKAGES = {
    "Cython": "Cython",
    "cffi": "cffi",
    "numpy": "numpy",
    "pkg_resources": "setuptools<81",
    "pybind11": "pybind11",
    "setuptools_scm": "setuptools-scm",
    "skbuild": "scikit-build",
}


def requirement_for(output: str) -> str | None:
    """Return the package of a module that a failed build could not import."""
    modules = re.findall(r"No module named '(\w+)", output)
    return _PACKAGES.get(modules[-1]) if modules else None


def untranslated(sources: Iterable[Path]) -> list[Path]:
    """Return the Cython files that have no generated C beside them, as in a checkout."""
    paths = set(sources)
    cython = (path for path in paths if path.suffix == ".pyx")
    return sorted(path for path in cython if paths.isdisjoint(map(path.with_suffix, (".c", ".cpp"))))


def translations(root: Path, cython_files: Iterable[Path]) -> Iterator[list[str]]:
    """Yield Cython's arguments for each file of which setup.py names only the generated C or C++."""
    script = read_setup_script(root)
    for path in (path for path in cython_files if path.is_relative_to(root) and path.name not in script):
        for suffix, options in ((".c", []), (".cpp", ["--cplus"])):
            if re.search(rf"""["'/]{re.escape(path.stem + suffix)}["']""", script):
                yield [*options, str(path.relative_to(root))]
