"""For each of tenon's lifetime rules, sanrig passes tenon and catches the bug that the rule forbids."""

import shutil
from pathlib import Path

import pytest

from support import needs

from .copies import as_cmake_project, copy_tenon, patched, places

pytestmark = [pytest.mark.slow, needs("c++")]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = copy_tenon(tmp_path_factory.mktemp("lifetime"))
    shutil.copytree(Path(__file__).parent / "lifetime", folder / "csrc", dirs_exist_ok=True)
    return as_cmake_project(folder)


@pytest.fixture
def check(project):
    return lambda profile, tests: project.test("-p", profile, "-k", tests)


def test_sanitizer_builds_bypass_the_arena(check):
    verdict = check("asan", "_by_default").expect(3)
    assert verdict.statuses == {"leak_by_default": "finding", "overrun_by_default": "finding"}
    assert ("heap-buffer-overflow", "careless_kernels.cc") in places(verdict)
    assert "leak" in {kind for kind, _ in places(verdict)}


def test_the_same_bugs_go_unseen_in_the_arena(check):
    verdict = check("asan", "_in_the_arena").expect(0)
    assert verdict.statuses == {"leak_in_the_arena": "passed", "overrun_in_the_arena": "passed"}
    assert "Arena::allocate" in verdict.unchecked


def test_the_pool_check_finds_them_there(project):
    verdict = project.test("--pools", "-E", "_by_default").expect(3)
    assert verdict.blamed == {
        ("leak", "forget_scratch", "leak_in_the_arena"),
        ("heap-buffer-overflow", "write_scratch", "overrun_in_the_arena"),
    }


@pytest.mark.parametrize(
    ("profile", "kinds"), [("asan", {"heap-use-after-free"}), ("tsan", {"data-race", "heap-use-after-free"})]
)
def test_a_callback_that_outlives_its_owner(project, check, profile, kinds):
    check(profile, "subscription").expect(0)
    with patched(project.path / "csrc/core/trace.cc", {"subscriber_->gate.close();": ""}):
        verdict = check(profile, "subscription_waits_for_calls_in_flight").expect(3)
    assert places(verdict) & {(kind, "trace_test.cc") for kind in kinds}


def test_the_leak_log_finds_leaks_without_lsan_even_in_the_arena(check):
    verdict = check("release", "leak_in_the_arena|thread_ends_after").expect(3)
    assert verdict.statuses == {"leak_in_the_arena": "finding", "thread_ends_after_the_device_runtime": "passed"}
    assert places(verdict) == {("leak", "careless_kernels.cc")}


def test_a_leak_checker_whose_ledger_is_torn_down_first(project, check):
    check("asan", "kernel_returns_its_scratch").expect(0)
    ordinary_static = {
        "static Ledger* const immortal = new Ledger;\n  return *immortal;": "static Ledger mortal;\n  return mortal;",
        "const std::string& prefix = ledger().log_prefix;": "",
        "~LogAtShutdown() {": "~LogAtShutdown() { const std::string& prefix = ledger().log_prefix;",
    }
    with patched(project.path / "csrc/core/leak_log.cc", ordinary_static):
        verdict = check("asan", "kernel_returns_its_scratch").expect(3)
    assert places(verdict) == {("heap-use-after-free", "leak_log.cc")}


def test_a_thread_that_calls_the_device_after_its_runtime_shut_down(project, check):
    check("asan", "thread").expect(0)
    with patched(project.path / "csrc/core/device.cc", {"if (!pass) return;": ""}):
        verdict = check("asan", "thread_ends_after_the_device_runtime").expect(3)
    assert places(verdict) == {("heap-use-after-free", "device_test.cc")}
