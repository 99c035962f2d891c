"""Interruptions and damage lose nothing, and the next run recovers by itself."""

import shutil
import signal
import subprocess

import pytest

from support import Project, needs
from support.zoo import are_gone, wait_until, zoo


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_the_results_so_far(project, tmp_path, stop):
    zoo(project, "overflow", f"hang {tmp_path}/pids", "fine")
    process = project.start("test", "-j", "1", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_until((tmp_path / "pids").exists)
    process.send_signal(stop)
    run = project.finish(process).expect(130)
    assert run.statuses == {"overflow": "finding", "hang": "not-run", "fine": "not-run"}
    wait_until(lambda: are_gone(tmp_path / "pids"))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize(
    "stall",
    [
        'execute_process(COMMAND sh -c "{}")',
        'add_custom_target(stall ALL COMMAND sh -c "{}" VERBATIM)',
        'add_test(stall sh -c "{}")',
    ],
    ids=["configure", "build", "test"],
)
def test_a_kill_at_any_stage_leaves_no_process_and_no_damage(project, tmp_path, stall, stop):
    pids = tmp_path / "pids"
    (tmp_path / "stall.sh").write_text(f"test -f {pids} || {{ echo $$ > {pids}; exec sleep 100; }}")
    process = zoo(project, "fine", after=stall.format(f"sh {tmp_path}/stall.sh")).start("test")
    wait_until(lambda: pids.exists() and pids.read_text())
    process.send_signal(stop)
    assert project.finish(process).report.get("exit_code", 130) == 130
    wait_until(lambda: are_gone(pids))
    project.test().expect(0)


@pytest.mark.parametrize("garbage", [b"", b"\x00\xff{", b'{"version": 1, "key": 3}', b"[]"])
def test_damaged_state_is_made_again(project, garbage):
    zoo(project, "overflow").test().expect(3)
    for path in project.path.glob(".sanrig/**/*.json"):
        path.write_bytes(garbage)
    assert project.test().expect(3).findings[0]["location"]["file"] == "zoo.c"


@pytest.mark.parametrize("name", ["CMakeCache.txt", "build.ninja", ".ninja_log", "CTestTestfile.cmake"])
def test_a_damaged_build_tree_is_made_again(project, name):
    zoo(project, "overflow").test().expect(3)
    next(project.path.glob(f".sanrig/build/*/native/{name}")).write_bytes(b"\x00garbage(")
    assert project.test().expect(3).findings[0]["location"]["file"] == "zoo.c"


def test_a_moved_checkout_builds_its_own_sources(project, tmp_path):
    zoo(project, "fine").test().expect(0)
    moved = Project(shutil.copytree(project.path, tmp_path / "moved", symlinks=True))
    zoo(moved, "overflow").test().expect(3)


def test_a_changed_compiler_rebuilds(project, tmp_path):
    compiler = tmp_path / "cc"
    env = {"CC": str(compiler), "CXX": "g++"}
    zoo(project, "fine")
    for flag, code in (("", 0), ("-Dfine=fail_fine -Dputs=exit", 1)):
        compiler.write_text(f'#!/bin/sh\ncase "$*" in *zoo.c*) exec gcc -w {flag} "$@";; esac\nexec gcc "$@"\n')
        compiler.chmod(0o755)
        assert (project.test("--no-ccache", env=env).code == 0) == (code == 0)


def test_two_runs_on_one_folder_take_turns(project):
    zoo(project, "overflow", after="add_test(slow sleep 0.5)")
    runs = [project.start("test") for _ in range(2)]
    outputs = [process.communicate()[0] for process in runs]
    assert [process.returncode for process in runs] == [3, 3], outputs
    assert sum("Configuring" in output for output in outputs) == 1


@needs("unshare")
@pytest.mark.parametrize(("option", "size"), [("--build-dir", "64k"), ("--report-dir", "16k")])
def test_a_full_disk_is_never_green(project, tmp_path, option, size):
    small = tmp_path / "small"
    small.mkdir()
    mount = ("unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o size={size} none {small} && exec "$@"', "sh")
    if subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("needs leave to mount a tmpfs")
    run = zoo(project, "flood 1", "fine").test(option, small / "inner", prefix=mount).expect(4)
    assert "space" in run.output


def test_cleaning_deletes_only_what_sanrig_made(project, tmp_path):
    mine = tmp_path / "build"
    (mine / "asan-mine").mkdir(parents=True)
    zoo(project, "fine").sanrig("clean", "--build-dir", mine).expect(2)
    project.test("--build-dir", mine).expect(0)
    project.sanrig("clean", "--build-dir", mine).expect(0)
    assert [path.name for path in mine.iterdir()] == ["asan-mine"]


def test_a_users_file_is_not_overwritten_by_a_report(project):
    zoo(project, "fine").write({"out/report.json": "mine"}).test("--report-dir", "out").expect(2)
    assert (project.path / "out/report.json").read_text() == "mine"


@needs("git")
def test_git_sees_nothing_of_a_run(project):
    assert zoo(project, "fine").shell("git init -q && git add .") == 0
    project.test().expect(0)
    assert project.shell('test -z "$(git ls-files --others --exclude-standard)"') == 0
