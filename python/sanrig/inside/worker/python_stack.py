"""Lets `native/linked/crash_log.c` ask for the Python stack, with a signal, when ASan has found an error."""

from __future__ import annotations

import faulthandler
import signal
import sys


def offer() -> None:
    """Install the signal handler. Call it before the project's modules are imported: they look for it as they load."""
    if sys.platform == "linux":
        faulthandler.register(signal.SIGRTMAX - 3, file=2, all_threads=False)
