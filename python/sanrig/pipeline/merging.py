"""`sanrig merge` and `sanrig record`: the commands that start from reports."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from sanrig import files
from sanrig.errors import CannotVouch, UsageError
from sanrig.model import KnownFinding, Problem
from sanrig.report import baseline, folder, github, merging, timings
from sanrig.report.reading import read_report
from sanrig.report.summary import Summary
from sanrig.report.terminal import Terminal
from sanrig.report.text import count
from sanrig.settings import Request

MOST_REPORTS = 100_000


def merge(reports: Sequence[Path], out: Path, expected: Sequence[str] = (), known: Path | None = None) -> Summary:
    """`known` is a baseline to use in place of the one that the runs had."""
    out, entries = out.resolve(), baseline.read_baseline(known) if known else None
    sources = known.parent if known and _is_in_checkout(known, entries or ()) else None
    found = [path for report in reports for path in _report_folders(report, out)]
    if len(found) > MOST_REPORTS:
        raise UsageError(f"There are more than {MOST_REPORTS:,} reports.", "Merge each profile's first.")
    for path in map(Path.resolve, found):
        if path == out or path.is_relative_to(out / "logs") or out.is_relative_to(path / "logs"):
            raise UsageError(f"The merged report would be written over {path}.", "Name another --report-dir.")
    folder.open_folder(out)
    with files.locked(out, lambda: print(f"Waiting for another sanrig that is using {out}")):
        folder.clear(out)
        parts, problems = [], []
        for number, path in enumerate(found, 1):
            try:
                parts.append(merging.Part(str(path), read_report(path), f"logs/{number}"))
                _copy_logs(path / "logs", out / parts[-1].logs)
            except CannotVouch as error:
                problems.append(Problem(error.message, error.hint))
        summary = merging.merge(parts, expected, problems)
        summary = baseline.apply(summary, summary.baseline if entries is None else entries, sources)
        folder.write_reports(summary, out)
    Terminal().conclude(summary, out)
    github.publish(summary)
    return summary


def _is_in_checkout(baseline_file: Path, entries: Sequence[KnownFinding]) -> bool:
    """Only then can the sources tell a fixed finding from one that was not seen."""
    return any((baseline_file.parent / entry.file).is_file() for entry in entries)


def _report_folders(source: Path, out: Path) -> list[Path]:
    """`source` is a report folder, its report.json, or a folder that a CI service has downloaded several into."""
    if source.is_file() and source.name == "report.json":
        source = source.parent
    if (source / "report.json").exists():
        return [source]
    children = _folders_with_reports(source, "*", out)
    # A report folder may hold those of 'sanrig debug' and of reproduce commands.
    deeper = [path for path in _folders_with_reports(source, "*/*", out) if not (path.parent / "report.json").exists()]
    if children:  # then .sanrig/report is an earlier run in this checkout
        deeper = [path for path in deeper if path.parent.name != ".sanrig"]
    return [*children, *deeper] or [source]


def _folders_with_reports(source: Path, pattern: str, out: Path) -> list[Path]:
    return sorted(path.parent for path in source.glob(f"{pattern}/report.json") if path.parent.resolve() != out)


def _copy_logs(source: Path, target: Path) -> None:
    """Only plain files: a link in a downloaded report could lead anywhere."""
    if source.is_symlink():
        return
    for parent, _, names in os.walk(source):
        copy = target / os.path.relpath(parent, source)
        copy.mkdir(parents=True, exist_ok=True)
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if path.is_file() and not path.is_symlink():
                shutil.copyfile(path, copy / path.name)


def record_baseline(request: Request, prune: bool = False) -> str:
    """Returns what it did, in words. `prune` also drops the entries that were not seen."""
    path, summary = request.baseline_file, _finished_report(request)
    before = baseline.read_baseline(path) if path.exists() else ()
    judged = baseline.apply(summary, before, request.directory)
    after = baseline.updated(judged, prune)
    files.update_text(path, baseline.render(after))
    text = f"{path} holds {count(len(after), 'finding')}: {len(judged.new_findings):,} added"
    text += f", {len(judged.fixed):,} fixed and removed."
    if judged.not_seen:
        fate = "removed" if prune else "kept, because the code is unchanged. --prune removes such entries"
        text += f"\n{len(judged.not_seen):,} not seen in this run and {fate}."
    return text


def record_timings(request: Request) -> str:
    path, summary = request.timings_file, _finished_report(request)
    files.update_text(
        path, timings.render(timings.updated(summary, timings.read_timings(path) if path.exists() else {}))
    )
    return f"{path} holds the durations of this report's {count(len(summary.tests), 'test')}."


def _finished_report(request: Request) -> Summary:
    summary = read_report(request.report_dir)
    if summary.interrupted or not any(test.status.ran for test in summary.tests):
        why = "was interrupted" if summary.interrupted else "ran no test"
        raise CannotVouch(f"The run that wrote {request.report_dir} {why}.", "Run 'sanrig test' again first.")
    return summary
