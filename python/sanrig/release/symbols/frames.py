"""Recognizes the raw frames that crash handlers print."""

import re

from sanrig.core.frozen import frozen

_OFFSET = r"0x(?P<offset>[0-9a-fA-F]{1,16})\b"

# `#3 0x7f12 (/lib/x.so+0x12) (BuildId: 9f)`; macOS adds `:arm64`. The runtime has already stepped back into the call.
_SANITIZER = re.compile(
    r"(?<!\S)\((?P<module>[^ ()](?:[^()]|\([^()]*\))*?)(?::(?P<architecture>arm64e?|x86_64h?|i386))?"
    rf"\+{_OFFSET}\)(?: \(BuildId: (?P<build_id>[0-9a-fA-F]{{4,128}})\))?"
)
# glibc's backtrace_symbols: `x.so(+0x12)[0x7f12]`, `x.so(name+0x12) [0x7f12]`, and without PIE `program[0x401012]`.
_GLIBC = re.compile(rf"\((?P<symbol>[\w.$@]*)\+(?:{_OFFSET}|0)\) ?\[0x[0-9a-f]+\]")
_GLIBC_FIXED = re.compile(rf"(?:\(\) ?)?\[{_OFFSET}\]")
# Python's faulthandler: `Binary file "x.so", at name+0x12 [0x7f12]`.
_PYTHON = re.compile(rf'Binary file "(?P<module>[^"]+)", at (?P<symbol>[\w.$@]*)\+{_OFFSET}')
# Windows debuggers and crash handlers: `x.dll+0x12`.
_WINDOWS = re.compile(rf"(?<![\w.+-])(?P<module>[\w.+-]+\.(?:dll|exe|pyd)) ?\+ ?{_OFFSET}", re.IGNORECASE)

_LONGEST_LINE = 4096
_UUID_DIGITS = 32


@frozen
class RawFrame:
    module: str
    offset: int  # from the symbol if there is one, otherwise in the module
    symbol: str = ""
    build_id: str = ""
    architecture: str = ""
    is_return_address: bool = False  # then the call is the instruction before it


def parse_frame(line: str) -> RawFrame | None:
    if "0x" not in line or len(line) > _LONGEST_LINE:
        return None
    if match := _SANITIZER.search(line):
        architecture, build_id = match["architecture"] or "", match["build_id"] or ""
        if architecture:  # only so much of it can be a Mach-O UUID
            build_id = build_id[:_UUID_DIGITS]
        return RawFrame(match["module"], _offset(match), build_id=build_id, architecture=architecture)
    if match := _PYTHON.search(line):
        return RawFrame(match["module"], _offset(match), match["symbol"], is_return_address=True)
    match = _GLIBC.search(line) or _GLIBC_FIXED.search(line)
    module = _path_before(line, match.start()) if match else ""
    if match and module:
        return RawFrame(module, _offset(match), match.groupdict().get("symbol", ""), is_return_address=True)
    if match := _WINDOWS.search(line):
        return RawFrame(match["module"], _offset(match))
    return None


def _offset(match: re.Match[str]) -> int:
    return int(match["offset"] or "0", 16)


def _path_before(line: str, end: int) -> str:
    """Return the path that ends here.

    Loggers put words before it, so it starts at the first slash, or the last word.
    """
    words = line[:end].split(" ")
    start = next((index for index, word in enumerate(words) if word.startswith(("/", "./", "../"))), -1)
    return " ".join(words[start:]).lstrip() if words[-1] else ""
