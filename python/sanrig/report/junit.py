"""Writes junit.xml, in the form that CI services read."""

import re
from collections import defaultdict
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from sanrig.core.model import Finding, Status, TestResult
from sanrig.report.summary import Summary
from sanrig.report.text import finding_text, headline

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TAGS = {
    Status.FAILED: "failure",
    Status.FINDING: "failure",
    Status.CRASHED: "error",
    Status.TIMEOUT: "error",
    Status.SKIPPED: "skipped",
    Status.NOT_RUN: "skipped",
}


def render(summary: Summary) -> str:
    by_profile = defaultdict(list)
    for result in summary.tests:
        by_profile[result.profile].append(_case(result, summary.findings_of(result)))
    # What belongs to no test must fail the report too.
    own = [
        *(_fault(headline(f), "failure", f.summary, finding_text(f)) for f in summary.new_findings if not f.tests),
        *(_fault(f"cannot vouch {n}", "error", p.message, p.hint) for n, p in enumerate(summary.problems, 1)),
    ]
    root = Element("testsuites")
    if own:
        by_profile["sanrig"] = own
    root.extend(_suite(name, cases) for name, cases in by_profile.items())
    return _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode", xml_declaration=False)) + "\n"


def _suite(name: str, cases: list[Element]) -> Element:
    tags = [child.tag for case in cases for child in case]
    counts = {"failures": tags.count("failure"), "errors": tags.count("error"), "skipped": tags.count("skipped")}
    seconds = sum(float(case.get("time", 0)) for case in cases)
    suite = Element("testsuite", {"name": name, "tests": str(len(cases)), "time": f"{seconds:.3f}"})
    suite.attrib |= {key: str(count) for key, count in counts.items()}
    suite.extend(cases)
    return suite


def _case(result: TestResult, findings: Sequence[Finding]) -> Element:
    case = Element("testcase", {"name": result.id, "classname": result.profile, "time": f"{result.seconds:.3f}"})
    # With only known findings, a test has its own verdict, or counts as skipped if it never got to one.
    status = (result.own_status or Status.SKIPPED) if result.known else result.status
    if tag := _TAGS.get(status):
        titles = (f"known {headline(finding)}" if finding.known else headline(finding) for finding in findings)
        verdict = SubElement(case, tag, {"message": "; ".join(titles) or result.note or status, "type": status})
        verdict.text = "\n\n".join(finding_text(f) for f in findings if not f.known) or result.output
    return case


def _fault(name: str, tag: str, message: str, text: str) -> Element:
    case = Element("testcase", {"name": name, "classname": "sanrig"})
    SubElement(case, tag, {"message": message}).text = text
    return case
