"""Fixtures for projects that are built once, and used by tests in several folders."""

import shutil

import pytest

from support import Project


@pytest.fixture(scope="session")
def built_ring(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("ring")).copy("ring")


@pytest.fixture
def ring(built_ring):
    """tests/projects/ring, built once. A test may add files, and must not edit the sources."""
    yield built_ring
    for path in built_ring.path.glob("sanrig*"):
        path.unlink()
    shutil.rmtree(built_ring.path / ".sanrig" / "report", ignore_errors=True)


@pytest.fixture(scope="session")
def first_run(tmp_path_factory):
    """tests/projects/helpers, with the run that found its bugs."""
    project = Project(tmp_path_factory.mktemp("helpers")).copy("helpers")
    run = project.test().expect(3)
    shutil.copy(project.path / ".sanrig/report/report.json", project.path / "first.json")
    return project, run


@pytest.fixture
def helpers(first_run):
    """That project with that report. A test may add files, and must not edit the sources."""
    project, _ = first_run
    shutil.copy(project.path / "first.json", project.path / ".sanrig/report/report.json")
    yield project
    for path in project.path.glob("sanrig*"):
        path.unlink()


@pytest.fixture(scope="session")
def slices(tmp_path_factory):
    """tests/projects/slices, a Python extension, with the run that found its bugs."""
    project = Project(tmp_path_factory.mktemp("slices")).copy("slices")
    return project, project.test().expect(3)
