"""What an archive says about the build in it. Every path is as it was on the machine that built."""

import json
import re
from dataclasses import asdict, field

from sanrig.build.own_code import sources_key
from sanrig.build.sources.code_files import checksum
from sanrig.core import files
from sanrig.core.frozen import frozen
from sanrig.core.validation import Malformed, load_versioned, restore
from sanrig.proof import probe_program
from sanrig.settings.build_systems import KindName
from sanrig.toolchain import Toolchain

VERSION = 1


@frozen
class PackedWheel:
    wheel: str
    names: tuple[str, ...]
    binaries: tuple[str, ...]


@frozen
class LeftOut:
    """A private file in a copy of the sources. The machine that tests takes it from its own checkout."""

    path: str  # from the project's folder
    date: int  # of the copy, in nanoseconds


@frozen
class Manifest:
    helpers: str  # see `helpers_version`
    host: str  # the system and processor that built
    kind: KindName
    profile: str
    tree: str  # the name of the build's folder
    toolchain: Toolchain
    cuda: bool
    python: str  # the interpreter's label, if the build is for one
    places: dict[str, str]  # each folder that files may name, with its role
    strays: dict[str, str]  # binaries that were built outside the tree, with their names in it
    runtimes: dict[str, str]  # the toolchain's libraries that came along, with their names in the tree
    links: dict[str, str]  # symbolic links in the tree, with their targets
    copies: dict[str, str]  # see `Build.copies`
    sources: dict[str, int]  # checksums, by the path from the project's folder
    package: PackedWheel | None = None
    # Archives of sanrig 0.1 have none of these.
    has_accounting: bool = False  # its programs have `inside/native/linked/accounting.c`
    preset: str | None = None
    build_command: str | None = None
    test_command: str | None = None
    required: tuple[str, ...] | None = None  # the sources that every checkout of that commit has
    left_out: dict[str, LeftOut] = field(default_factory=dict)  # by their names in the tree

    def render(self) -> str:
        return json.dumps({"version": VERSION, **asdict(self)}, indent=1)


def parse_manifest(data: bytes) -> Manifest:
    manifest = restore(load_versioned(data, "version", VERSION), Manifest)
    if not re.fullmatch(r"\w[\w.+-]*", manifest.tree) or not manifest.tree.startswith(f"{manifest.profile}-"):
        raise Malformed(f"{manifest.tree!r:.60} is not a valid build name")
    if "\\u0000" in manifest.render() or "" in manifest.places:
        raise Malformed("it holds an impossible path")
    return manifest


def helpers_version() -> str:
    """Return a digest of sanrig's own C code.

    An archive holds it compiled, and another version must compile its own.
    """
    return files.digest(sources_key(), checksum(probe_program.SOURCE))
