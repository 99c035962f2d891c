"""CTest's properties mean what they mean to ctest."""

import pytest

from support import Project
from support.zoo import zoo

PROPERTIES = r"""
function(check name script)
  add_test(NAME ${name} COMMAND sh -c "${script}")
  if(ARGN)
    set_tests_properties(${name} PROPERTIES ${ARGN})
  endif()
endfunction()
check(cleanup "test -f used && rm made used" FIXTURES_CLEANUP f)
check(user "test -f made && touch used" FIXTURES_REQUIRED f)
check(setup "sleep 0.2 && touch made" FIXTURES_SETUP f)
check(bad_setup "false" FIXTURES_SETUP g)
check(orphan "true" FIXTURES_REQUIRED g)
check(second "rm first" DEPENDS first)
check(first "sleep 0.2 && touch first")
foreach(n 1 2 3)
  check(lock${n} "mkdir held && sleep 0.1 && rmdir held" RESOURCE_LOCK disk)
endforeach()
check(serial "test ! -d held && sleep 0.2 && test ! -d held" RUN_SERIAL ON)
check(folder "test -f zoo.c" WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
check(variable "test $A = b-c" ENVIRONMENT A=b ENVIRONMENT_MODIFICATION A=string_append:-c)
check(slow "sleep 30" TIMEOUT 0.3)
check(matches "echo a{1}d && false" PASS_REGULAR_EXPRESSION "a{1}\\d")
check(misses "echo no" PASS_REGULAR_EXPRESSION yes)
check(complains "echo ERROR" FAIL_REGULAR_EXPRESSION "ERR.R")
check(skip_text "echo skipping" SKIP_REGULAR_EXPRESSION skipping)
check(skip_code "exit 77" SKIP_RETURN_CODE 77)
check(inverted "false" WILL_FAIL ON)
check(not_inverted "true" WILL_FAIL ON)
check(disabled "false" DISABLED ON)
check(lacks_file "true" REQUIRED_FILES absent.txt)
add_test(absent no-such-program)
set_tests_properties(abort PROPERTIES WILL_FAIL ON)
set_tests_properties(fine PROPERTIES LABELS quick)
set_tests_properties(user PROPERTIES LABELS slow)
"""
STATUSES = {
    "passed": "cleanup user setup second first lock1 lock2 lock3 serial folder variable matches inverted fine",
    "failed": "bad_setup misses complains not_inverted",
    "skipped": "skip_text skip_code disabled",
    "not-run": "orphan lacks_file absent",
    "timeout": "slow",
    "crashed": "abort",
}


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    return zoo(Project(tmp_path_factory.mktemp("ctest")), "fine", "abort", after=PROPERTIES)


def test_every_property_is_honoured(suite):
    expected = {name: status for status, names in STATUSES.items() for name in names.split()}
    assert suite.test("-j", "4").expect(1).statuses == expected


def test_a_selection_brings_its_fixtures(suite):
    assert set(suite.test("-k", "^(user|fine)$").expect(0).statuses) == {"setup", "user", "cleanup", "fine"}


def test_labels_select(suite):
    assert set(suite.test("-L", "quick|slow", "--exclude-label", "slow").expect(0).statuses) == {"fine"}


@pytest.mark.parametrize("pattern", ["disabled", "skip_code", "^(absent|fine)$", "nothing-has-this-name"])
def test_tests_that_did_not_run_are_not_green(suite, pattern):
    assert "Cannot vouch" in suite.test("-k", pattern).expect(4).output


def test_list_prints_only_ids(suite):
    process = suite.start("test", "--list", "-k", "lock", stderr=None)
    assert suite.finish(process).output.split() == ["lock1", "lock2", "lock3"]


def test_retries_mark_a_flaky_test_and_never_lose_a_finding(project):
    run = zoo(project, "fail_once a", "bug_once b").test("--retries", "2").expect(3)
    assert run.statuses == {"fail_once": "passed", "bug_once": "finding"}
    assert run.test("fail_once")["flaky"]


def test_without_retries_a_flaky_test_fails_and_repeat_keeps_the_worst(project):
    assert zoo(project, "fail_once a").test("--repeat", "3").expect(1).statuses == {"fail_once": "failed"}


def test_the_last_failed_run_first_and_fail_fast_stops_there(project):
    zoo(project, "fine", "fail", "read_input").test().expect(1)
    run = project.test("--fail-fast", "-j", "1").expect(1)
    assert run.statuses == {"fine": "not-run", "fail": "failed", "read_input": "not-run"}
    assert project.test("--rerun-failed").expect(1).statuses == {"fail": "failed"}


def test_a_circle_of_dependencies_is_named(project):
    after = "set_tests_properties(fine PROPERTIES DEPENDS fail)\nset_tests_properties(fail PROPERTIES DEPENDS fine)"
    assert "wait for each other" in zoo(project, "fine", "fail", after=after).test().expect(4).output


@pytest.mark.slow
def test_tests_that_clash_side_by_side_pass_as_under_plain_ctest(project):
    clash = 'sh -c "mkdir held && sleep 2 && rmdir held"'
    zoo(project, "fail", "fail_once a", "fine", after=f"add_test(one {clash})\nadd_test(two {clash})")
    run = project.test("-j", "5").expect(1)
    assert [name for name, status in run.statuses.items() if status != "passed"] == ["fail", "fail_once"]
    assert any(entry["kind"] == "clash" and "RESOURCE_LOCK" in entry["reason"] for entry in run.report["set_aside"])


def test_a_property_that_sanrig_does_not_model_is_left_to_ctest(project):
    after = """
        add_test(NAME polite COMMAND sh -c "trap 'touch told; exit' USR1; sleep 30 & wait")
        set_tests_properties(polite PROPERTIES TIMEOUT 1 TIMEOUT_SIGNAL_NAME SIGUSR1)
        set_tests_properties(fine overflow PROPERTIES RESOURCE_GROUPS gpus:1)
    """
    run = zoo(project, "fine", "overflow", after=after).test().expect(3)
    assert run.statuses == {"fine": "passed", "overflow": "finding", "polite": "timeout"}
    assert list(project.path.glob(".sanrig/build/*/native/told"))


def test_tests_that_a_script_computes_are_listed_in_each_run(project):
    script = """
        file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/list.txt codes)
        foreach(code ${codes})
          add_test(exits_${code} sh -c "./t && exit ${code}")
        endforeach()
    """
    text = "add_executable(t t.c)\nset_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES ${CMAKE_SOURCE_DIR}/list.cmake)"
    project.cmake(text, {"t.c": "int main() {}", "list.cmake": script, "list.txt": "0\n"}).test().expect(0)
    run = project.write({"list.txt": "0\n1\n"}).test().expect(1)
    assert run.statuses == {"exits_0": "passed", "exits_1": "failed"}


def test_commands_around_the_tests_are_not_lost_with_a_broken_script(project):
    custom = "set(CTEST_CUSTOM_POST_TEST false)\nno_such_command()"
    text = "add_executable(t t.c)\nadd_test(t t)\nconfigure_file(CTestCustom.cmake . COPYONLY)"
    run = project.cmake(text, {"t.c": "int main() {}", "CTestCustom.cmake": custom}).test().expect(4)
    assert "CTestCustom.cmake" in run.output
