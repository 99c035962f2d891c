"""Reads PDB files with Windows' own library, where there is no llvm-symbolizer. See "Using DbgHelp" in its manual."""

import ctypes
import sys
import threading
from ctypes import byref, c_uint32, c_uint64, c_void_p, c_wchar, c_wchar_p

assert sys.platform == "win32"

_NAME_LIMIT = 1024
_SYMBOL_SIZE = 88  # of SYMBOL_INFOW, whose name has one character
_UNDECORATE_LOAD_LINES_NO_PROMPTS = 0x2 | 0x10 | 0x200 | 0x80000
_BASE = 0x10000000
_SESSION = c_void_p(1)  # any number but 0 will do, since no process is read

_library = ctypes.WinDLL("dbghelp")
_library.SymLoadModuleExW.restype = c_uint64
_lock = threading.Lock()  # the library serves one thread at a time


class _Symbol(ctypes.Structure):
    _fields_ = (("size", c_uint32), ("unused", c_uint32 * 19), ("limit", c_uint32), ("name", c_wchar * _NAME_LIMIT))


class _ImagehlpLine(ctypes.Structure):
    _fields_ = (("size", c_uint32), ("key", c_void_p), ("line", c_uint32), ("file", c_wchar_p), ("address", c_uint64))


def look_up(module: str, offsets: list[int]) -> dict[int, list[tuple[str, str, int]]]:
    """Return the function, file and line of each offset. An inlined call counts as its caller."""
    with _lock:
        _library.SymSetOptions(_UNDECORATE_LOAD_LINES_NO_PROMPTS)
        # A search path of its own keeps it from the symbol servers in _NT_SYMBOL_PATH.
        if not _library.SymInitializeW(_SESSION, module.replace("/", "\\").rpartition("\\")[0], False):
            return {}
        try:
            base = _library.SymLoadModuleExW(_SESSION, None, module, None, c_uint64(_BASE), 0, None, 0)
            return {offset: [_at(c_uint64(base + offset))] for offset in offsets} if base else {}
        finally:
            _library.SymCleanup(_SESSION)


def _at(address: c_uint64) -> tuple[str, str, int]:
    symbol = _Symbol(size=_SYMBOL_SIZE, limit=_NAME_LIMIT - 1)
    line = _ImagehlpLine(size=ctypes.sizeof(_ImagehlpLine))
    # Without a line there is no PDB, and the name would only be that of the nearest export.
    if not _library.SymGetLineFromAddrW64(_SESSION, address, byref(c_uint32()), byref(line)):
        return "", "", 0
    file = line.file  # the next call reuses its memory
    _library.SymFromAddrW(_SESSION, address, byref(c_uint64()), byref(symbol))
    return symbol.name, file, line.line
