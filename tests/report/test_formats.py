"""SARIF, JUnit and GitHub's annotations: other people's text stays text."""

import html
import json
import os
import re
from dataclasses import replace
from pathlib import Path

import jsonschema
import junitparser
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.core.model import Baseline, KnownFinding
from sanrig.report import baseline, github, junit, sarif
from sanrig.report.summary import Summary
from support import Project
from support.reports import MARKUP, finding_in, summary_with

SCHEMA = os.environ.get("SANRIG_SARIF_SCHEMA")


@pytest.fixture(scope="module")
def on_github(tmp_path_factory):
    """A run in a folder of a repository."""
    top = tmp_path_factory.mktemp("repository")
    (top / ".git").mkdir()
    env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(top / "summary.md"), "RING_FAILS": "1"}
    return top, Project(top / "lib").copy("ring").test(env=env).expect(3)


def test_annotations_and_the_job_summary(on_github):
    top, run = on_github
    assert re.findall(r"(?m)^::error (.*?)::", run.output) == [
        "file=lib/ring.c,line=18,title=heap-buffer-overflow",
        "file=lib/ring.c,line=31,title=heap-use-after-free",
        "file=lib/ring.c,line=23,title=leak",
        "title=rejects failed",
    ]
    summary = (top / "summary.md").read_text()
    assert summary.startswith("<h2>Bugs found. 3 findings.")
    assert "&lt;b&gt;as planned" in summary


def test_sarif_names_files_from_the_repositorys_root(on_github):
    top, run = on_github
    results = json.loads((top / "lib/.sanrig/report/findings.sarif").read_text())["runs"][0]["results"]
    place = results[0]["locations"][0]["physicalLocation"]
    assert place == {"artifactLocation": {"uri": "lib/ring.c"}, "region": {"startLine": 18}}
    assert [r["partialFingerprints"]["sanrigFinding/v2"] for r in results] == [f["id"] for f in run.findings]


@pytest.mark.slow
@pytest.mark.skipif(not SCHEMA, reason="needs SANRIG_SARIF_SCHEMA, which .ci/pipelines.sh sets")
def test_sarif_fits_its_published_schema(on_github):
    odd = [
        replace(finding_in("t", "1"), location=None),
        finding_in("t", "2", "/usr/x.h"),
        finding_in("t", "3", "C:\\x.c"),
    ]
    made_up = [
        summary_with(MARKUP),
        Summary(),
        baseline.apply(Summary(findings=tuple(odd)), Baseline((KnownFinding("1"),))),
    ]
    validator = jsonschema.Draft7Validator(json.loads(Path(SCHEMA).read_text()))
    for text in ((on_github[0] / "lib/.sanrig/report/findings.sarif").read_text(), *map(sarif.render, made_up)):
        assert [error.message for error in validator.iter_errors(json.loads(text))] == []
    assert not validator.is_valid({"version": "2.1.0", "runs": [{}]})


def test_sarif_tells_known_from_new_and_quotes_paths():
    findings = (finding_in("t", "new"), finding_in("t", "old"))
    results = json.loads(sarif.render(baseline.apply(Summary(findings=findings), Baseline((KnownFinding("old"),)))))[
        "runs"
    ][0]["results"]
    assert [(r["baselineState"], r["level"]) for r in results] == [("new", "error"), ("unchanged", "warning")]
    assert results[0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "src/a%20b.c"


TEXTS = st.sampled_from([MARKUP, "a\n::error::b", "a\r::stop-commands::b", "%0A,::"]) | st.text(st.characters())


@given(TEXTS)
def test_junit_always_parses(text):
    suites = junitparser.JUnitXml.fromstring(junit.render(summary_with(text)).encode())
    assert (suites.tests, suites.failures, suites.errors) == (4, 2, 1)


def test_junit_keeps_markup_as_text():
    suite, _ = junitparser.JUnitXml.fromstring(junit.render(summary_with(MARKUP)).encode())
    assert [case.name for case in suite] == [f"finds {MARKUP}", f"fails {MARKUP}", "passes"]


@given(TEXTS)
def test_github_gets_one_line_for_each_annotation_and_no_markup(text):
    lines = list(github.annotations(summary_with(text)))
    assert len(lines) == 3
    assert all(re.fullmatch(r"::error (\w+=[^:,\r\n]*,?)+::[^\r\n]*", line) for line in lines)
    page = github.job_summary(summary_with(text))
    assert set(re.findall(r"</?(\w*)", page)) == {"h2", "h3", "details", "summary", "pre", "ul", "li"}
    assert "\n\n" not in page.strip()


def test_the_job_summary_stays_within_githubs_limit():
    findings = tuple(finding_in("t", str(number), text="x" * 500) for number in range(1000))
    page = github.job_summary(Summary(findings=findings))
    assert len(page.encode()) < 1 << 20
    assert "The rest is in index.html" in html.unescape(page)


def test_a_tests_output_gives_the_runner_no_orders(project):
    script = 'echo "::set-output name=a::b"; echo "##vso[task.complete]"; echo "##[error]x"; exit 1'
    project.cmake("add_test(noisy sh ${CMAKE_SOURCE_DIR}/noisy.sh)", {"noisy.sh": script}, languages="NONE")
    output = project.test("-p", "debug", env={"GITHUB_ACTIONS": "true"}).expect(1).output
    assert "set-output" in output
    assert not re.search(r"(?m)^\s*::set-output|^(?!::error ).*##(vso)?\[", output)
