"""A host that defeats a check gets exit 4 and a remedy, never a green run."""

import shutil

import pytest

from support import Project, needs
from support.zoo import zoo


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    """Its probes are cached, so each test also shows that a change of conditions is noticed."""
    project = zoo(Project(tmp_path_factory.mktemp("hosts")), "fine", "overflow", "leak")
    project.test("-k", "fine").expect(0)
    return project


@needs("strace")
def test_under_strace_leaks_cannot_be_checked(warm):
    strace = ("strace", "-f", "-qq", "-o", "/dev/null", "-e", "trace=none")
    assert "ptrace" in warm.test("-k", "fine", prefix=strace).expect(4).unchecked
    assert "Leaks" in warm.test("-k", "fine", "--leaks", "off", prefix=strace).expect(0).unchecked
    warm.test("-k", "overflow", prefix=strace).expect(3)


@needs("gdb")
def test_gdb_on_sanrig_itself_does_not_disturb_the_tests(warm):
    warm.test("-k", "leak", prefix=("gdb", "-q", "-batch", "-return-child-result", "-ex", "run", "--args")).expect(3)


def test_ulimit_v_is_explained(warm):
    run = warm.test("-k", "fine", prefix=("sh", "-c", 'ulimit -v 4000000; exec "$@"', "sh")).expect(4)
    assert "ulimit -v" in run.output


@pytest.mark.parametrize(
    "variables",
    [
        {"ASAN_OPTIONS": "exitcode=0:log_path=/dev/null:symbolize=0:print_summary=0"},
        {"LSAN_OPTIONS": "exitcode=0,log_path=stdout", "ASAN_OPTIONS": "abort_on_error=1 strip_path_prefix=/"},
        {"ASAN_OPTIONS": "verbosity=1:color=always:log_exe_name=1", "LD_PRELOAD": "libm.so.6"},
    ],
)
def test_the_users_variables_do_not_hide_findings(warm, variables):
    run = warm.test(env=variables).expect(3)
    assert run.blamed == {("heap-buffer-overflow", "overflow", "overflow"), ("leak", "leak", "leak")}
    assert run.statuses["fine"] == "passed"


def test_a_check_that_the_user_turned_off_is_listed(warm):
    assert "detect_leaks=0" in warm.test("-k", "leak", env={"ASAN_OPTIONS": "detect_leaks=0"}).expect(0).unchecked


def test_options_that_blind_the_sanitizer_are_not_green(warm):
    assert "ASAN_OPTIONS" in warm.test("-k", "overflow", env={"ASAN_OPTIONS": "poison_heap=0"}).expect(4).output


def test_malformed_options_are_named(warm):
    assert "ASAN_OPTIONS" in warm.test(env={"ASAN_OPTIONS": "detect_leaks"}).expect(2).output


def test_a_missing_runtime_names_the_package(project, tmp_path):
    compiler = tmp_path / "gcc"
    compiler.write_text('#!/bin/sh\ncase "$*" in *-fsanitize=*) set -- "$@" -lno_such_asan;; esac\nexec gcc "$@"\n')
    compiler.chmod(0o755)
    env = {"CC": str(compiler), "CXX": "g++"}
    assert "Install libgcc-" in zoo(project, "fine").test(env=env).expect(4).output
    assert "Install libgcc-" in project.sanrig("doctor", "-p", "asan", env=env).expect(4).output


def test_a_runtime_that_cannot_live_with_random_addresses_gets_fixed_ones(project, tmp_path):
    """Stands in for vm.mmap_rnd_bits=32, which only root may set, and for the whole machine."""
    (tmp_path / "fussy.h").write_text("""
        #include <stdio.h>
        #include <sys/personality.h>
        __attribute__((constructor)) static void fuss(void) {
          while (!(personality(0xffffffff) & ADDR_NO_RANDOMIZE)) fputs("AddressSanitizer:DEADLYSIGNAL\\n", stderr);
        }
    """)
    compiler = tmp_path / "gcc"
    compiler.write_text(
        f'#!/bin/sh\ncase "$*" in *-fsanitize=*) set -- "$@" -include {tmp_path}/fussy.h;; esac\nexec gcc "$@"\n'
    )
    compiler.chmod(0o755)
    zoo(project, "fine", "overflow")
    for _ in ("probed", "remembered"):
        run = project.test("--timeout", "20", env={"CC": str(compiler), "CXX": "g++"}).expect(3)
        assert run.statuses == {"fine": "passed", "overflow": "finding"}


@pytest.mark.parametrize("symbolizers", [["addr2line"], []])
def test_without_llvm_there_is_addr2line_and_without_that_a_note(project, tmp_path, symbolizers):
    (tmp_path / "bin").mkdir()
    for name in ("cc", "c++", "as", "ld", "ar", "sh", "uname", *symbolizers):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    run = zoo(project, "overflow").test(env={"PATH": str(tmp_path / "bin")}).expect(3)
    assert run.blamed == {("heap-buffer-overflow", "overflow" if symbolizers else None, "overflow")}
    assert ("install llvm" in run.unchecked) == (not symbolizers)


def test_deepbind_is_explained(project):
    source = """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        int main(void) { return !dlopen("libm.so.6", RTLD_NOW | RTLD_DEEPBIND); }
    """
    project.cmake("add_executable(a a.c)\nadd_test(a a)", {"a.c": source})
    assert "RTLD_DEEPBIND" in project.test().expect(4).output


def test_a_static_library_linked_twice_names_the_setting(project):
    text = """
        set(CMAKE_POSITION_INDEPENDENT_CODE ON)
        add_library(one SHARED table.c)
        add_executable(a a.c table.c)
        target_link_libraries(a -Wl,--no-as-needed one)
        add_test(a a)
    """
    project.cmake(text, {"table.c": "int table[4] = {1};", "a.c": "int main(void) { return 0; }"})
    assert "detect_odr_violation=1" in project.test().expect(3).output
    project.test(env={"ASAN_OPTIONS": "detect_odr_violation=1"}).expect(0)


def test_a_container_overflow_names_the_setting(project):
    source = """
        #define _GLIBCXX_SANITIZE_VECTOR 1
        #include <vector>
        int main(int n, char**) { std::vector<long> v; v.reserve(8); v.push_back(1); return v.data()[n + 2]; }
    """
    project.cmake("add_executable(a a.cc)\nadd_test(a a)", {"a.cc": source}, languages="CXX")
    assert "detect_container_overflow=0" in project.test().expect(3).output


@pytest.mark.slow
def test_doctor_shows_what_each_sanitizer_finds(project):
    output = project.sanrig("doctor").expect(0).output
    assert all(kind in output for kind in ("heap-buffer-overflow, leak", "signed-integer-overflow", "data-race"))
    assert not any(project.path.iterdir())
