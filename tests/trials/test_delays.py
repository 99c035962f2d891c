"""--delay-threads on miniature projects whose bugs need one thread to be late."""

import pytest

from support import CLANG, Project, needs_clang

BUGS = {
    ("heap-use-after-free", "Source::emit", "late_listener.bug"),
    ("deadlock", "Latch::await", "lost_wake_up.bug"),
    ("library-assertion", "Queue::take", "stolen_wake_up.bug"),
    ("heap-use-after-free", "Latch::open", "notified_too_late.bug"),
    ("heap-use-after-free", "greet", "late_start.bug"),
    ("heap-use-after-free", "greet_later", "left_running.bug"),
    ("deadlock", "lock_both", "crossed_locks.bug"),
}


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("orders")).copy("thread_order")


@pytest.fixture(scope="module")
def whole(orders):
    return orders.test("--delay-threads").expect(3)


def finding_of(run, test):
    return next(finding for finding in run.findings if finding["tests"] == [test])


def test_each_bug_is_found_and_no_twin_is_blamed(whole):
    assert whole.blamed == BUGS
    assert {status for name, status in whole.statuses.items() if not name.endswith(".bug")} == {"passed"}


def test_a_finding_names_its_delay_and_shows_again(orders, whole):
    finding = finding_of(whole, "late_listener.bug")
    place = finding["delay"].partition("@")[0]
    assert finding["summary"].endswith(f"when a thread is delayed after it unlocks at {place}")
    assert finding["stacks"][-1]["frames"][0]["function"] == "Source::emit"
    assert f"--delay {finding['delay']}" in finding["reproduce"]
    assert orders.shell(finding["reproduce"]) == 3


def test_a_test_that_only_fails_is_listed_and_so_is_its_leak(whole):
    assert {(entry["kind"], *entry["tests"]) for entry in whole.report["set_aside"]} == {
        ("failed-when-delayed", "impatient")
    }
    assert "as those that measure time do: impatient." in whole.unchecked


def test_sites_that_were_not_tried_are_never_clean(orders, whole):
    run = orders.test("-k", "late_start.fixed", "--delay-threads", "--delay-budget", "0.000001").expect(4)
    assert "Raise --delay-budget" in run.output
    assert "No passing test synchronizes" in orders.test("-k", "late_start", "--delay", "orders.cc:1").expect(4).output


def test_parallel_threads_is_not_ignored_where_there_is_no_pytest(orders, whole):
    assert "no pytest test" in orders.test("-k", "late_start.fixed", "--parallel-threads", "2").expect(4).output


def test_a_baseline_keeps_a_finding_that_only_a_delay_shows(orders, whole):
    baseline = orders.path / "sanrig-baseline.toml"
    orders.may_change(baseline.name).test("-k", "late_start.bug", "--delay-threads").expect(3)
    try:
        orders.sanrig("record", "baseline").expect(0)
        assert "1 known, 0 fixed" in orders.test("-k", "late_start.bug", "--delay-threads").expect(0).output
        assert "1 fixed" not in orders.test("-k", "late_start.bug").expect(0).output
    finally:
        baseline.unlink()


@pytest.mark.slow
@needs_clang
def test_under_clangs_tsan(project):
    options = ("-p", "tsan", "-k", "lost_wake_up|notified_too_late.fixed", "--delay-threads")
    run = project.copy("thread_order").test(*options, env=CLANG).expect(3)
    assert run.blamed == {("deadlock", "Latch::await", "lost_wake_up.bug")}


@pytest.mark.slow
def test_the_gil_has_sites_and_takes_part_in_deadlocks(project):
    run = project.copy("gil_order").test("--delay-threads").expect(3)
    renewed, stuck = (f"tests/test_shared.py::test_{name}" for name in ("renewed", "mutex_and_gil"))
    assert run.blamed == {("heap-use-after-free", "first_byte", renewed), ("deadlock", "call_locked", stuck)}
    assert "after it releases the GIL at shared.c:" in finding_of(run, renewed)["summary"]
    deadlock = finding_of(run, stuck)
    assert "thread 1, waiting for the GIL held by the main thread" in deadlock["summary"]
    assert "spin" in {frame["function"] for stack in deadlock["stacks"] for frame in stack["frames"]}
    assert run.statuses["tests/test_shared.py::test_busy_threads"] == "passed"
