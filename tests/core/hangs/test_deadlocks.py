"""Deadlocks and timeouts in ordinary runs, under each runner."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.checkers.logs.hang_log import read_deadlock
from support import Project, each_compiler, needs

DEADLOCKS = {
    ("deadlock", "forwards", "opposite_order"),
    ("deadlock", "relocked", "relocked"),
    ("deadlock", "await_condition", "never_woken"),
    ("deadlock", "read_table", "written"),
    ("deadlock", "await_post", "stuck_child"),
}
MESON = """
    project('hangs', 'c')
    waits = executable('waits', 'waits.c', dependencies: dependency('threads'))
    test('relocked', waits, args: 'relocked', timeout: 500)
    test('polls', waits, args: 'polls', timeout: 2)
"""
MAKEFILE = """
    waits: waits.c
    \t$(CC) -pthread -o $@ $<
    test: waits
    \t./waits never_woken & sleep 1; kill $$!; ./waits relocked
"""


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("hangs")).copy("hangs").test("-j", "8", "--no-plain-build").expect(3)


def titles(run, test):
    return [stack["title"] for finding in run.findings if finding["tests"] == [test] for stack in finding["stacks"]]


def test_only_a_test_that_nothing_can_wake_is_deadlocked(whole):
    assert whole.blamed == DEADLOCKS
    others = {name: status for name, status in whole.statuses.items() if status not in ("passed", "finding")}
    assert others == {"polls": "timeout"}


def test_each_stack_says_who_holds_the_lock(whole):
    assert titles(whole, "opposite_order") == [
        "thread 1, waiting for a mutex held by thread 2",
        "thread 2, waiting for a mutex held by thread 1",
        "the main thread, waiting for the end of thread 2",
    ]
    assert titles(whole, "relocked") == ["the main thread, waiting for a mutex held by itself"]
    assert titles(whole, "written")[0] == "thread 1, waiting for a read-write lock held by the main thread"
    assert titles(whole, "never_woken")[0] == "thread 1, thread 2, waiting to be woken"


def test_a_timeout_shows_every_thread(whole):
    output = whole.test("polls")["output"]
    assert "thread 1, waiting for a mutex held by the main thread" in output
    assert "await_condition  waits.c:" in output
    assert "polls  waits.c:" in output


@each_compiler
def test_tsans_own_thread_does_not_hide_a_deadlock(project, compiler):
    run = project.copy("hangs").test("-p", "tsan", "-j", "2", "-k", "^(written|socket_answers)$", env=compiler)
    assert run.expect(3).blamed == {("deadlock", "read_table", "written")}
    assert len(titles(run, "written")) == 2
    assert run.statuses["socket_answers"] == "passed"


def test_under_meson(project):
    (project.copy("hangs").path / "CMakeLists.txt").unlink()
    run = project.write({"meson.build": MESON}).test("--no-plain-build").expect(3)
    assert run.blamed == {("deadlock", "relocked", "relocked")}
    assert "polls  waits.c:" in run.test("polls")["output"]


@needs("make")
def test_under_make_a_program_may_wait_for_the_rest_of_its_recipe(project):
    (project.copy("hangs").path / "CMakeLists.txt").unlink()
    run = project.write({"Makefile": MAKEFILE}).test("--no-plain-build").expect(3)
    assert [finding["location"]["function"] for finding in run.findings] == ["relocked"]


LINES = st.sampled_from(["thread 7 0", "thread 8 1", "1f /bin/t", "wait 7 mutex 8", "wait 8 gil 0", "wait 7 thread 9"])


@given(st.lists(LINES | st.text(max_size=12)))
def test_any_log_gives_one_deadlock(tmp_path_factory, lines):
    (report,) = read_deadlock("\n".join(lines), tmp_path_factory.getbasetemp() / "deadlock.7").reports
    assert report.kind == "deadlock"
    assert len(report.stacks) <= len(lines)
