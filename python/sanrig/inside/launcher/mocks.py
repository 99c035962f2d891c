"""Keeps sanrig's own objects from calling a project's mocks: the linker's --wrap applies to every object in a link."""

import os
import re
import subprocess
import zlib
from contextlib import suppress

_WRAP = re.compile(r"(?:^|,)--?wrap[=,](\w+)")


def past_mocks(rewritten: list[str], arguments: list[str], own: list[str], folder: str) -> list[str]:
    """Replace each of the `own` objects in a link with a copy that calls the real functions. Copies go to `folder`."""
    text = ",".join(word.removeprefix("-Wl,") for word in arguments if word != "-Xlinker")
    wrapped = sorted(set(_WRAP.findall(text)))
    if not wrapped:
        return rewritten
    objects = {word for word in own if word.endswith(".o")}
    return [f"-Wl,{_copy(word[len('-Wl,') :], wrapped, folder)}" if word in objects else word for word in rewritten]


def _copy(path: str, wrapped: list[str], folder: str) -> str:
    with open(path, "rb") as file:
        content = file.read()
    if not any(f"{name}\0".encode() in content for name in wrapped):
        return path
    copy = os.path.join(folder, f"{zlib.crc32(content + ascii(wrapped).encode()):08x}", os.path.basename(path))
    if not os.path.exists(copy):
        with suppress(OSError, subprocess.CalledProcessError):  # binutils may be absent, or for another processor
            _rename_calls(path, wrapped, copy)
    return copy if os.path.exists(copy) else path


def _rename_calls(path: str, wrapped: list[str], copy: str) -> None:
    called = subprocess.check_output(["nm", "--undefined-only", path], text=True).split()
    renames = [f"--redefine-sym={name}=__real_{name}" for name in wrapped if name in called]
    draft = f"{copy}.{os.getpid()}"
    os.makedirs(os.path.dirname(copy), exist_ok=True)
    subprocess.run(["objcopy", *renames, path, draft], check=True)
    os.replace(draft, copy)
