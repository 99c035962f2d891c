"""What version 0.1.0 (commit f4b69fb) stored still opens, and matches what it matched.

That version wrote the files in released/, for tests/projects/helpers and tests/projects/slices. Never make them again.
Commit 4ec3877 wrote owners-baseline.toml, of version 2, for tests/projects/owners.
"""

import json
import shutil
import tomllib
from pathlib import Path

from sanrig.report.baseline import BaselineMatcher, read_baseline
from sanrig.report.reading import read_report
from sanrig.report.timings import read_timings

RELEASED = Path(__file__).with_name("released")
FILE = "sanrig-baseline.toml"


def test_a_baseline_matches_and_is_upgraded_with_its_notes(helpers):
    stored = (RELEASED / FILE).read_text().replace('kind = "double-free"', 'kind = "double-free"\nnote = "Mine"')
    unseen = '[[finding]]\nid = "0123456789ab"\nprofiles = ["tsan"]\n'
    run = helpers.write({FILE: stored + unseen}).test().expect(0)
    assert (run.report["fixed"], "behind the same helper" in run.unchecked) == ([], True)

    assert "11 findings: 0 added, 0 fixed" in helpers.sanrig("record", "baseline").expect(0).output
    upgraded = tomllib.loads((helpers.path / FILE).read_text())
    assert upgraded["version"] == 3
    assert [entry["id"] for entry in upgraded["finding"] if "calls" not in entry] == ["0123456789ab"]
    assert [entry["function"] for entry in upgraded["finding"] if "note" in entry] == ["discard"]
    assert "behind the same helper" not in helpers.test("-k", "parse|pad").expect(0).unchecked


def test_a_baseline_of_python_leaks_matches(slices):
    known = BaselineMatcher(read_baseline(RELEASED / "slices-baseline.toml"))
    findings = read_report(slices[0].path / ".sanrig/report").findings
    assert [finding.kind for finding in findings if known.has(finding)] == ["leak"]


def test_sarif_keeps_its_fingerprints(helpers):
    def prints(path):
        results = json.loads(path.read_text())["runs"][0]["results"]
        return {(result["ruleId"], result["partialFingerprints"]["sanrigFinding/v1"]) for result in results}

    helpers.sanrig("merge", ".sanrig/report", "--report-dir", ".sanrig/merged").expect(3)
    assert prints(helpers.path / ".sanrig/merged/findings.sarif") == prints(RELEASED / "findings.sarif")


def test_reports_merge_and_can_be_recorded(helpers, tmp_path):
    run = helpers.sanrig("merge", RELEASED / "parts", "--report-dir", tmp_path / "merged").expect(3)
    assert "2 findings. 3 tests: 1 passed, 2 with findings" in run.output
    helpers.sanrig("record", "baseline", "--report-dir", tmp_path / "merged").expect(0)
    helpers.test("-k", "^(pad|parse)$").expect(0)


def test_settings_timings_and_a_pipeline_load(project):
    project.copy("helpers").write({"tools/sanrig/pyproject.toml": ""})
    shutil.copy(RELEASED / "sanrig.toml", project.path)
    shutil.copy(RELEASED / "gitlab-ci.yml", project.path / ".gitlab-ci.yml")
    assert "-O0" in project.sanrig("flags", "-p", "exact").expect(0).output
    project.sanrig("ci", "gitlab").expect(0)
    assert len(read_timings(RELEASED / "sanrig-timings.json")["asan"]) == 14
