import os
from collections import Counter

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

from support import Project  # noqa: E402
from support.guard import Guard  # noqa: E402

pytest_plugins = ["support.shared_projects"]

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.register_profile("fuzz", max_examples=20_000, deadline=None, database=None)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session", autouse=True)
def helper_cache(tmp_path_factory):
    """Each of the many small projects would compile sanrig's C helpers again. All the workers share one folder."""
    base = tmp_path_factory.getbasetemp()
    session = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["SANRIG_HELPER_CACHE"] = str(session / "helper-cache")


@pytest.fixture(scope="session", autouse=True)
def guard(tmp_path_factory):
    """Every run of sanrig has to leave the user's files alone, and keep their secrets."""
    Guard.current = Guard(tmp_path_factory.getbasetemp())


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Start with the files that have slow tests, and end with the smallest, so that the workers finish together."""
    sizes = Counter(item.path for item in items)
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: (item.path not in slow, -sizes[item.path]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Where every tool has been installed, a skip would hide a test that never runs."""
    report = yield
    if report.skipped and os.environ.get("SANRIG_TESTS_MAY_NOT_SKIP") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"Only GPU tests may skip here: {report.longrepr}"
    return report
