"""Reads and writes the timings file, which lets every machine divide the tests by duration in the same way."""

import json
from collections import Counter
from pathlib import Path

from sanrig.core import files
from sanrig.core.errors import UsageError
from sanrig.core.frozen import frozen
from sanrig.core.validation import Malformed, Validator, expect, load_versioned
from sanrig.report.summary import Summary

VERSION = 1
TIMINGS_LIMIT = 256 << 20
LONGEST = 1e9

Timings = dict[str, dict[str, float]]  # seconds, by profile and test


@frozen
class _TimingsFile:
    seconds: Timings


def read_timings(path: Path) -> Timings:
    try:
        document = load_versioned(files.read_user_text(path, TIMINGS_LIMIT), "version", VERSION)
        return Validator({float: _seconds}).read(document, _TimingsFile).seconds
    except Malformed as error:
        hint = "Delete it, and write it again with 'sanrig record timings'."
        raise UsageError(f"{path} is not a timings file that this sanrig can read: {error}.", hint) from error


def _seconds(value: float) -> float:
    if not 0 <= expect(value, (int, float), "a number of seconds") <= LONGEST:
        raise Malformed(f"{value!r:.40} is not a number of seconds")
    return value


def for_profile(timings: Timings, profile: str, variant: str) -> dict[str, float]:
    """Return a profile's durations, or else another build's, which are a better guess than none."""
    names = [f"{profile}@{variant}", profile, *sorted(timings, key=lambda name: (not name.startswith(profile), name))]
    return next((timings[name] for name in names if name in timings), {})


def updated(summary: Summary, before: Timings) -> Timings:
    """Add a run's durations. After a run of everything, tests that no longer exist are dropped."""
    present = Counter(share.profile for share in summary.shares)
    partial = {s.profile for s in summary.shares if s.is_filtered or present[s.profile] < s.total or summary.problems}
    timings = {name: dict(tests) for name, tests in before.items()}
    timings |= {share.profile: {} for share in summary.shares if share.profile not in partial}
    for test in summary.tests:
        timings.setdefault(test.profile, {})[test.id] = float(f"{min(max(test.seconds, 0), LONGEST):.2g}")
    return timings


def render(timings: Timings) -> str:
    return json.dumps({"version": VERSION, "seconds": timings}, indent=0, sort_keys=True) + "\n"
