"""The record that `meson.py` hands to the process that runs `meson_main.py`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class MesonPlan(NamedTuple):
    tests: Sequence[str]
    logs: str  # each test's log folder has this name, with a suffix
    env: Mapping[str, str]
    prefix: Sequence[str]  # the words before each test's command
    timeout: float  # for a test that has none of its own
    most_seconds: float
    timeout_factor: float
