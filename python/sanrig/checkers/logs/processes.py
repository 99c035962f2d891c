"""Reads what `inside/native/linked/accounting.c` records of each process: its start, and its leak check."""

import os
from dataclasses import replace
from enum import Enum
from pathlib import Path

from sanrig.core.frozen import frozen
from sanrig.core.model import Invocation

PROCESS_LOG = "processes"


class LeakCheckStatus(Enum):
    """What became of a process's leak check. The values are the records' first words."""

    MISSING = "started"
    CLEAN = "checked"
    LEAKED = "leaked"
    OFF = "check-off"


@frozen
class Process:
    invocation: Invocation | None = None  # None for a fork
    leak_check: LeakCheckStatus = LeakCheckStatus.MISSING


def read_processes(folder: Path) -> dict[int, Process]:
    """Read the process records in a log folder, by pid."""
    processes: dict[int, Process] = {}
    for name in os.listdir(folder):
        if name.startswith(PROCESS_LOG):
            processes |= parse_processes(os.fsdecode((folder / name).read_bytes()))
    return processes


def parse_processes(text: str) -> dict[int, Process]:
    """Parse records of `EVENT PID`. A start also has the folder, the program and its argv, each ended by a NUL."""
    events = {check.value: check for check in LeakCheckStatus}
    processes: dict[int, Process] = {}
    for record in text.split("\x1e")[:-1]:
        head, *details = record.removesuffix("\0").split("\0")
        event, _, pid = head.partition(" ")
        if event not in events or not (pid.isascii() and pid.isdigit() and len(pid) < 12):
            continue
        if len(details) >= 2:
            folder, program, *argv = details
            processes[int(pid)] = Process(Invocation(program, tuple(argv[1:]), folder))
        else:
            processes[int(pid)] = replace(processes.get(int(pid), Process()), leak_check=events[event])
    return processes
