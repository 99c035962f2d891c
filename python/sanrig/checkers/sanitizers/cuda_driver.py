"""Suppresses the memory that the CUDA driver never frees, and lists it as unchecked. It is no bug of the project's."""

import re

from sanrig.findings.suppressions import Rule

# LSan has to leave these out by itself, or its exit code would replace the test's.
DRIVER_RULES = tuple(Rule("leak", pattern, "sanrig") for pattern in ("/libcuda.so", "/libnvidia-"))
_USED = re.compile(r"^ *(\d{1,20}) +(\d{1,20}) (\S+)$", re.MULTILINE)


def driver_leaks(log: str) -> list[str]:
    """Describe the driver's leaks, from LSan's table of the suppressions that it used."""
    patterns = {rule.pattern for rule in DRIVER_RULES}
    rows = _USED.findall(log.partition("Suppressions used:")[2])
    return [
        f"The CUDA driver's own leaks: {int(size):,} bytes in {int(count):,} blocks, through {pattern.strip('/-')}."
        for count, size, pattern in rows
        if pattern in patterns
    ]
