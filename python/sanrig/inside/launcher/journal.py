"""The launcher's record of each compile and link. `build/steps.py` reads it.

Each process appends to a file of its own. An entry is four fields, each ended by a NUL: its kind, the working folder,
what was made, and a text. The shell script of `build/injection/fast_path.py` writes the same format.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False  # without importing typing
if TYPE_CHECKING:
    from typing import Literal

    StepName = Literal["compiled", "linked", "remedied", "failed", "tried-plain"]  # see `build.steps.StepKind`

_DEPFILE_WORD = r"(?:\\[ #]|\S)+"
_RULE_HEAD = r"(?m)^.*?:(?=\s|$)"


def append(folder: str, kind: StepName, subject: str, text: str) -> None:
    fields = (kind, os.getcwd(), subject, text.replace("\0", ""))
    with open(os.path.join(folder, str(os.getpid())), "ab") as file:
        file.write(b"".join(os.fsencode(field) + b"\0" for field in fields))


def prerequisites(depfile: str) -> list[str]:
    """Return the files that a compiler's make rule names, each once."""
    import re  # see `reuse.py`

    text = re.sub(_RULE_HEAD, "", depfile.replace("\\\r\n", " ").replace("\\\n", " "))
    if "\\" not in text and "$" not in text:
        return list(dict.fromkeys(text.split()))
    words = (re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in re.findall(_DEPFILE_WORD, text))
    return list(dict.fromkeys(words))


def stamp(path: str | os.PathLike[str]) -> str:
    """Return a key that changes with the file, even if its date is put back or its link is pointed elsewhere."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return "absent"
    # uv installs by hard links, and each new one changes the status time of all.
    changed = status.st_ctime_ns if status.st_nlink == 1 else 0
    return f"{status.st_mtime_ns}:{status.st_size}:{status.st_ino}:{changed}"
