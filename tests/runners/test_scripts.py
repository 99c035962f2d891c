"""Each program that a Makefile, a script or a build starts is watched."""

import pytest

from support import Project, needs, needs_gtest
from support.builds import OVERFLOW, STACK
from support.generated_builds import ACTOR

pytestmark = needs("make")


def test_binaries_have_their_lines_though_found_by_a_relative_path_and_then_replaced(project):
    makefile = """check:
\t$(CC) -shared -fPIC stack.c -o libstack.so
\t$(CC) use.c -L. -lstack -o use
\t-LD_LIBRARY_PATH=. ./use 5
\tsleep 0.1; echo "int main(void) {}" | $(CC) -xc - -o use; rm libstack.so
"""
    run = project.write(STACK | {"Makefile": makefile}).test().expect(3)
    assert run.blamed == {(*OVERFLOW, "use 5")}
    assert "use.c" in [frame["file"] for frame in run.findings[0]["stacks"][0]["frames"]]


GOALS = """actor: actor.c
check: actor
\t./actor first 0 hello
\t! ./actor refuses 1
\t./actor writes write
\t$(MORE)
"""


@pytest.fixture(scope="module")
def acting(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("scripts") / "acting").write({"Makefile": GOALS, "actor.c": ACTOR})


def with_line(project, line, *options, **env):
    """Through the environment, so that nothing is built again."""
    return project.test(*options, env={"MORE": line, **env})


def test_each_program_is_a_test_and_the_runner_decides_what_is_a_failure(acting):
    run = with_line(acting, "").expect(0)
    assert run.statuses == dict.fromkeys(["actor first 0 hello", "actor refuses 1", "actor writes write"], "passed")
    assert [entry["tests"] for entry in run.report["set_aside"]] == [["actor refuses 1"]]
    run = with_line(acting, "./actor last _exit why").expect(1)
    last = run.test("actor last _exit why")
    assert (last["status"], last["note"], last["output"]) == ("failed", "exited with code 3", "why\n")
    assert run.statuses["actor refuses 1"] == "passed", "Make was content with its line"
    assert with_line(acting, "./actor last 0 | grep absent").expect(1).statuses["make check"] == "failed"


def test_a_report_keeps_no_later_program_from_running(acting):
    loop = "for deed in overflow leak; do ./actor in-loop $$deed || exit 1; done"
    run = with_line(acting, loop).expect(3)
    assert {finding["tests"][0] for finding in run.findings} == {"actor in-loop overflow", "actor in-loop leak"}
    assert "make check" not in run.statuses


def test_a_selection_skips_the_other_programs_unless_the_runner_needs_them(acting, tmp_path):
    starts = tmp_path / "starts"
    acting.write({"other.sh": "./actor a write && ./actor b overflow"})
    run = acting.test("--test-command", "sh other.sh", "-k", "^actor b", env={"STARTS": str(starts)}).expect(3)
    assert (run.statuses, starts.read_text()) == ({"actor b overflow": "finding"}, "b\n")
    assert with_line(acting, "./actor reads read", "-k", "reads").expect(0).statuses["actor reads read"] == "passed"
    assert "no program that matches" in acting.test("--test-command", "sh other.sh", "-k", "typo").expect(4).output


def test_a_known_finding_does_not_cover_for_a_failed_step(acting, tmp_path):
    options = ("--baseline", tmp_path / "known.toml")
    with_line(acting, "./actor known leak").expect(3)
    acting.sanrig("record", "baseline", *options).expect(0)
    with_line(acting, "./actor known leak", *options).expect(0)
    with_line(acting, "./actor known leak; false", *options, "-E", "first").expect(1)


def test_a_finding_that_needs_an_earlier_program_is_reproduced_with_it(acting):
    command = "./actor a write; if test -e written; then ./actor b leak; fi; ./actor c overflow $(mktemp -u)"
    needy, alone = sorted(acting.test("--test-command", command).expect(3).findings, key=lambda f: f["tests"])
    assert ("-k" in needy["reproduce"], "-k" in alone["reproduce"]) == (False, True)
    assert alone["tests"] == ["actor c overflow TMP"]
    assert acting.shell(needy["reproduce"]) == 3


def test_a_second_run_gets_the_sources_that_the_first_has_changed(acting):
    acting.write({"once": "fresh"})
    flag = acting.path.parent / "flag"
    command = f"grep fresh once && echo used > once && ./actor a 0 && {{ test -e {flag} || ! touch {flag}; }}"
    acting.test("--test-command", command, "--retries", "1").expect(0)


def test_limits_and_retries(project):
    source = """
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        int main(int argc, char** argv) {
          if (argc > 1 && argv[1][0] == 'b') memset(argv[0] = malloc(400 << 20), 1, 400 << 20);
          return argc > 1 ? pause() : access("flag", F_OK) != 0;
        }
    """
    makefile = "t: t.c\ncheck:\n\t-./t hangs\n\t-./t big\nunittest:\n\t./t\n"
    run = project.write({"Makefile": makefile, "t.c": source}).test("--timeout", "3", "--max-rss", "200").expect(1)
    assert run.statuses == {"t hangs": "timeout", "t big": "crashed", "t": "failed"}
    flag = project.path.parent / "flag"
    flaky = f"cp {flag} . 2>/dev/null; touch {flag}; ./t"
    assert project.test("--test-command", flaky, "--retries", "1").expect(0).test("t")["flaky"]


@needs_gtest
def test_googletest_cases_and_death_tests(project):
    source = """
        #include <gtest/gtest.h>
        void* volatile sink;
        TEST(Some, Dies) { EXPECT_DEATH(*(volatile int*)sink = 1, ""); }
        TEST(Some, Leaks) { sink = new int; sink = nullptr; }
    """
    project.write({"Makefile": "LDLIBS = -lgtest_main -lgtest\nunit: unit.cc\ncheck:\n\t./unit\n", "unit.cc": source})
    run = project.test().expect(3)
    assert [(finding["kind"], finding["tests"]) for finding in run.findings] == [("leak", ["unit::Some.Leaks"])]
    assert project.test("-k", "Some.Dies").expect(0).statuses == {"unit": "passed", "unit::Some.Dies": "passed"}


def test_the_build_is_watched_and_only_a_generators_leak_is_set_aside(project):
    commands = """
        add_executable(actor actor.c)
        add_custom_command(OUTPUT made.c COMMAND actor gen leak "int main() {}" > made.c DEPENDS actor VERBATIM)
        add_executable(made made.c)
        add_test(made made)
        if(DEED)
          add_custom_command(TARGET made POST_BUILD COMMAND actor self-test ${DEED})
        endif()
    """
    project.cmake(commands, {"actor.c": ACTOR})
    for _ in range(2):
        assert [entry["kind"] for entry in project.test().expect(0).report["set_aside"]] == ["generator-leak"]
    project.sanrig("build", "-D", "DEED=leak").expect(3)
    for _ in range(2):
        (finding,) = project.test("-D", "DEED=leak").expect(3).findings
        assert (finding["kind"], finding["invocation"]["arguments"]) == ("leak", ["self-test", "leak"])
    run = project.test("-D", "DEED=overflow").expect(3)
    assert (run.blamed, run.statuses) == ({("heap-buffer-overflow", "main")}, {"made": "passed"})
