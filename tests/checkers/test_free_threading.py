"""TSan on a stock free-threaded CPython."""

import shutil

import pytest

from support import Project, needs

pytestmark = [pytest.mark.slow, needs("python3.14t")]
TSAN = ("-p", "tsan", "--python", shutil.which("python3.14t"))


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("cells")).copy("free_threaded")


def test_the_interpreters_locks_are_seen_and_races_are_found(cells):
    run = cells.test(*TSAN).expect(3)
    assert [finding["kind"] for finding in run.findings] == ["data-race"] * 4
    assert run.statuses == {name: "finding" if "_race_" in name else "passed" for name in run.statuses}
    assert ("data-race", "copy", "tests/test_cells.py::test_race_in_memcpy") in run.blamed
    assert "--parallel-threads" in run.unchecked


def test_each_test_can_run_in_several_threads(cells):
    run = cells.test(*TSAN, "-k", "one_thread", "--parallel-threads", "3").expect(3)
    assert run.blamed == {("data-race", "count_call", "tests/test_cells.py::test_one_thread")}
    assert "--parallel-threads 3" in run.findings[0]["reproduce"]
