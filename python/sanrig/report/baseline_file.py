"""sanrig-baseline.toml, which is meant to read well in a diff."""

import json
import re
from collections.abc import Iterator
from dataclasses import fields
from itertools import groupby
from pathlib import Path
from typing import Any

from sanrig.core import files
from sanrig.core.errors import UsageError, suggest
from sanrig.core.kinds import FindingKind
from sanrig.core.model import Baseline, KnownFinding, Loss
from sanrig.report.migration import READABLE_VERSIONS

VERSION = 3
_HEAD = f"""# Findings that do not fail a run. 'sanrig record baseline' writes this file.
# It keeps a note = "..." or a varies = true that you add to an entry, but no comments.
version = {VERSION}
"""
_KEYS = tuple(field.name for field in fields(KnownFinding) if field.name != "changed")
_LISTS = ("profiles", "calls", "digests", "sites")
_WIDTH = 100
_TESTS_HEAD = """# The tests whose leaks were recorded. One of these that starts to leak is a new finding.
[tests]
"""


def read_baseline(path: Path) -> Baseline:
    import tomllib

    try:
        document = tomllib.loads(files.read_user_text(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.", "Correct that line.") from error
    document = _folded(document)
    if (version := document.get("version")) not in READABLE_VERSIONS:
        fault = "has no version" if version is None else f"has version {version!r:.20}"
        hint = (
            "Upgrade sanrig." if isinstance(version, int) else f"A baseline starts with the line: version = {VERSION}"
        )
        raise UsageError(f"{path} {fault}, and this sanrig reads baselines up to version {VERSION}.", hint)
    entries = document.get("finding", [])
    if not isinstance(entries, list) or document.keys() - {"version", "finding", "tests"}:
        raise UsageError(f"{path} holds more than its version, [[finding]] tables and [tests].", "Remove the rest.")
    return Baseline(
        tuple(_entry(entry, f"{path}, finding {number}") for number, entry in enumerate(entries, 1)),
        _tests(document.get("tests", {}), path),
    )


def _tests(table: Any, path: Path) -> tuple[str, ...]:
    digests = _folded(table).get("digests", "") if isinstance(table, dict) else None
    if not isinstance(digests, str) or len(table) > bool(digests):
        raise UsageError(f"{path}: [tests] holds something other than its digests.", "Restore it, or remove it.")
    return tuple(digests.split())


def _folded(table: dict[str, Any]) -> dict[str, Any]:
    """Keys in any case. Entries under two spellings of [[finding]] add up."""
    folded: dict[str, Any] = {}
    for key, value in table.items():
        earlier = folded.get(name := key.strip().lower())
        folded[name] = earlier + value if isinstance(earlier, list) and isinstance(value, list) else value
    return folded


def _entry(value: Any, where: str) -> KnownFinding:
    table = _folded(value) if isinstance(value, dict) else {}
    if "id" not in table:
        raise UsageError(f"{where}: it has no id.", "Copy the id from the report, or remove the entry.")
    values: dict[str, Any] = {}
    for key, given in table.items():
        if key not in _KEYS:
            raise UsageError(f"{where}: there is no key '{key}'.", suggest(key, _KEYS))
        values[key] = _value(key, given, where)
    values.update(id=values["id"].strip().lower(), kind=FindingKind(values.get("kind", "")))
    return KnownFinding(**values)


def _value(key: str, given: Any, where: str) -> object:
    if key == "varies":
        if not isinstance(given, bool):
            raise UsageError(f"{where}: varies is neither true nor false.", "Write it without quotes.")
        return given
    if key == "blocks":
        if not isinstance(given, dict) or not all(type(number) is int for number in given.values()):
            raise UsageError(
                f"{where}: blocks is not a table of numbers.", 'Write blocks."TEST" = NUMBER for each test.'
            )
        return tuple(Loss(test, number) for test, number in given.items())
    items = given if key in _LISTS and isinstance(given, list) else [given]
    if not all(isinstance(item, str) for item in items):
        raise UsageError(f"{where}: {key} is not text.", "Put it in quotes.")
    return tuple(items) if key in _LISTS else given


def render(baseline: Baseline) -> str:
    """Sorted, and without line numbers, so that only a change in the findings or the tests changes the file."""
    lines = [_HEAD]
    for entry in sorted(baseline.entries, key=lambda entry: (entry.file, entry.function, entry.kind, entry.id)):
        lines += ["[[finding]]", *_fields(entry), ""]
    if baseline.tests:  # a line for each first byte, so that a new test changes one line
        rows = (" ".join(row) for _, row in groupby(sorted(baseline.tests), key=lambda digest: digest[:2]))
        lines += [f'{_TESTS_HEAD}digests = """', *rows, '"""', ""]
    return "\n".join(lines)


def _fields(entry: KnownFinding) -> Iterator[str]:
    """An empty list of calls is written too: with none at all, any path would be accepted."""
    for key in _KEYS:
        value = getattr(entry, key)
        if key == "blocks" or (not value and not (key == "calls" and value is not None)):
            continue
        if key in _LISTS and len(_toml(value)) > _WIDTH:
            yield from (f"{key} = [", *(f"  {_toml(item)}," for item in value), "]")
        else:
            yield f"{key} = {_toml(value)}"
    keys = {_toml(loss.test): loss.blocks for loss in entry.blocks or ()}
    yield from (f"blocks.{test} = {blocks}" for test, blocks in keys.items())


def _toml(value: object) -> str:
    """JSON's strings are TOML's too, but for these characters."""
    return re.sub("[\x7f\ud800-\udfff]", "\ufffd", json.dumps(value, ensure_ascii=False))
