"""MSVC's flags, given to clang-cl and lld-link."""

import re
import subprocess

import pytest

from sanrig.build.injection.launchers import policy
from sanrig.checkers import flag_set
from sanrig.inside.launcher.main import rewritten_for
from sanrig.settings import resolve_profile
from sanrig.toolchain.examples import EXAMPLES
from support import PROJECTS, ROOT
from support.msvc import SOURCES, import_library, make_libraries, needs_llvm
from support.wine import needs_wine

pytestmark = [pytest.mark.slow, needs_llvm]

CLANG_CL = ("--toolchain", ROOT / "tests/core/platforms/clang-cl.cmake")
IGNORED = re.compile("argument unused .*'/(Qspectre|fsanitize-address-use-after-return)'")  # known to clang-cl
DELAYING = """
add_executable(app app.c)
target_link_libraries(app ${CMAKE_SOURCE_DIR}/late.lib)
target_link_options(app PRIVATE /DELAYLOAD:%s)
"""
APP = """
__declspec(dllimport) int late(void);
void* __delayLoadHelper2(void* descriptor, void* slot) { return 0; }
int main(void) { return late(); }
"""


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    return {"INCLUDE": str(SOURCES / "include"), "LIB": str(make_libraries(tmp_path_factory.mktemp("sdk")))}


@pytest.mark.parametrize("profile", ["debug", "release", "asan"])
def test_the_table_for_msvc_is_accepted(profile, sdk, tmp_path):
    """The table for cl.exe itself. Neither tool may meet a flag that it does not know."""
    rules = policy(flag_set(resolve_profile(profile, {}), EXAMPLES["msvc"]), EXAMPLES["msvc"])

    def call(tool, *arguments):
        argv = [tool, *rewritten_for(tool, list(arguments), rules)]
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [line for line in (done.stdout + done.stderr).splitlines() if not IGNORED.search(line)]

    source = str(PROJECTS / "windows/grid.c")
    assert call("clang-cl-19", "/c", "/MD", "/ZI", "/RTC1", f"/I{sdk['INCLUDE']}", "/Fogrid.obj", "--", source) == []
    assert (b"__asan_init" in (tmp_path / "grid.obj").read_bytes()) == (profile == "asan")
    if profile != "asan":  # only link.exe adds ASan's libraries by itself
        assert call("lld-link-19", "/WX", "/dll", "/INCREMENTAL", f"/libpath:{sdk['LIB']}", "grid.obj") == []
        assert (tmp_path / "grid.pdb").is_file()


def test_msvc_checks_use_after_return_and_links_prebuilt_libraries():
    rules = policy(flag_set(resolve_profile("asan", {}), EXAMPLES["msvc"]), EXAMPLES["msvc"])
    arguments = rewritten_for("cl", ["/c", "a.cc"], rules)
    assert {"/fsanitize-address-use-after-return", "/D_DISABLE_VECTOR_ANNOTATION"} <= set(arguments)


@needs_wine
def test_a_release_build_runs_and_passes_the_audit(project, sdk, wine):
    run = project.copy("windows").test("-p", "release", *CLANG_CL, "-k", "passes", env=wine | sdk).expect(0)
    assert run.statuses == {"passes": "passed"}
    made = [
        path for path in project.path.glob(".sanrig/build/release-*/native/**/grid*") if path.suffix in (".exe", ".dll")
    ]
    assert len(made) == 2 and all(path.with_suffix(".pdb").is_file() for path in made)
    project.sanrig("audit", *made).expect(0)


@needs_wine
def test_only_a_cuda_dll_may_not_be_delay_loaded(project, sdk, wine):
    def build(dll):
        import_library(project.path / "late.lib", dll, ["late"])
        return project.cmake(DELAYING % dll, {"app.c": APP}).sanrig("build", "-p", "debug", *CLANG_CL, env=wine | sdk)

    refused = build("CuBLAS64_13.DLL").expect(4)
    assert "CuBLAS64_13.DLL" in refused.output and "thread_local" in refused.output
    assert not list(project.path.rglob("app.exe"))
    build("other.dll").expect(0)
