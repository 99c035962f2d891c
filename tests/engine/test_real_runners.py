"""Generated projects get the verdicts that ctest and pytest give them. SANRIG_TESTS_SEEDS=0:1000 tries more."""

import json
import os
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from sanrig.build.tools import tool
from support import Project, environment, needs_gtest, needs_header
from support.generated_suites import CTestProject, pytest_module, pytest_project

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


UNITTEST = ("-m", "unittest", "tests.test_unittest")
EMPTY_PACKAGE = {
    "setup.py": "from setuptools import *\nsetup(name='e', packages=[], ext_modules=[Extension('e', ['e.c'])])",
    "e.c": """
        #include <Python.h>
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "e"};
        PyMODINIT_FUNC PyInit_e(void) { return PyModule_Create(&module); }
    """,
}
RECORDER = """
import json, os

def pytest_runtest_logreport(report):
    outcome = "passed" if report.when == "call" and hasattr(report, "wasxfail") and report.skipped else report.outcome
    if report.when == "call" or report.failed or (report.skipped and report.when != "teardown"):
        with open(os.environ["VERDICTS"], "a", encoding="utf-8") as file:
            print(json.dumps([report.nodeid, outcome]), file=file)

def pytest_collectreport(report):
    pytest_runtest_logreport(report)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("package")).write(EMPTY_PACKAGE)
    for profile in ("debug", "asan"):
        project.sanrig("build", "-p", profile).expect(0)
    return project


@pytest.fixture
def package(built):
    """Many generated projects share one build."""
    yield built
    for path in set(built.path.iterdir()) - {built.path / name for name in (".sanrig", *EMPTY_PACKAGE)}:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def plain_python(package, *arguments, **variables):
    python = next(package.path.glob(".sanrig/build/debug-*/env/bin/python"))
    env = environment(PYTHONPYCACHEPREFIX=str(python.parents[2] / "pycache"), **variables)
    return subprocess.run([python, *arguments], cwd=package.path, env=env, capture_output=True).returncode


def pytest_verdicts(package, scratch):
    """pytest's exit code, and the outcome of each test that it ran."""
    (scratch / "recorder.py").write_text(RECORDER)
    log = scratch / "verdicts"
    log.touch()
    code = plain_python(package, "-m", "pytest", "-p", "recorder", PYTHONPATH=str(scratch), VERDICTS=str(log))
    return code, dict(map(json.loads, log.read_text(encoding="utf-8").splitlines()))


def test_tests_against_pytest(package, tmp_path):
    package.write({f"tests/test_{seed}.py": pytest_module(seed) for seed in SEEDS})
    _, theirs = pytest_verdicts(package, tmp_path)
    assert set(theirs.values()) == {"passed", "failed", "skipped"}
    assert package.test("-p", "debug", "--no-build").statuses == theirs
    shards = package.test("-p", "debug", "--no-build", "-j", "3", "--isolate", "shard")
    failed = {name for name, outcome in theirs.items() if outcome == "failed"}
    assert {name for name, status in shards.statuses.items() if status in BAD} == failed, shards.output


@pytest.mark.parametrize("seed", SEEDS if "SANRIG_TESTS_SEEDS" in os.environ else SEEDS[:8])
def test_sessions_against_pytest(package, tmp_path, seed):
    """sanrig goes on where pytest stops early, and also runs what unittest's load_tests adds."""
    code, theirs = pytest_verdicts(package.write(pytest_project(seed)), tmp_path)
    if theirs.get("tests/test_broken.py") == "failed":  # sanrig then collects again without vendored folders
        theirs = {name: outcome for name, outcome in theirs.items() if not name.startswith("vendor/")}
    run = package.test("-p", "debug" if seed % 4 else "asan", "--no-build", "-j", "2")
    assert {name: run.statuses.get(name) for name in theirs} == theirs, run.output
    added = {name: status for name, status in run.statuses.items() if "::load_tests::" in name}
    if added:
        assert list(added.values()) == ["failed" if plain_python(package, *UNITTEST) else "passed"]
    if code == pytest.ExitCode.OK:
        assert run.statuses.keys() - added.keys() == theirs.keys()
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED) or "failed" in added.values():
        assert run.code in (1, 4), run.output
    else:
        assert run.code == (0 if "passed" in run.statuses.values() else 4), run.output


def test_a_session_fixture_that_fails_in_its_teardown_fails_the_run_however_it_is_split(package):
    fixture = "import pytest\n@pytest.fixture(scope='session')\ndef f(): yield; raise OSError\ndef test_a(f): pass"
    package.write({"test_a.py": fixture, "test_b.py": "def test_b(): pass"})
    options = ("-p", "debug", "--no-build", "-j", "2")
    assert package.test(*options).statuses == {"test_a.py::test_a": "passed", "test_b.py::test_b": "failed"}
    assert "failed" in package.test(*options, "--isolate", "test").statuses.values()
