"""Keeps a package's objects, so that only what changed is compiled.

A backend may start from a clean copy each time, or write its generated headers again with new dates.
An object is used again only for the same command, when each file that the compiler read has the same content.
`build/systems/package/wheel.py` empties the store when anything else may matter, such as a new header.

Most calls end in `replay`, where importing json, re or hashlib would take longer than the work.
"""

import marshal
import os
import sys
from _blake2 import blake2b

from . import journal

REUSE = "SANRIG_REUSE"  # the variable that names the store
# These make the compiler read or write files that its depfile does not name.
_UNLISTED_FILES = (
    *("@", "--coverage", "-ftest-coverage", "-fprofile-", "-fauto-profile", "-fmodules", "-fplugin", "-fstack-usage"),
    *("-fdump-", "-gsplit-dwarf", "-save-temps", "-include-pch", "-specs", "-Wa,", "-MMD", "-Wp,-MMD"),
)


def replay() -> bool:
    """Restore the object that this process's command made before, if its inputs are unchanged."""
    if REUSE not in os.environ:
        return False
    try:
        journal_folder, output, content, depfile, rule, inputs = marshal.loads(_read(_slot()))
        if not all(journal.stamp(path) == then or _digest(_read(path)) == digest for path, then, digest in inputs):
            return False
        _write(output, content)
        if depfile:
            _write(depfile, os.fsencode(rule))
    except (OSError, ValueError, EOFError):
        return False
    os.utime(_slot())  # still in use
    journal.append(journal_folder, "compiled", output, rule)
    return True


def keep(journal_folder: str, output: str, depfile: str, rule: str, started_ns: int) -> None:
    """Store an object. `rule` is the text of its depfile, and `depfile` where the project wants that, if it does."""
    if REUSE not in os.environ or any(word.startswith(_UNLISTED_FILES) for word in sys.argv):
        return
    inputs = []
    try:
        if _may_use_precompiled_header():
            return
        for path in journal.prerequisites(rule):
            then, content = journal.stamp(path), _read(path)
            if os.stat(path).st_ctime_ns > started_ns or b".incbin" in content:
                return  # it was edited meanwhile, or pulls in a file through the assembler
            inputs.append((path, then, _digest(content)))
        if inputs:
            draft = f"{_slot()}.{os.getpid()}"
            _write(draft, marshal.dumps((journal_folder, output, _read(output), depfile, rule, inputs)))
            os.replace(draft, _slot())
    except OSError:
        pass  # it is compiled again next time


def _may_use_precompiled_header() -> bool:
    """Whether a searched folder has a precompiled header, whose own headers gcc's depfile leaves out."""
    paths = {word.removeprefix("-I") for word in sys.argv}
    folders = {".", *paths, *map(os.path.dirname, paths)}
    return any(name.endswith(".gch") for folder in filter(os.path.isdir, folders) for name in os.listdir(folder))


def _slot() -> str:
    return os.path.join(os.environ[REUSE], _digest(ascii([os.getcwd(), sys.argv]).encode()))


def _digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)
