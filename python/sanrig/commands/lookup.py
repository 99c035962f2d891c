"""Finds the finding that the user names, in the last report."""

from sanrig.core.errors import UsageError
from sanrig.core.model import Finding
from sanrig.report.reading import read_report
from sanrig.report.text import headline
from sanrig.settings import Request

SHORTEST_ID = 4
MOST_LISTED = 10


def find(request: Request, name: str) -> Finding | None:
    """Find a finding by the id of a test that showed it, or by the start of its own id, of either version."""
    findings = _last_findings(request)
    if of_test := [finding for finding in findings if name in finding.tests]:
        return of_test[0]
    if len(name) < SHORTEST_ID:
        return None
    matches = [finding for finding in findings if finding.id.startswith(name.lower())]
    matches = matches or [finding for finding in findings if any(old.startswith(name) for old in finding.v1_ids)]
    if len(matches) > 1:
        raise UsageError(f"'{name}' names several findings.", _choices(matches))
    return next(iter(matches), None)


def require(request: Request, name: str) -> Finding:
    if finding := find(request, name):
        return finding
    raise UsageError(f"The report in {request.report_dir} has no finding '{name}'.", hint(request))


def hint(request: Request) -> str:
    if findings := _last_findings(request):
        return _choices(findings)
    return "Run 'sanrig test' first, or name a downloaded report with --report-dir."


def _last_findings(request: Request) -> list[Finding]:
    has_report = (request.report_dir / "report.json").exists()
    return list(read_report(request.report_dir).findings) if has_report else []


def _choices(findings: list[Finding]) -> str:
    return "\n".join(["Choose from:", *(f"  {finding.id}  {headline(finding)}" for finding in findings[:MOST_LISTED])])
