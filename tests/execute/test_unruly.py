"""Tests that misbehave get the right status, and leave nothing behind."""

import sys

import pytest

from support.zoo import are_gone, zoo

PEAK = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


def test_a_hang_that_ignores_sigterm_is_killed_with_its_tree(project, tmp_path):
    run = zoo(project, f"hang {tmp_path}/pids").test("--timeout", "1").expect(1)
    assert run.statuses == {"hang": "timeout"}
    assert len((tmp_path / "pids").read_text().split()) == 2
    assert are_gone(tmp_path / "pids")


def test_a_daemon_that_holds_the_pipe_neither_blocks_nor_survives(project, tmp_path):
    zoo(project, f"leave_daemon {tmp_path}/pids").test().expect(0)
    assert are_gone(tmp_path / "pids")


@pytest.mark.slow
def test_a_gigabyte_of_garbage_stays_out_of_memory_and_off_the_disk(project):
    zoo(project, "flood 1100").sanrig("build").expect(0)
    run = project.test(prefix=(sys.executable, "-c", PEAK)).expect(1)
    assert run.statuses == {"flood": "failed"}
    assert int(run.output.split()[-1]) < 150_000  # KiB
    assert sum(path.stat().st_size for path in project.path.glob(".sanrig/report/**/*")) < 40 << 20
    assert "\x1b" not in run.output


def test_input_is_empty_and_a_kill_is_a_crash(project):
    run = zoo(project, "read_input", "get_killed").test().expect(1)
    assert run.statuses == {"read_input": "passed", "get_killed": "crashed"}
    assert "SIGKILL" in run.test("get_killed")["note"]


def test_the_memory_limit_stops_a_test(project):
    result = zoo(project, "hog").test("--max-rss", "100").expect(1).test("hog")
    assert (result["status"], result["note"]) == ("crashed", "went over the memory limit")
