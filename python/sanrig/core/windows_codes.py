"""The exit codes with which Windows ends a process. See "NTSTATUS Values" in Microsoft's [MS-ERREF]."""

import re

DLL_NOT_FOUND = 0xC0000135
EXCEPTIONS = {
    0x80000003: "breakpoint",
    0xC0000005: "access violation",
    0xC0000006: "in-page error",
    0xC000001D: "illegal instruction",
    0xC000007B: "a DLL is damaged, or for another processor",
    0xC000008E: "floating-point division by zero",
    0xC0000094: "integer division by zero",
    0xC0000095: "integer overflow",
    0xC0000096: "privileged instruction",
    0xC00000FD: "stack overflow",
    DLL_NOT_FOUND: "a DLL was not found",
    0xC0000139: "a DLL lacks a function",
    0xC000013A: "Ctrl-C",
    0xC0000142: "a DLL failed to initialize",
    0xC0000374: "heap corruption",
    0xC0000409: "abort, or a failed security check",
    0xC0000417: "invalid argument to the C library",
    0xE06D7363: "uncaught C++ exception",
}
_WINE_WORDS = {
    "page fault": 0xC0000005,
    "illegal instruction": 0xC000001D,
    "division by zero": 0xC0000094,
    "overflow": 0xC0000095,
    "privileged instruction": 0xC0000096,
    "stack overflow": 0xC00000FD,
}
_UNHANDLED = re.compile(rf"wine: Unhandled (?:exception 0x([0-9a-f]{{8}})|({'|'.join(_WINE_WORDS)}))")


def is_exception(code: int) -> bool:
    """Tell an error status from a small negative number that `main` returned."""
    return code in EXCEPTIONS or 0xC0000000 <= code < 0xD0000000


def describe(code: int) -> str:
    return f"exception 0x{code:08X}" + (f" ({EXCEPTIONS[code]})" if code in EXCEPTIONS else "")


def under_wine(code: int, output: str) -> int:
    """Recover a full exit code from Wine's output. Only the code's last byte leaves Wine."""
    for number, words in _UNHANDLED.findall(output):
        whole = int(number, 16) if number else _WINE_WORDS[words]
        if whole & 0xFF == code:
            return whole
    return code
