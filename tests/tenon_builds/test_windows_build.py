"""tenon, built with MinGW and run under Wine."""

import os

import pytest

from support.wine import needs_wine, shared_prefix

from .copies import UNITY, as_cmake_project, copy_tenon, places, run

pytestmark = [pytest.mark.slow, needs_wine]

PLANTED_LEAK = """
int planted_leak(int, char**) {
  std::memset(make_allocator()->allocate(100), 0, 100);
  return 0;
}
"""


@pytest.fixture(scope="module")
def wine(pytestconfig):
    return shared_prefix(pytestconfig)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = copy_tenon(tmp_path_factory.mktemp("windows"))
    with (folder / "csrc/tests/allocator_test.cc").open("a") as tests:
        tests.write(PLANTED_LEAK)
    return as_cmake_project(folder)


@pytest.fixture(scope="module")
def verdict(project, wine):
    toolchain = project.path / "cmake/toolchains/mingw-x86_64.cmake"
    return project.test("-p", "debug", "--toolchain", toolchain, "-D", UNITY, env=wine)


def test_native_tests_pass(verdict):
    others = {test: status for test, status in verdict.statuses.items() if test != "planted_leak"}
    assert len(others) >= 20
    assert set(others.values()) == {"passed"}


def test_a_leak_is_found_through_the_leak_log(verdict):
    verdict.expect(3)
    assert verdict.statuses["planted_leak"] == "finding"
    assert places(verdict) == {("leak", "allocator_test.cc")}
    innermost, caller, *_ = verdict.findings[0]["stacks"][0]["frames"]
    assert (innermost["function"].partition("(")[0], caller["function"]) == ("planted_leak", "main")


@pytest.mark.usefixtures("verdict")
def test_the_etw_provider_is_registered_and_unregistered(project, wine):
    """Wine has no trace sessions, but it logs the calls."""
    program = next(project.path.rglob("bin/tenon_tests.exe"))
    env = os.environ | wine | {"WINEDEBUG": "-all,warn+ntdll,fixme+ntdll"}
    log = run("wine", program, "session_runs_a_perceptron", env=env)
    assert 0 <= log.find("EtwEventRegister ({6f1d3c52-8b47-4e0a-9d35-2ac471e85b90}") < log.rfind("EtwEventUnregister")
