"""Windows programs, built here with MinGW's libraries and run under Wine."""

import subprocess

import pytest

from support import ROOT, Project, environment, needs
from support.wine import COMPILER_RT, WINDOWS_PYTHON, needs_windows_tools, needs_wine

pytestmark = [pytest.mark.slow, needs_wine]

MINGW = ("--toolchain", ROOT / "cmake/toolchains/mingw-x86_64.cmake")
CLANG = ("--toolchain", ROOT / "tests/core/platforms/clang-mingw.cmake")


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("grid")).copy("windows")


@pytest.fixture(scope="module")
def plain(grid, wine):
    return grid.test("-p", "debug", *MINGW, env=wine).expect(1)


def test_programs_find_their_dlls_and_get_their_arguments(plain):
    assert (plain.statuses["passes"], plain.statuses["quotes"]) == ("passed", "passed")


@pytest.mark.parametrize(
    ("test", "status", "words"),
    [
        ("follows_null", "crashed", "0xC0000005 (access violation)"),
        ("divides", "crashed", "0xC0000094 (integer division by zero)"),
        ("traps", "crashed", "0xC000001D (illegal instruction)"),
        ("fails", "failed", "53"),
        ("hangs", "timeout", ""),
    ],
)
def test_each_ending_has_its_status(plain, test, status, words):
    assert plain.statuses[test] == status
    assert words in plain.test(test)["note"]


@pytest.mark.usefixtures("plain")
def test_a_missing_dll_is_named(grid, wine):
    next(grid.path.glob(".sanrig/build/debug-*/native/**/grid.dll")).unlink()
    run = grid.test("-p", "debug", *MINGW, "--no-build", "-k", "passes", env=wine).expect(4)
    assert "grid_test.exe cannot start (0xC0000135): grid.dll, which grid_test.exe needs, was not found" in run.output
    assert run.statuses == {"passes": "not-run"}


def test_a_sanitizer_that_the_compiler_lacks_is_never_green(grid, wine):
    assert "gcc has no address sanitizer for Windows" in grid.test(*MINGW, env=wine).expect(4).output


@needs_windows_tools
@needs("clang-19", "ld.lld-19")
@pytest.mark.usefixtures("room_for_asan")
def test_an_overflow_is_a_finding_with_its_line(grid, wine):
    env = wine | {"WINDOWS_COMPILER_RT": str(COMPILER_RT), "WINEPATH": str(WINDOWS_PYTHON)}
    run = grid.test(*CLANG, "-j", "1", "-k", "passes|overflows", env=env).expect(3)
    assert run.statuses == {"passes": "passed", "overflows": "finding"}
    (finding,) = run.findings
    assert finding["kind"] == "heap-buffer-overflow"
    assert finding["location"] == {"file": "grid.c", "line": 5, "function": "grid_cell"}
    assert "no LeakSanitizer on windows" in run.unchecked

    again = subprocess.run(finding["reproduce"], shell=True, cwd=grid.path, env=environment(**env), capture_output=True)
    assert again.returncode == 3
