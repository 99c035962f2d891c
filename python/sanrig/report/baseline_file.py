"""Reads and writes sanrig-baseline.toml, which is meant to read well in a diff."""

import re
from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from sanrig.core import files
from sanrig.core.errors import UsageError
from sanrig.core.frozen import frozen
from sanrig.core.model import Baseline, KnownFinding, Loss
from sanrig.core.validation import HandwrittenValidator, Malformed, expect, field_name, restore
from sanrig.report.migration import READABLE_VERSIONS

VERSION = 3
_HEAD = f"""# Findings that do not fail a run. 'sanrig record baseline' writes this file.
# It keeps a note = "..." or a varies = true that you add to an entry, but no comments.
version = {VERSION}
"""
_KEYS = tuple(field.name for field in fields(KnownFinding) if field.name != "changed")
_WIDTH = 100
_TESTS_HEAD = """# The tests whose leaks were recorded. One of these that starts to leak is a new finding.
[tests]
"""


@frozen
class _RecordedTests:
    digests: str = ""


@frozen
class _BaselineFile:
    version: int
    finding: tuple[KnownFinding, ...] = ()
    tests: _RecordedTests = _RecordedTests()


def read_baseline(path: Path) -> Baseline:
    document = files.read_toml(path)
    _check_version(next((value for key, value in document.items() if field_name(key) == "version"), None), path)
    try:
        stored = HandwrittenValidator("key", {tuple[Loss, ...]: _losses}).read(document, _BaselineFile)
    except Malformed as error:
        raise UsageError(f"{path}: {error}.", error.hint) from error
    entries = (replace(entry, id=entry.id.strip().lower(), changed=False) for entry in stored.finding)
    return Baseline(tuple(entries), tuple(stored.tests.digests.split()))


def _check_version(version: object, path: Path) -> None:
    if version in READABLE_VERSIONS:
        return
    fault = "has no version" if version is None else f"has version {version!r:.20}"
    hint = "Upgrade sanrig." if isinstance(version, int) else f"A baseline starts with the line: version = {VERSION}"
    raise UsageError(f"{path} {fault}, and this sanrig reads baselines up to version {VERSION}.", hint)


def _losses(value: object) -> tuple[Loss, ...]:
    table = expect(value, (dict,), "a table of numbers", 'Write blocks."TEST" = NUMBER for each test.')
    return tuple(Loss(test, blocks) for test, blocks in restore(table, dict[str, int]).items())


def render(baseline: Baseline) -> str:
    """Write the file's text. It is sorted and has no line numbers, so that it changes only with findings or tests."""
    lines = [_HEAD]
    for entry in sorted(baseline.entries, key=lambda entry: (entry.file, entry.function, entry.kind, entry.id)):
        lines += ["[[finding]]", *_fields(entry), ""]
    if baseline.tests:  # a line for each first byte, so that a new test changes one line
        rows = (" ".join(row) for _, row in groupby(sorted(baseline.tests), key=lambda digest: digest[:2]))
        lines += [f'{_TESTS_HEAD}digests = """', *rows, '"""', ""]
    return "\n".join(lines)


def _fields(entry: KnownFinding) -> Iterator[str]:
    """Yield the lines of an entry. An empty list of calls is written too: with none, any path would be accepted."""
    for key in _KEYS:
        value = getattr(entry, key)
        is_written = value is not None if key == "calls" else bool(value)
        if key == "blocks" or not is_written:
            continue
        if isinstance(value, tuple) and len(_toml(value)) > _WIDTH:
            yield from (f"{key} = [", *(f"  {_toml(item)}," for item in value), "]")
        else:
            yield f"{key} = {_toml(value)}"
    keys = {_toml(loss.test): loss.blocks for loss in entry.blocks or ()}
    yield from (f"blocks.{test} = {blocks}" for test, blocks in keys.items())


def _toml(value: Any) -> str:
    """Write one value. Bytes that were no text cannot be stored in TOML."""
    import tomlkit

    return re.sub("[\ud800-\udfff]", "\ufffd", tomlkit.item(value).as_string())
