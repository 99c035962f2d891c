"""Builds the library search path from the binaries' own RPATH and RUNPATH."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from sanrig.build.inventory import Artifact
from sanrig.build.result import Build
from sanrig.core import files

_OWN_FOLDER = re.compile(r"\$ORIGIN|\$\{ORIGIN\}|@loader_path")


def library_path(build: Build, program: Artifact | None, is_python: bool = False) -> tuple[str, ...]:
    """Return the program's own folders, then other binaries' folders that hold no conflicting copy of a library."""
    if build.toolchain.platform.uses_dlls:
        from sanrig.environment.dlls import dll_folders

        return dll_folders(build, program, is_python)
    if not build.toolchain.runtime(build.profile.sanitizers):
        return ()
    everything = build.products if is_python else build.artifacts
    own = _folders([program, *build.libraries_of(program)]) if program else []
    conflicting = _conflicting_folders(everything)
    others = [folder for folder in _folders(everything) if folder not in conflicting]
    return tuple(str(files.plain_path(folder)) for folder in dict.fromkeys([*own, *others]))


def _folders(artifacts: Iterable[Artifact]) -> list[Path]:
    entries = (
        str(artifact.path.parent).join(_OWN_FOLDER.split(entry))
        for artifact in artifacts
        for entry in artifact.binary.search_path
    )
    return [Path(entry).resolve() for entry in dict.fromkeys(entries) if os.path.isabs(entry) and os.path.isdir(entry)]


def _conflicting_folders(artifacts: Sequence[Artifact]) -> set[Path]:
    """Return the folders of different libraries that share a name.

    LD_LIBRARY_PATH beats RUNPATH, so every program would get the first of them.
    """
    homes = defaultdict(list)
    for artifact in artifacts:
        if artifact.binary.kind == "library":
            homes[artifact.path.name].append(artifact)
    rivals = (same for same in homes.values() if len({artifact.binary.build_id for artifact in same}) > 1)
    return {artifact.path.parent for same in rivals for artifact in same}
