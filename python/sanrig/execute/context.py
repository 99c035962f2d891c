"""What all the test processes of one build share."""

import itertools
import math
import threading
import time
from collections.abc import Iterator
from dataclasses import field
from pathlib import Path

from sanrig.build.result import Build
from sanrig.core.events import Emit, Unchecked
from sanrig.core.frozen import frozen
from sanrig.environment import RunEnv
from sanrig.execute.sweep import Trail
from sanrig.findings.from_reports import FindingBuilder
from sanrig.frameworks.suite import Suite
from sanrig.settings import Request

DEFAULT_TIMEOUT = 1500.0  # CTest's


@frozen
class RunContext:
    request: Request
    build: Build
    env: RunEnv
    finding_builder: FindingBuilder
    logs: Path  # a plain name for this profile's folder of logs
    emit: Emit
    cancelled: threading.Event
    trail: Trail = field(default_factory=Trail)
    began: float = field(default_factory=time.time)
    _numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def new_log_folder(self) -> Path:
        folder = self.logs / f"{next(self._numbers):04}"
        folder.mkdir()
        return folder

    def unchecked(self, text: str) -> None:
        self.emit(Unchecked(self.build.profile.name, text))

    @property
    def timeout_factor(self) -> float:
        return self.request.settings.timeout_factor * self.env.slowdown

    def time_limit(self, suite: Suite) -> float:
        """Return the time limit of each test: its own TIMEOUT or the user's, whichever is less."""
        own, given = suite.rules.timeout, self.request.settings.timeout
        if own is None:
            return given or DEFAULT_TIMEOUT * self.env.slowdown
        return min(own * self.timeout_factor, given or math.inf)
