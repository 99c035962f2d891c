"""Annotations and the job summary on GitHub Actions."""

import html
import os
from collections.abc import Iterable, Iterator
from itertools import islice

from sanrig.report.sarif import repository_path
from sanrig.report.summary import Summary
from sanrig.report.text import finding_text, headline, known_text, printable, verdict

MOST_ANNOTATIONS = 10  # GitHub shows no more errors for one step
SUMMARY_LIMIT = 900_000  # GitHub drops a summary of more than 1 MiB
_DATA = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = _DATA | str.maketrans({":": "%3A", ",": "%2C"})


def publish(summary: Summary) -> None:
    """Print annotations and write the job summary, if this is GitHub Actions."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    for line in islice(annotations(summary), MOST_ANNOTATIONS):
        print(line, flush=True)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as file:
                file.write(job_summary(summary))
        except OSError as error:
            print(_command("warning", f"Cannot write the job summary to {path}: {error.strerror}."))


def annotations(summary: Summary) -> Iterator[str]:
    for finding in summary.new_findings:
        place = finding.location
        path = place and repository_path(place.file, summary.folder)
        where = {"file": path, "line": str(max(place.line, 1))} if place and path else {}
        yield _command("error", finding_text(finding), **where, title=finding.kind)
    for problem in summary.problems:
        yield _command("error", f"{problem.message}\n{problem.hint}".strip(), title="Cannot vouch")
    for test in summary.tests:
        if test.has_failed:
            yield _command("error", f"{test.note}\n{test.output[-2000:]}".strip(), title=f"{test.id} failed")


def _command(level: str, text: str, **properties: str) -> str:
    pairs = ",".join(f"{name}={printable(value).translate(_PROPERTY)}" for name, value in properties.items())
    return f"::{level} {pairs}::{printable(text).translate(_DATA)}"


def job_summary(summary: Summary) -> str:
    """Render the job summary. It is HTML with no blank line, so that a test's name is never read as Markdown."""
    blocks, size = [], 0
    for block in _blocks(summary):
        size += len(block.encode())
        if size > SUMMARY_LIMIT:
            blocks.append("<p>The rest is in index.html.</p>")
            break
        blocks.append(block)
    return "\n".join(blocks) + "\n\n"


def _blocks(summary: Summary) -> Iterator[str]:
    yield f"<h2>{_text(verdict(summary))}</h2>"
    for problem in summary.problems:
        yield _details(problem.message.partition("\n")[0], f"{problem.message}\n{problem.hint}")
    yield from (_details(headline(finding), finding_text(finding)) for finding in summary.new_findings)
    for test in summary.tests:
        if test.has_failed:
            yield _details(f"{test.id} [{test.profile}] failed", f"{test.note}\n{test.output[-4000:]}".strip())
    yield from _list("Fixed, and still in the baseline", map(known_text, summary.fixed))
    yield from _list("In the baseline, and not seen in this run", map(known_text, summary.not_seen))
    yield from _list("Known findings", (headline(finding) for finding in summary.findings if finding.known))
    yield from _list("Not checked", summary.unchecked)


def _details(title: str, body: str) -> str:
    return f"<details><summary>{_text(title)}</summary><pre>{_text(body)}</pre></details>"


def _list(title: str, texts: Iterable[str]) -> Iterator[str]:
    if items := [f"<li>{_text(text)}</li>" for text in texts]:
        yield from (f"<h3>{title}</h3><ul>", *items, "</ul>")


def _text(text: str) -> str:
    return html.escape(printable(text)).replace("\n", "&#10;")
