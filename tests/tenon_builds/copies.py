"""Copies of tenon to build, to plant bugs in, and to run sanrig on."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support import ROOT, Project

UNITY = "CMAKE_UNITY_BUILD=ON"  # compiles the library in about a third of the time


def copy_tenon(folder):
    """Copies what tenon is built from, in the repository's layout."""
    for part in ("csrc", "cmake", "python/tenon"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    shutil.copy(ROOT / "LICENSE", folder)
    return folder


def as_cmake_project(folder):
    """Makes sanrig build the copy without its Python package."""
    settings = 'kind = "cmake"\nroot = "csrc"\ndefines = { TENON_BUILD_TESTS = "ON" }\n'
    return Project(folder).write({"sanrig.toml": settings})


@contextmanager
def patched(path, replacements):
    original = text = path.read_text()
    for old, new in replacements.items():
        assert text.count(old) == 1, f"{path.name} has changed; plant this bug anew"
        text = text.replace(old, new)
    path.write_text(text)
    try:
        yield
    finally:
        path.write_text(original)


def run(*command, **options):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


def places(result):
    """Each finding as its kind and the name of its file."""
    return {(each["kind"], Path(each["location"]["file"]).name) for each in result.findings}
