"""The report folder."""

from collections.abc import Callable
from pathlib import Path

from sanrig import files
from sanrig.errors import UsageError
from sanrig.report import coverage_files, json_file, junit, page, sarif
from sanrig.report.summary import Summary

WRITERS: dict[str, Callable[[Summary], str]] = {
    "report.json": json_file.render,
    "junit.xml": junit.render,
    "findings.sarif": sarif.render,
    "index.html": page.render,
    # Other tools may keep a coverage.xml of their own in this folder.
    "sanrig-coverage.lcov": coverage_files.render_lcov,
    "sanrig-coverage.xml": coverage_files.render_cobertura,
}


def open_folder(folder: Path) -> None:
    """Refuses to overwrite a file of the user's that has the name of a report."""
    taken = [name for name in WRITERS if (folder / name).exists()]
    if taken and not files.is_ours(folder) and not files.is_ours(folder / "logs"):
        raise UsageError(f"{folder / taken[0]} exists, and sanrig did not write it.", "Name another --report-dir.")
    files.claim(files.adopt(folder) / "logs")


def clear(folder: Path) -> None:
    """Remove the last run's reports, so that a run that is killed does not leave a clean one behind."""
    for name in WRITERS:
        (folder / name).unlink(missing_ok=True)
    files.remove(folder / "logs")
    files.claim(folder / "logs")


def write_reports(summary: Summary, folder: Path) -> None:
    for name, render in WRITERS.items():
        if text := render(summary):
            files.write_text(folder / name, text)
