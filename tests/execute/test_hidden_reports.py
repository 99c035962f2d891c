"""Ways in which a test hides a sanitizer's report from its runner."""

import pytest

from support import each_compiler
from support.zoo import zoo

HIDING = """
add_test(NAME regex COMMAND zoo overflow)
set_tests_properties(regex PROPERTIES PASS_REGULAR_EXPRESSION started)
add_test(NAME will_fail COMMAND zoo overflow)
set_tests_properties(will_fail PROPERTIES WILL_FAIL ON)
add_test(NAME skip_code COMMAND zoo overflow)
set_tests_properties(skip_code PROPERTIES SKIP_RETURN_CODE 1)
add_test(NAME pipe COMMAND sh -c "$<TARGET_FILE:zoo> overflow 2>/dev/null | cat")
add_test(NAME options COMMAND zoo overflow)
set_tests_properties(options PROPERTIES ENVIRONMENT "ASAN_OPTIONS=log_path=/dev/null;LSAN_OPTIONS=exitcode=0")
add_test(NAME wrapper COMMAND ${CMAKE_COMMAND} -E env ASAN_OPTIONS=exitcode=0:log_path=x $<TARGET_FILE:zoo> overflow)
add_test(NAME script COMMAND sh -c "ASAN_OPTIONS=exitcode=0 LSAN_OPTIONS= $<TARGET_FILE:zoo> overflow")
"""


@each_compiler
def test_one_bug_behind_every_disguise_is_one_finding(project, compiler):
    run = zoo(project, "in_child", "fine", after=HIDING).test(env=compiler).expect(3)
    guilty = ("in_child", "options", "pipe", "regex", "script", "skip_code", "will_fail", "wrapper")
    assert run.blamed == {("heap-buffer-overflow", "overflow", *guilty)}
    assert run.statuses["fine"] == "passed"


@each_compiler
@pytest.mark.parametrize("profile", ["ubsan", "asan-ubsan"])
def test_undefined_behaviour_that_recovers_is_found(project, compiler, profile):
    hidden = 'add_test(NAME hidden COMMAND sh -c "$<TARGET_FILE:zoo> signed_overflow 2>/dev/null")'
    run = zoo(project, "signed_overflow", after=hidden).test("-p", profile, env=compiler).expect(3)
    assert run.statuses == {"signed_overflow": "finding", "hidden": "finding"}
    assert {(f["kind"], f["location"]["file"]) for f in run.findings} == {("signed-integer-overflow", "zoo.c")}


@each_compiler
def test_a_race_is_found(project, compiler):
    run = zoo(project, "race", "fine").test("-p", "tsan", env=compiler).expect(3)
    assert run.blamed == {("data-race", "count", "race")}


@each_compiler
def test_lsan_finds_leaks_without_instrumentation(project, compiler):
    run = zoo(project, "leak", "overflow").test("-p", "lsan", "-k", "leak", env=compiler).expect(3)
    assert run.blamed == {("leak", "leak", "leak")}
    assert b"__asan_report" not in next(project.path.glob(".sanrig/build/lsan-*/native/zoo")).read_bytes()


def test_a_report_from_a_process_that_outlives_its_test_is_found(project):
    after = """
        add_test(NAME trigger COMMAND sh -c "touch go; sleep 1")
        set_tests_properties(trigger PROPERTIES DEPENDS late_bug)
    """
    assert zoo(project, "late_bug go", after=after).test().expect(3).blamed == {
        ("heap-use-after-free", "use_after_free", "late_bug")
    }


def test_the_finding_shows_its_line_and_reproduces(project):
    run = zoo(project, "long_copy", "fine").test().expect(3)
    (finding,) = run.findings
    source = (project.path / "zoo.c").read_text().splitlines()
    assert "memcpy(copy" in source[finding["location"]["line"] - 1]  # not the interceptor's own frame
    assert run.output.count("memcpy(copy") == 1
    assert project.shell(finding["reproduce"]) == 3


def test_an_id_survives_edits_checkouts_and_profiles(project, tmp_path):
    first = zoo(project, "overflow", "leak").test().expect(3)
    moved = zoo(type(project)(tmp_path / "elsewhere"), "overflow", "leak")
    (moved.path / "zoo.c").write_text("\n\n// moved down\n" + (moved.path / "zoo.c").read_text())
    second = moved.test("-p", "asan", "-p", "asan-ubsan").expect(3)
    assert [f["id"] for f in first.findings] == [f["id"] for f in second.findings]
    assert second.findings[0]["profiles"] == ["asan", "asan-ubsan"]


def test_distinct_leaks_through_one_allocator_stay_apart_and_a_cycle_is_one(project):
    source = """
        #include <stdlib.h>
        static void* volatile sink;
        __attribute__((noinline)) void* xmalloc(size_t size) { return malloc(size); }
        __attribute__((noinline)) void parse(void) { for (int i = 0; i < 8; i++) sink = xmalloc(10); }
        __attribute__((noinline)) void render(void) { for (int i = 0; i < 8; i++) sink = xmalloc(20); }
        __attribute__((noinline)) void ring(void) {
          void** a = malloc(8);
          void** b = malloc(8);
          *a = b, *b = a, sink = a;
        }
        int main(int argc, char** argv) {
          if (argc > 1) for (int i = 0; i < 8; i++) ring(); else parse(), render();
          sink = 0;
        }
    """
    project.cmake("add_executable(a a.c)\nadd_test(two a)\nadd_test(cycle a x)", {"a.c": source})
    findings = project.test().expect(3).findings
    assert sorted((f["location"]["function"], *f["tests"]) for f in findings) == [
        ("parse", "two"),
        ("render", "two"),
        ("ring", "cycle"),
    ]


def test_a_leak_through_the_c_library_is_traced_to_the_project(project):
    source = """
        #define _GNU_SOURCE
        #include <stdio.h>
        __attribute__((noinline)) void describe(void) {
          char* text;
          for (int i = 0; i < 8; i++) asprintf(&text, "%d", i);
        }
        int main(void) { describe(); }
    """
    project.cmake("add_executable(a a.c)\nadd_test(a a)", {"a.c": source})
    assert project.test().expect(3).blamed == {("leak", "describe", "a")}
