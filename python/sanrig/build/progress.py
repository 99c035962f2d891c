"""Turns a build's output into short lines of progress."""

import re

_LONGEST = 400  # characters of a line that is shown as it is
_OPTION = re.compile(r"(?:^|\s)(?:--?[A-Za-z]|/(?:c|nologo)\b)")
_COUNTER = re.compile(r"\[[ \d/%]+\] ")  # as Ninja and CMake's Makefiles print it
_SOURCE = re.compile(r"(?<![\w.+-])([\w.+-]+\.(?:c|cc|cpp|cxx|C|cu|m|mm|rs|S|s|f|f90|pyx))(?=[\s'\"`]|$)")
_OUTPUT = re.compile(r"\s-o\s+(?:\S*/)?([^\s/]+)")


class ProgressReader:
    """Reads a build's output in the chunks in which it arrives."""

    def __init__(self) -> None:
        self._unfinished = b""

    def latest(self, chunk: bytes) -> str:
        """Describe the last whole line so far. Empty if the chunk ends none."""
        whole, _, rest = (self._unfinished + chunk).rpartition(b"\n")
        self._unfinished = rest[-1 << 14 :]
        return describe(whole.rstrip().rpartition(b"\n")[2][-1 << 14 :].decode(errors="replace"))


def describe(line: str) -> str:
    """Name what a command works on, in place of the command. Empty for a command that names nothing."""
    if not _OPTION.search(line) and len(line) <= _LONGEST:
        return line.strip()
    match = _COUNTER.match(line)
    counter = match[0] if match else ""
    if sources := _SOURCE.findall(line):
        return f"{counter}Compiling {sources[-1]}"
    if output := _OUTPUT.search(line):
        return f"{counter}Linking {output[1]}"
    return ""
