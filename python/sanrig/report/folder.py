"""Clears and fills the report folder, without overwriting a file of the user's."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from sanrig.core import files, owned
from sanrig.core.errors import UsageError
from sanrig.core.masking import Secrets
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
# How each file starts. A report of sanrig 0.1, or of a run that was killed, is in no record.
_STARTS = {
    "report.json": rb'\{"schema": \d+,\s+"exit_code"',
    "junit.xml": rb'<testsuites( />|><testsuite name="[^"]*" tests="\d+" time="[\d.]+" failures=)',
    "findings.sarif": rb'\{"\$schema".*"driver": \{"name": "sanrig"',
    "index.html": rb"(?s)<!doctype html>.*<title>sanrig report</title>",
}
INTERNAL_ERROR = "internal-error.txt"


def open_folder(folder: Path) -> None:
    """Make the folder, so that it can be locked."""
    owned.adopt(folder)


def _check(folder: Path) -> None:
    """Raise `UsageError` if a run would overwrite a file of the user's."""
    logs = folder / "logs"
    for path in (folder / name for name in WRITERS):
        if os.path.lexists(path) and not _is_report(path):
            message = f"{path} exists, and sanrig did not write it, or it was changed since."
            raise UsageError(message, "Move it, or name another --report-dir.")
    owned.claim(logs)
    made = {name.partition("/")[0] for name in owned.read_record(logs).made or ()}
    made.update(path.parent.name for path in logs.glob("*/0001"))
    if in_the_way := [name for name in _users_logs(logs) if name.partition("/")[0] in made]:
        message = f"{logs / in_the_way[0]} lies among the last run's logs, and sanrig did not write it."
        raise UsageError(message, "Move it, or name another --report-dir.")


def clear(folder: Path) -> list[Path]:
    """Remove the last run's reports, so that a killed run leaves no clean one behind. Return the files that stay."""
    _check(folder)
    for name in WRITERS:
        (folder / name).unlink(missing_ok=True)
    logs = folder / "logs"
    names = _users_logs(logs)
    kept = owned.remove(logs, names)
    owned.begin(owned.claim(logs), names, is_deep=True)
    owned.give_back(folder, WRITERS)
    return kept


def write_reports(summary: Summary, folder: Path, secrets: Secrets | None = None) -> None:
    """Write the files, mask the logs, and record both as sanrig's."""
    logs, secrets = folder / "logs", secrets or Secrets.around()
    rendered = {name: render(summary) for name, render in WRITERS.items()}
    written = {name: text for name, text in rendered.items() if text}
    owned.finish(logs, [INTERNAL_ERROR])
    record = owned.read_record(logs)
    for name in record.made or ():
        secrets.mask_file(logs / name)
    for name, text in written.items():
        files.write_text(folder / name, text)
    digests = {name: owned.content_digest(folder / name) for name in written}
    seal = "" if summary.merged_from else _seal(folder)
    owned.write_record(logs, replace(record, beside=digests, seal=seal))


def was_made_here(folder: Path) -> bool:
    """Whether a run wrote this report in this place. A copy, a download or a merge does not count."""
    return owned.read_record(folder / "logs").seal == _seal(folder)


def holds_a_run(folder: Path) -> bool:
    """Whether it is a report folder, if only that of a run that was killed. Uploads often drop hidden files."""
    logs = folder / "logs"
    if os.path.exists(folder / "report.json"):
        return True
    return os.path.exists(logs / owned.MARKER) or any(logs.glob("*/[0-9][0-9][0-9][0-9]/output.txt"))


def _seal(folder: Path) -> str:
    """Return a digest of report.json's inode and change time, which no copy can choose."""
    status = (folder / "report.json").stat()
    return files.digest(status.st_ino, status.st_ctime_ns)


def _is_report(path: Path) -> bool:
    folder = path.parent
    if path.is_symlink() or not path.is_file() or not (owned.is_ours(folder) or owned.is_ours(folder / "logs")):
        return False
    recorded = owned.read_record(folder / "logs").beside.get(path.name)
    if path.name == "report.json":  # nobody edits it, but it may be damaged, or replaced by that of another run
        if folder.parent.name == owned.DEFAULT_FOLDER:
            return True
    elif recorded:
        return recorded == owned.content_digest(path)
    with path.open("rb") as file:
        return re.match(_STARTS.get(path.name, b""), file.read(1024)) is not None


def _users_logs(logs: Path) -> list[str]:
    """List the user's files among the logs. Hidden ones are an editor's or a file manager's, and do not count."""
    names = [name for name in owned.users_files(logs) if "/." not in name]
    if owned.read_record(logs).made is None:  # sanrig keeps each process's files two folders down
        shallow = (*logs.glob("[!.]*"), *(path for path in logs.glob("[!.]*/[!.]*") if not path.parent.name.isdigit()))
        found = (path for path in shallow if path.is_file() and path.name != INTERNAL_ERROR)
        names += [path.relative_to(logs).as_posix() for path in found]
    return sorted(set(names))
