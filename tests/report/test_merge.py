"""`sanrig merge` gives what one machine would have, or says why it cannot."""

import json
import shutil

import pytest

from sanrig.core import files
from sanrig.core.events import Share
from sanrig.core.model import Status
from sanrig.core.model import TestResult as Result
from sanrig.report import json_file
from sanrig.report.summary import Summary
from support import Project, Run
from support.reports import RING_BUGS, essence, read

CLEAN = "pushes|wraps|rejects|fixture"


def split(ring, out, total, *options, **more):
    for number in range(1, total + 1):
        ring.test("--partition", f"{number}/{total}", "--report-dir", out / str(number), *options, **more)
    return [out / str(number) for number in range(1, total + 1)]


def merge(out, *arguments):
    run = Project(out).sanrig("merge", *arguments, "--report-dir", out / "merged")
    return Run(run.code, run.output, read(out / "merged") if (out / "merged" / "report.json").exists() else {})


@pytest.fixture(scope="module")
def clean_parts(built_ring, tmp_path_factory):
    return split(built_ring, tmp_path_factory.mktemp("parts"), 3, "-k", CLEAN)


@pytest.mark.parametrize(
    ("options", "env", "code"),
    [([], {}, 3), (["-k", CLEAN], {"RING_FAILS": "1"}, 1), (["-k", "wraps"], {}, 0), (["-k", "nothing"], {}, 4)],
    ids=["findings", "failure", "fewer tests than machines", "no test"],
)
def test_the_merged_report_is_the_single_runs(ring, tmp_path, options, env, code):
    single = ring.test(*options, env=env).expect(code)
    merged = merge(tmp_path, *reversed(split(ring, tmp_path, 3, *options, env=env))).expect(code)
    assert essence(merged.report) == essence(single.report)
    assert all((tmp_path / "merged" / shard["log"] / "output.txt").exists() for shard in merged.report["shards"])
    if code == 3:
        assert merged.blamed == RING_BUGS
        assert ring.shell(merged.findings[0]["reproduce"]) == 3


def test_a_parent_folder_merges_every_report_in_it(clean_parts, tmp_path):
    assert len(merge(tmp_path, clean_parts[0].parent).expect(0).statuses) == 6


def test_reports_at_different_depths_are_all_merged(tmp_path):
    statuses = {"linux": Status.PASSED, "windows/report": Status.FAILED}
    # These are not the parent's: a report's own reruns, and an earlier run in this checkout.
    statuses |= {"linux/reproduce": Status.CRASHED, ".sanrig/report": Status.CRASHED}
    for number, (name, status) in enumerate(statuses.items()):
        summary = Summary(tests=(Result("t", "asan", status),), statements=(Share("asan", f"v{number}"),))
        files.write_text(tmp_path / "reports" / name / "report.json", json_file.render(summary))
    tests = merge(tmp_path, tmp_path / "reports").expect(1).report["tests"]
    assert [test["status"] for test in tests] == ["passed", "failed"]


def test_a_missing_partition(clean_parts, tmp_path):
    assert "missing: 2/3" in merge(tmp_path, clean_parts[0], clean_parts[2]).expect(4).output


def test_a_repeated_partition(clean_parts, tmp_path):
    assert "holds too" in merge(tmp_path, *clean_parts, clean_parts[1]).expect(4).output


def test_a_partition_of_another_selection(ring, clean_parts, tmp_path):
    ring.test("--partition", "3/3", "-k", f"{CLEAN}|reads_data", "--report-dir", tmp_path / "3")
    assert "from another run" in merge(tmp_path, *clean_parts[:2], tmp_path / "3").expect(4).output


def edited(parts, out, change):
    copies = [shutil.copytree(part, out / part.name) for part in parts]
    for copy in copies:
        (copy / "report.json").write_text(change(copy.name, (copy / "report.json").read_text()))
    return copies


def test_a_partition_of_another_commit(clean_parts, tmp_path):
    parts = edited(clean_parts, tmp_path, lambda n, text: text.replace('"commit": ""', f'"commit": "{n == "1"}"'))
    assert "from commit True" in merge(tmp_path, *parts).expect(4).output


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "is not a report"),
        (lambda text: text.replace('"schema": 1', '"schema": 2'), "its schema is 2"),
        (lambda text: text.replace('"passed"', '"splendid"'), "splendid"),
        (lambda text: text.replace('"interrupted": false', '"interrupted": true'), "was interrupted"),
        (lambda text: json.dumps(json.loads(text) | {"tests": []}), "lacks"),
    ],
)
def test_a_damaged_report_is_named(clean_parts, tmp_path, damage, message):
    parts = edited(clean_parts, tmp_path, lambda name, text: damage(text) if name == "2" else text)
    output = merge(tmp_path, *parts).expect(4).output
    assert message in output
    assert str(parts[1]) in output


def test_a_build_that_left_no_report(clean_parts, tmp_path):
    assert "no report for windows" in merge(tmp_path, *clean_parts, "--expect", "windows").expect(4).output


def test_nothing_to_merge(tmp_path):
    assert "no report.json in absent" in merge(tmp_path, "absent").expect(4).output


def test_two_builds_of_one_profile_stay_apart(ring, tmp_path):
    for name in ("old", "new"):
        ring.test("--variant", name, "--report-dir", tmp_path / name).expect(3)
    merged = merge(tmp_path, tmp_path / "old", tmp_path / "new").expect(3)
    assert len(merged.report["tests"]) == 24
    assert [finding["profiles"] for finding in merged.findings] == [["asan@new", "asan@old"]] * 3


def test_a_report_is_never_written_over_its_source(clean_parts, project):
    project.sanrig("merge", *clean_parts, "--report-dir", clean_parts[0]).expect(2)
    assert read(clean_parts[0])["tests"]


def test_a_part_is_not_replaced_by_the_merge_but_an_earlier_merge_is(clean_parts, tmp_path):
    parts = edited(clean_parts, tmp_path / "all", lambda _, text: text)
    Project(tmp_path).sanrig("merge", "all", "--report-dir", parts[0]).expect(2)
    for out in ("all/merged", "all/merged"):
        Project(tmp_path).sanrig("merge", "all", "--report-dir", out).expect(0)
    Project(tmp_path).sanrig("merge", "all/merged", *parts, "--report-dir", "all/merged").expect(2)


@pytest.mark.parametrize("hidden_files", [(), (".*",)], ids=["as it was left", "uploaded"])
def test_a_run_that_was_killed_is_not_skipped(clean_parts, tmp_path, hidden_files):
    edited(clean_parts, tmp_path / "all", lambda _, text: text)
    killed = tmp_path / "all/ubsan/logs"
    shutil.copytree(clean_parts[0] / "logs", killed, ignore=shutil.ignore_patterns(*hidden_files))
    assert f"no report.json in {killed.parent}" in merge(tmp_path, tmp_path / "all").expect(4).output


def test_a_report_does_not_hide_those_below_it(ring, clean_parts, tmp_path):
    ring.test("-k", "wraps", "--report-dir", tmp_path / "all").expect(0)
    edited(clean_parts, tmp_path / "all", lambda _, text: text)
    assert "from another run" in merge(tmp_path, tmp_path / "all").expect(4).output


def test_a_partition_from_before_an_edit(ring, clean_parts, tmp_path):
    ring.write({"sanrig-edit.h": ""}).test("--partition", "3/3", "-k", CLEAN, "--report-dir", tmp_path / "3")
    assert "tested different sources" in merge(tmp_path, *clean_parts[:2], tmp_path / "3").expect(4).output


def test_links_among_the_logs_are_not_followed(clean_parts, tmp_path):
    parts = edited(clean_parts, tmp_path, lambda _, text: text)
    (tmp_path / "private.txt").write_text("private")
    (parts[0] / "logs" / "link.txt").symlink_to(tmp_path / "private.txt")
    merge(tmp_path, *parts).expect(0)
    assert not list((tmp_path / "merged").rglob("link.txt"))
