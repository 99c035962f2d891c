"""Generated projects get the verdicts that ctest and pytest give them. SANRIG_TESTS_SEEDS=0:1000 tries more."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from engine.generate import CTestProject, pytest_module
from sanrig.project.tools import tool
from support import environment, needs_gtest, needs_header

SEEDS = range(*map(int, os.environ.get("SANRIG_TESTS_SEEDS", "0:25").split(":")))
CATCH2_V3 = os.environ.get("SANRIG_TESTS_CATCH2_V3", "")
BAD = {"failed", "crashed", "timeout", "not-run", "finding"}


def ctest_verdicts(native, report):
    """ctest's own JUnit file calls a test that could not run skipped, so its reason has to tell."""
    env = environment(ASAN_OPTIONS="detect_leaks=0")
    subprocess.run([tool("ctest"), "--test-dir", native, "--output-junit", report], env=env, capture_output=True)
    verdicts = {}
    for case in ElementTree.parse(report).iter("testcase"):
        skipped = case.find("skipped")
        is_skipped = case.get("status") == "disabled" or (skipped is not None and "SKIP_" in skipped.get("message"))
        verdicts[case.get("name")] = "skipped" if is_skipped else "passed" if case.get("status") == "run" else "failed"
    return verdicts


def disagreements(theirs, run):
    """sanrig knows of cases that are skipped inside a test that CTest passes, so it may call that one either."""
    ours = {name: set() for name in theirs}
    for name, status in run.statuses.items():
        ours[name if name in ours else name.partition("::")[0]].add(status)
    return {name: (theirs[name], own) for name, own in ours.items() if bool(own & BAD) != (theirs[name] == "failed")}


@pytest.mark.parametrize(
    "frameworks",
    [
        pytest.param(["gtest"], marks=needs_gtest, id="gtest"),
        pytest.param(
            ["gtest", "doctest", "catch2"],
            marks=[
                pytest.mark.slow,
                needs_header("doctest/doctest.h", "doctest-dev"),
                pytest.mark.skipif(not CATCH2_V3, reason="needs Catch2 v3's prefix in SANRIG_TESTS_CATCH2_V3"),
            ],
            id="all",
        ),
    ],
)
def test_against_ctest(project, tmp_path, frameworks):
    generated = [CTestProject(seed, frameworks) for seed in SEEDS]
    project.copy("scripted").write({"sanrig.toml": '[profile.asan]\noptimize = "0"'})
    for one in generated:
        for name, text in one.files.items():
            (project.path / name).parent.mkdir(exist_ok=True)
            (project.path / name).write_text(text)
    (project.path / "tests.cmake").write_text("\n".join(line for one in generated for line in one.lines))
    options = ("-D", f"FRAMEWORKS={';'.join(frameworks)}", "-D", f"Catch2_DIR={CATCH2_V3}/lib/cmake/Catch2")
    runs = [project.test(*options, "-j", jobs) for jobs in ("3", "1")]
    theirs = ctest_verdicts(next(project.path.glob(".sanrig/build/asan-*/native")), tmp_path / "ctest.xml")
    assert set(theirs.values()) == {"passed", "failed", "skipped"}
    for run in runs:
        assert disagreements(theirs, run) == {}
        assert (run.findings, run.report["problems"]) == ([], [])


EMPTY_PACKAGE = {
    "setup.py": "from setuptools import *\nsetup(name='e', packages=[], ext_modules=[Extension('e', ['e.c'])])",
    "e.c": "int e;",
}
RECORDER = """
import os

def pytest_runtest_logreport(report):
    if "VERDICTS" in os.environ and report.failed:
        with open(os.environ["VERDICTS"], "a", encoding="utf-8") as file:
            print(report.nodeid, file=file)
"""


def test_against_pytest(project, tmp_path):
    modules = {f"tests/test_{seed}.py": pytest_module(seed) for seed in SEEDS}
    project.write(EMPTY_PACKAGE | modules | {"tests/conftest.py": RECORDER})
    env = environment(VERDICTS=str(tmp_path / "failed"), PYTHONDONTWRITEBYTECODE="1")
    subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"], cwd=project.path, env=env, capture_output=True
    )
    theirs = set((tmp_path / "failed").read_text(encoding="utf-8").splitlines())
    assert theirs
    for jobs in ("3", "1"):
        run = project.test("-p", "debug", "-j", jobs)
        assert {name for name, status in run.statuses.items() if status in BAD} == theirs, run.output


def test_a_session_fixture_that_fails_in_its_teardown_fails_the_run_however_it_is_split(project):
    fixture = "import pytest\n@pytest.fixture(scope='session')\ndef f(): yield; raise OSError\ndef test_a(f): pass"
    project.write(EMPTY_PACKAGE | {"test_a.py": fixture, "test_b.py": "def test_b(): pass"})
    assert project.test("-p", "debug", "-j", "1").statuses == {
        "test_a.py::test_a": "passed",
        "test_b.py::test_b": "failed",
    }
    assert "failed" in project.test("-p", "debug", "-j", "2", "--isolate", "test").statuses.values()
