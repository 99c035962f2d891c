"""Works out which Debian packages a project's builds have used."""

import os
import re
import shutil
from pathlib import Path

from sanrig.build.steps import Steps
from sanrig.build.tree import Tree
from sanrig.core import owned
from sanrig.core.process import Command, capture

_WITH_THE_COMPILER = re.compile(r"(lib(c6|crypt|gcc|stdc\+\+|clang|python|x?32|[almt]san)|linux-libc|gcc|clang|llvm).*")
_PATHS_IN_A_CALL = 2000


def used_packages(build_dir: Path) -> list[str] | None:
    """Return the packages that own the headers and libraries which the builds read. None if that cannot be told."""
    folders = filter(owned.is_build_tree, owned.folders_in(build_dir)) if build_dir.is_dir() else ()
    records = [Steps.load(Tree(folder, "", lambda event: None)) for folder in folders]
    inputs = {
        path for steps in records for paths in (*steps.compiled.values(), *steps.linked.values()) for path in paths
    }
    if not inputs or not shutil.which("dpkg-query"):
        return None
    paths = sorted(path for path in map(os.path.normpath, inputs) if path.startswith(("/usr/include/", "/usr/lib/")))
    names = set()
    for start in range(0, len(paths), _PATHS_IN_A_CALL):
        answer = capture(Command(("dpkg-query", "--search", *paths[start : start + _PATHS_IN_A_CALL]))).stdout
        names.update(re.findall(r"(?m)^([a-z0-9][a-z0-9.+-]*)(?::\w+)?[:,] ", answer))
    return sorted(name for name in names if not _WITH_THE_COMPILER.fullmatch(name))
