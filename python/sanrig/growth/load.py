"""Runs one round of the user's `--load` command."""

from collections.abc import Callable
from typing import NamedTuple

from sanrig.core.exits import Exit, Stop
from sanrig.core.process import Command, spawn, supervise

OUTPUT_TAIL = 1000  # bytes that are kept
_NOT_A_COMMAND = (126, 127)  # the shell's exit codes


class Failure(NamedTuple):
    ending: Exit
    output: str

    @property
    def is_hopeless(self) -> bool:
        return self.ending.code in _NOT_A_COMMAND

    def __str__(self) -> str:
        return "\n  ".join([f"{self.ending}.", *self.output.strip().splitlines()[-8:]])


def run_load(command: Command, should_stop: Callable[[], bool]) -> Failure | None:
    output = bytearray()

    def keep_end(chunk: bytes) -> None:
        output[:] = (output + chunk)[-OUTPUT_TAIL:]

    ending = supervise(spawn(command), keep_end, lambda: Stop.CANCELLED if should_stop() else None)
    return Failure(ending, output.decode(errors="replace")) if ending.code else None
