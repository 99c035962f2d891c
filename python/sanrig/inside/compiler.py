"""Runs the C compiler on sanrig's own code. `sanrig.build.own_code` adds the caches."""

from __future__ import annotations

import os
from collections.abc import Sequence


def run_compiler(compiler: Sequence[str], attempts: Sequence[Sequence[str]], output: str) -> str:
    """Make `output` with the first list of arguments that works. Returns the compiler's errors, or nothing."""
    import subprocess

    draft = f"{output}.{os.getpid()}"
    for arguments in attempts:
        command = [*compiler, *arguments, "-o", draft]
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
        except OSError as error:
            return f"{compiler[0]} cannot be started: {error.strerror}."
        if done.returncode == 0:
            os.replace(draft, output)
            return ""
    errors = [line for line in done.stderr.splitlines() if "error" in line]
    return "\n".join(errors[:3]) or f"{compiler[0]} exited with {done.returncode}."
