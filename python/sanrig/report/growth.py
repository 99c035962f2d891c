"""`--leaks growth`: ranks the places that keep memory."""

from collections.abc import Iterator

from sanrig.core.errors import ExitCode
from sanrig.core.kinds import FindingKind
from sanrig.core.model import Finding
from sanrig.report.summary import Summary
from sanrig.report.text import place_text, printable

MOST_PLACES = 10


def ranking(summary: Summary) -> Iterator[str]:
    """Yield the lines that list the places that keep more memory after each run, the largest first."""
    sized = [(finding.leak.bytes, finding) for finding in summary.findings if finding.leak]
    if not sized and summary.exit_code == ExitCode.CLEAN:
        yield "\nNot growing: no memory, descriptors or threads piled up."
    elif sized:
        periods = {finding.leak.period for _, finding in sized if finding.leak}
        period = f" {periods.pop().replace('in each', 'after each')}" if len(periods) == 1 else ""
        yield f"\nBytes more{period}:"
    for size, finding in sorted(sized, key=lambda pair: -pair[0])[:MOST_PLACES]:
        fate = "held" if finding.kind is FindingKind.GROWTH else "lost"
        yield printable(f"{size:>13,}  {fate}  {_place(finding)}")


def _place(finding: Finding) -> str:
    location = finding.location
    if not location:
        return finding.id
    holder = finding.note if finding.kind is FindingKind.GROWTH else ""
    return "  ".join(filter(None, [place_text(location), location.function, holder]))
