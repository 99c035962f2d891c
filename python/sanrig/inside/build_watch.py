"""Logs what the Python processes of a package's build read and start. A .pth file in its environment calls `start`.

Each process appends to a file of its own. An entry is its kind and a name, ended by a NUL.
"""

from __future__ import annotations

import os
import re
import sys
from typing import Any

READ = "r"  # a file that was opened or a folder that was listed
STARTED = "s"  # a program
_QUESTIONS = {"--version", "-version", "-V", "-v", "--help"}


def start(folder: str) -> None:
    if not hasattr(sys, "addaudithook") or not os.path.isdir(folder):
        return
    bytecode = sys.pycache_prefix or folder  # no input, and its paths may be too long for Windows to resolve
    unwatched = (os.path.dirname(os.__file__), sys.prefix, bytecode, folder, "/proc/", "/sys/", "/dev/")
    seen: set[str] = set()

    def log(kind: str, name: str) -> None:
        if kind + name not in seen:
            seen.add(kind + name)
            with open(os.path.join(folder, str(os.getpid())), "ab") as file:
                file.write(os.fsencode(kind + name) + b"\0")

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        try:
            if event in ("subprocess.Popen", "os.system"):
                for program in programs(arguments[1] if event == "subprocess.Popen" else arguments[0]):
                    log(STARTED, program)
            elif name := _name_read(event, arguments):
                path = os.path.join(os.getcwd(), name)
                if not path.startswith(unwatched):
                    log(READ, path)
        except (OSError, TypeError, ValueError):
            pass  # the call itself will fail, with a better message

    sys.addaudithook(watch)


def _name_read(event: str, arguments: tuple[Any, ...]) -> str:
    if event == "exec":  # a module's source is not opened while its bytecode is current
        name = str(getattr(arguments[0], "co_filename", ""))
        return name if name.endswith(".py") else ""
    is_read = event in ("os.listdir", "os.scandir") or (event == "open" and not arguments[2] & os.O_WRONLY)
    if is_read and isinstance(arguments[0], (str, bytes, os.PathLike)):
        return os.fsdecode(arguments[0])
    return ""


def programs(command: Any) -> list[str]:
    """Return the programs that a command starts, unless it only asks for a version."""
    if isinstance(command, (str, bytes, os.PathLike)):
        parts = re.split(r"[;&|\n`]|\$\(", re.sub(r"\d?>&\d", "", os.fsdecode(command)))
        return [name for part in parts for name in programs(part.split())]
    words = [os.fsdecode(word) for word in command]
    if len(words) > 2 and words[1] == "-c" and os.path.basename(words[0]) in ("sh", "bash"):
        return programs(words[2])
    return [] if len(words) == 2 and words[1] in _QUESTIONS else words[:1]
