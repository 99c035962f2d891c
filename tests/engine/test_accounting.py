"""Nothing that a real process shows, or fails to show, leaves a run green."""

import json
import os
import subprocess
import sys

import pytest

from support import Project, environment, needs_gtest

EXITS = r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
const char* __lsan_default_options(void) { return "detect_leaks=0"; }
int __lsan_is_turned_off(void) { return 1; }
static void* volatile sink;
static void lose(void) { for (int i = 0; i < 8; i++) sink = malloc(24); sink = 0; }
static int overflow(void) { char* volatile block = malloc(8); return block[8]; }
int main(int argc, char** argv) {
  const char* mode = argv[1];
  if (!strcmp(mode, "overflow")) return overflow();
  if (!strcmp(mode, "fine")) return 0;
  if (!strcmp(mode, "raw")) syscall(SYS_exit_group, 0);
  if (!strcmp(mode, "forks")) {
    char* kept = strdup(mode);
    if (!fork()) _exit(0);
    wait(0);
    free(kept);
    return 0;
  }
  if (!strcmp(mode, "garbles")) {
    char path[4096];
    snprintf(path, sizeof path, "%s/sanitizer.1", getenv("SANRIG_LOGS"));
    return dprintf(creat(path, 0666), "==1==FATAL: NewSanitizer: something new\n") < 0;
  }
  if (!strcmp(mode, "child") && fork()) return wait(0) < 0;
  lose();
  if (!strcmp(mode, "quick_exit")) quick_exit(0);
  if (!strcmp(mode, "_exit") || !strcmp(mode, "child")) _exit(0);
  return !strcmp(mode, "fails");
}
"""
TESTS = """
add_executable(a a.c)
foreach(mode returns _exit quick_exit child fails raw forks garbles fine)
  add_test(${mode} a ${mode})
endforeach()
add_test(NAME bare COMMAND sh -c "env -i $<TARGET_FILE:a> overflow 2>/dev/null; true")
add_test(NAME off COMMAND sh -c "LSAN_OPTIONS=detect_leaks=0 $<TARGET_FILE:a> returns")
add_test(NAME twice COMMAND sh -c "(sleep 1; echo '==1==ERROR: AddressSanitizer: heap-use-after-free' >> $SANRIG_LOGS/sanitizer.1) >/dev/null 2>&1 & echo '==1==WARNING: early' > $SANRIG_LOGS/sanitizer.1")
add_test(NAME after_twice COMMAND sh -c "sleep 3 && $<TARGET_FILE:a> fine")
set_tests_properties(after_twice PROPERTIES DEPENDS twice)
"""  # noqa: E501


@pytest.fixture(scope="module")
def exits(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("exits")).cmake(TESTS, {"a.c": EXITS})


def test_the_leak_check_is_made_on_every_way_out_whatever_the_program_says(exits):
    run = exits.test("-k", "^(returns|_exit|quick_exit|child|fails|forks)$").expect(3)
    assert run.blamed == {("leak", "lose", "_exit", "child", "fails", "quick_exit", "returns")}
    assert [run.test(name)["own_status"] for name in ("returns", "fails")] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("name", "words"),
    [("raw", "without its leak check"), ("off", "turned its own leak check off"), ("garbles", "cannot read")],
)
def test_what_cannot_be_proved_is_not_clean(exits, name, words):
    assert words in exits.test("-k", f"^({name}|fine)$").expect(4).output


def test_a_child_with_no_environment_and_no_stderr_is_heard(exits):
    (finding,) = exits.test("-k", "bare|fine").expect(3).findings
    assert (finding["tests"], finding["invocation"]["arguments"]) == (["bare"], ["overflow"])


def test_by_hand_a_program_reports_as_usual(exits):
    exits.sanrig("build").expect(0)
    program = next(exits.path.glob(".sanrig/build/asan-*/native/a"))
    assert (
        "heap-buffer-overflow" in subprocess.run([program, "overflow"], env={}, capture_output=True, text=True).stderr
    )


def test_a_log_that_grows_after_its_test_is_read_again(exits):
    run = exits.test("-k", "twice").expect(3)
    assert [(finding["kind"], finding["tests"]) for finding in run.findings] == [("heap-use-after-free", ["twice"])]
    assert "runtime-warning" in {entry["kind"] for entry in run.report["set_aside"]}


def test_a_suppressed_leak_is_set_aside_and_counted(exits, tmp_path):
    (tmp_path / "rules").write_text("leak:lose")
    run = exits.test("-k", "returns", "--suppressions", tmp_path / "rules").expect(0)
    assert [entry["kind"] for entry in run.report["set_aside"]] == ["suppressed"]
    assert "Set aside: 1 suppressed" in run.output


def test_a_symbolizer_that_fails_loses_no_report(exits, tmp_path):
    (tmp_path / "llvm-symbolizer").write_text("#!/bin/sh\necho broken >&2; exit 9")
    (tmp_path / "llvm-symbolizer").chmod(0o755)
    run = exits.test("-k", "returns", env={"PATH": f"{tmp_path}{os.pathsep}{environment()['PATH']}"}).expect(3)
    assert "llvm-symbolizer failed" in run.output


@pytest.mark.parametrize("redirection", ["| head -1", ">&-"])
def test_a_reader_that_has_gone_loses_no_finding(exits, redirection):
    (exits.path / ".sanrig/report/report.json").unlink(missing_ok=True)
    exits.shell(f"{{ sanrig test -k returns 2>errors; echo $? >code; }} {redirection}")
    assert ((exits.path / "code").read_text(), (exits.path / "errors").read_text()) == ("3\n", "")
    assert json.loads((exits.path / ".sanrig/report/report.json").read_text())["findings"]


def test_an_internal_error_cannot_vouch_and_leaves_a_report(exits):
    script = "import sanrig.commands, sanrig.execute.executor as e; e.Executor.run = None; sanrig.commands.main()"
    process = subprocess.Popen(
        [sys.executable, "-c", script, "test"], cwd=exits.path, env=environment(), stdout=subprocess.PIPE, text=True
    )
    run = exits.finish(process).expect(4)
    assert "Internal error" in run.report["problems"][0]["message"]
    assert "TypeError" in (exits.path / ".sanrig/report/logs/internal-error.txt").read_text()


@needs_gtest
def test_a_suppressed_report_excuses_no_abort_and_a_stuck_server_no_run(project):
    source = """
        #include <gtest/gtest.h>
        #include <unistd.h>
        #include <fstream>
        static bool IsServer() {
          std::ifstream file("/proc/self/environ");
          return std::string(std::istreambuf_iterator<char>(file), {}).find("SANRIG_FORK_SERVER") != std::string::npos;
        }
        static const bool stalls = IsServer() && sleep(1000);
        volatile int big = 2147483647;
        TEST(A, Overflows) { big = big + 1; }
        TEST(A, Spoils) { atexit(abort); }
        TEST(B, One) {} TEST(B, Two) {} TEST(B, Three) {} TEST(B, Four) {}
    """
    text = "find_package(GTest)\nadd_executable(a a.cc)\ntarget_link_libraries(a GTest::gtest_main)\nadd_test(t a)"
    project.cmake(text, {"a.cc": source, "rules": "signed-integer-overflow:a.cc"}, languages="CXX")
    run = project.test("-p", "ubsan", "--suppressions", "rules", "-k", "A", "--timeout", "3").expect(1)
    assert run.statuses == {"t::A.Overflows": "passed", "t::A.Spoils": "crashed"}
    project.test("-p", "ubsan", "-k", "B", "--isolate", "test", "--timeout", "3").expect(0)
