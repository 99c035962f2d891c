"""Programs that cannot list their cases still get a result for each."""

import pytest

from support import needs_header

BUGS = """
#include <stdlib.h>
static void* volatile sink;
static void lose(void) { for (int i = 0; i < 8; i++) sink = malloc(24); sink = 0; }
"""
CMOCKA = """
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>
static void passes(void** state) {}
static void fails(void** state) { fail(); }
static void leaks(void** state) { lose(); }
int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(passes), cmocka_unit_test(fails), cmocka_unit_test(leaks)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
"""
CHECK = """
#include <check.h>
START_TEST(passes) {} END_TEST
START_TEST(fails) { ck_abort(); } END_TEST
START_TEST(leaks) { lose(); } END_TEST
int main(void) {
  Suite* suite = suite_create("all");
  TCase *good = tcase_create("good"), *bad = tcase_create("bad");
  tcase_add_test(good, passes), tcase_add_test(bad, fails), tcase_add_test(bad, leaks);
  suite_add_tcase(suite, good), suite_add_tcase(suite, bad);
  tcase_set_timeout(good, 100), tcase_set_timeout(bad, 100);
  SRunner* runner = srunner_create(suite);
  srunner_run_all(runner, CK_NORMAL);
  int failed = srunner_ntests_failed(runner);
  srunner_free(runner);
  return failed;
}
"""
BOOST = """
#define BOOST_TEST_MODULE all
#define BOOST_TEST_DYN_LINK
#include <boost/test/unit_test.hpp>
BOOST_AUTO_TEST_SUITE(group)
BOOST_AUTO_TEST_CASE(passes) { BOOST_CHECK(true); }
BOOST_AUTO_TEST_CASE(fails) { BOOST_CHECK(false); }
BOOST_AUTO_TEST_CASE(leaks) { lose(); }
BOOST_AUTO_TEST_SUITE_END()
"""
# Unity has no Debian package, so this prints what it does.
UNITY = """
#include <stdio.h>
static void leaks(void) { lose(); }
int main(void) { leaks(); return puts("a.c:1:passes:PASS\\na.c:2:fails:FAIL: Expected 1\\na.c:3:leaks:PASS") > 0; }
"""


@pytest.mark.parametrize(
    ("source", "libraries", "names", "selects"),
    [
        pytest.param(CMOCKA, "cmocka", "passes fails leaks", False, marks=needs_header("cmocka.h", "libcmocka-dev")),
        pytest.param(
            CHECK, "check subunit m", "good:passes bad:fails bad:leaks", True, marks=needs_header("check.h", "check")
        ),
        pytest.param(
            BOOST,
            "boost_unit_test_framework",
            "group/passes group/fails group/leaks",
            True,
            marks=[needs_header("boost/test/unit_test.hpp", "libboost-test-dev"), pytest.mark.slow],
        ),
        (UNITY, "", "passes fails leaks", False),
    ],
    ids=["cmocka", "check", "boost", "unity"],
)
def test_each_case_has_its_result_and_its_findings(project, source, libraries, names, selects):
    file, language = ("a.cc", "CXX") if source is BOOST else ("a.c", "C")
    text = f"add_executable(a {file})\ntarget_link_libraries(a {libraries})\nadd_test(t a)"
    run = project.cmake(text, {file: BUGS + source}, language).test().expect(3)
    passes, fails, leaks = (f"t::{name}" for name in names.split())
    assert run.statuses == {"t": "finding", passes: "passed", fails: "failed", leaks: "finding"}
    assert run.blamed == {("leak", "lose", leaks)}
    if selects:
        assert project.test("-k", passes).expect(0).statuses == {"t": "passed", passes: "passed"}


def test_tap_cases_do_not_overrule_the_runner(project):
    source = '#include <stdio.h>\nint main(int n, char** v) { puts("1..3\\nok 1 - a\\nnot ok 2 - b\\nok 3 # SKIP"); return n - 1; }'  # noqa: E501
    run = (
        project.cmake("add_executable(a a.c)\nadd_test(lax a)\nadd_test(strict a 1)", {"a.c": source}).test().expect(1)
    )
    assert run.statuses == {
        "lax": "passed",
        "lax::a": "passed",
        "lax::3": "skipped",
        "strict": "failed",
        "strict::a": "passed",
        "strict::b": "failed",
        "strict::3": "skipped",
    }
    assert [entry["tests"] for entry in run.report["set_aside"]] == [["lax::b"]]


def test_a_baselined_finding_in_a_case_does_not_hide_that_the_program_fails(project):
    source = """
#include <stdio.h>
static void leaks(void) { lose(); }
int main(void) { leaks(); puts("a.c:1:leaks:PASS"); return getenv("TEARDOWN_FAILS") != 0; }
"""
    run = project.cmake("add_executable(a a.c)\nadd_test(t a)", {"a.c": BUGS + source}).test().expect(3)
    assert run.blamed == {("leak", "lose", "t::leaks")}
    project.sanrig("record", "baseline").expect(0)
    assert "FAILED t " in project.test(env={"TEARDOWN_FAILS": "1"}).expect(1).output
    project.test().expect(0)
    assert "<failure" not in (project.path / ".sanrig/report/junit.xml").read_text()
