"""`sanrig merge` and `sanrig record`: the commands that start from reports."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sanrig.core import files, owned
from sanrig.core.errors import CannotVouch, UsageError
from sanrig.core.masking import Secrets
from sanrig.core.model import Baseline, Problem
from sanrig.report import baseline, folder, github, merging, timings
from sanrig.report.reading import read_report
from sanrig.report.summary import Summary
from sanrig.report.terminal import Terminal
from sanrig.report.text import count
from sanrig.settings import Request

MOST_REPORTS = 100_000


def merge(reports: Sequence[Path], out: Path, expected: Sequence[str] = (), known: Path | None = None) -> Summary:
    """Merge report folders into `out`. `known` is a baseline to use in place of the one that the runs had."""
    out, chosen = out.resolve(), baseline.read_baseline(known) if known else None
    sources = known.parent if known and chosen and _is_in_checkout(known, chosen) else None
    given = tuple(sorted(_seen_from(out, report.resolve()) for report in reports))
    found = [path for report in reports for path in _report_folders(report)]
    others = [path for path in found if path.resolve() != out]
    if len(others) < len(found) and _is_earlier_merge(out, given):
        found = others or [*reports]
    if len(found) > MOST_REPORTS:
        raise UsageError(f"There are more than {MOST_REPORTS:,} reports.", "Merge each profile's first.")
    for path in map(Path.resolve, found):
        if path == out or path.is_relative_to(out / "logs") or out.is_relative_to(path / "logs"):
            raise UsageError(f"The merged report would be written over {path}.", "Name another --report-dir.")
    folder.open_folder(out)
    with files.locked(out, lambda: print(f"Waiting for another sanrig that is using {out}")):
        for path in folder.clear(out):
            print(owned.kept_text(path))
        parts, problems = [], []
        for number, path in enumerate(found, 1):
            try:
                parts.append(merging.MergeInput(str(path), read_report(path), f"logs/{number}"))
                _copy_logs(path / "logs", out / parts[-1].logs)
            except CannotVouch as error:
                problems.append(Problem(error.message, error.hint))
        summary = Secrets.around().masked(merging.merge(parts, expected, problems))
        summary = replace(summary, merged_from=given)
        summary = baseline.apply(summary, summary.baseline if chosen is None else chosen, sources)
        folder.write_reports(summary, out)
    Terminal().conclude(summary, out)
    github.publish(summary)
    return summary


def _seen_from(out: Path, source: Path) -> str:
    is_on_one_drive = source.anchor == out.anchor
    return Path(os.path.relpath(source, out) if is_on_one_drive else source).as_posix()


def _is_in_checkout(baseline_file: Path, known: Baseline) -> bool:
    """Whether the baseline lies beside its sources, which alone can tell a fixed finding from one that was not seen."""
    return any((baseline_file.parent / entry.file).is_file() for entry in known.entries)


def _report_folders(source: Path) -> list[Path]:
    """Find the report folders in `source`: one itself, its report.json, or a folder of a CI service's downloads."""
    if source.is_file() and source.name == "report.json":
        return [source.parent]
    children = list(_subfolders(source))
    found = [path for path in (source, *children) if folder.holds_a_run(path)]
    # Beside other reports, .sanrig/report is an earlier run in this checkout.
    parents = [path for path in children if not (found and path.name == owned.DEFAULT_FOLDER)]
    found += [path for parent in parents for path in _subfolders(parent) if folder.holds_a_run(path)]
    return found or [source]


def _subfolders(parent: Path) -> Iterator[Path]:
    """Yield a folder's subfolders, but not a report's logs, nor what `debug` and reproduce commands leave in it."""
    own = ("logs", "debug", "reproduce") if folder.holds_a_run(parent) else ()
    return (path for path in sorted(parent.glob("*/")) if path.name not in own and not owned.is_build_tree(path))


def _is_earlier_merge(out: Path, sources: tuple[str, ...]) -> bool:
    """Whether `out` holds the result of the same command, which may be replaced. Any other report is a part."""
    if not (out / "report.json").exists():
        return not any(out.glob("logs/*/"))
    try:
        earlier = read_report(out)
    except CannotVouch:
        return False
    if earlier.merged_from:
        return earlier.merged_from == sources
    return bool(earlier.spans) and all(span.machine for span in earlier.spans)  # as sanrig 0.1 merged


def _copy_logs(source: Path, target: Path) -> None:
    """Copy a report's logs. Only plain files are copied: a link in a downloaded report could lead anywhere."""
    if source.is_symlink():
        return
    for parent, _, names in os.walk(source):
        copy = target / os.path.relpath(parent, source)
        copy.mkdir(parents=True, exist_ok=True)
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if path.is_file() and not path.is_symlink():
                shutil.copyfile(path, copy / path.name)


def record_baseline(request: Request, prune: bool = False) -> str:
    """Update the baseline from the last report, and say what changed. `prune` also drops entries that were not seen."""
    path, summary = request.baseline_file, _finished_report(request)
    before = baseline.read_baseline(path) if path.exists() else Baseline()
    judged = baseline.apply(summary, before, request.directory)
    after = baseline.updated(judged, prune)
    owned.edit(path, baseline.render(after))
    text = f"{path} holds {count(len(after.entries), 'finding')}: {len(judged.new_findings):,} added"
    text += f", {len(judged.fixed):,} fixed and removed."
    if judged.not_seen:
        fate = "removed" if prune else "kept, because the code is unchanged. --prune removes such entries"
        text += f"\n{len(judged.not_seen):,} not seen in this run and {fate}."
    return text


def record_timings(request: Request) -> str:
    path, summary = request.timings_file, _finished_report(request)
    before = timings.read_timings(path) if path.exists() else {}
    owned.edit(path, timings.render(timings.updated(summary, before)))
    return f"{path} holds the durations of this report's {count(len(summary.tests), 'test')}."


def _finished_report(request: Request) -> Summary:
    summary = read_report(request.report_dir)
    if summary.interrupted or not any(test.status.ran for test in summary.tests):
        why = "was interrupted" if summary.interrupted else "ran no test"
        raise CannotVouch(f"The run that wrote {request.report_dir} {why}.", "Run 'sanrig test' again first.")
    return summary
