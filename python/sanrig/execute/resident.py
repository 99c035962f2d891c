"""The protocol of a framework whose own process lists the tests, and then stays to run them."""

from collections.abc import Iterable
from typing import Protocol

from sanrig.core.events import Event
from sanrig.engine.results import Results
from sanrig.execute.executor import Executor
from sanrig.frameworks.suite import Suite


class Resident(Protocol):
    @property
    def suite(self) -> Suite:
        """The tests that it has listed. There may be none."""

    def begin(self, executor: Executor, results: Results) -> None:
        """Offer the process to the executor, and record what went wrong as it listed the tests."""

    def end(self, executor: Executor, results: Results) -> None:
        """End the process after the tests, and record what it shows as it exits."""

    def close(self) -> None:
        """End the process without running any test."""

    def proof(self, executor: Executor, results: Results) -> Iterable[Event]:
        """Say whether its tests ran the instrumented code."""
