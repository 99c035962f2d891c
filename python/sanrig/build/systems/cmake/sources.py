"""Handles the changes that a CMake build misses: new files for a glob, and edits to what scripts or sub-builds read."""

import os
import re
from pathlib import Path

from sanrig.build import freshness
from sanrig.build.sources.changes import file_names, has_changed, top_folder
from sanrig.build.systems.cmake import driver
from sanrig.build.systems.cmake.reads import read_paths
from sanrig.build.workspace import Workspace
from sanrig.core import files
from sanrig.inside.launcher.journal import stamp

_GLOB = re.compile(r"(?i)\b(file\s*\(\s*GLOB|aux_source_directory)")


def follow(workspace: Workspace) -> None:
    """Run CMake or the sub-builds again if their inputs changed. Call it between the configure step and the build."""
    tree = workspace.tree
    key = files.digest(files.signature(driver.plan_file(tree)), "reads")
    is_new = files.recall(tree.state("cmake-files"), key) is None
    scripts, has_globs, reads, stamps = files.cached(tree.state("cmake-files"), key, lambda: _survey(workspace))
    names = list(file_names(workspace.project)) if has_globs or reads else []
    read = (f"{name} {stamp(name)}" for name in names if reads and re.search(reads, name.replace(os.sep, "/")))
    if has_changed(tree, "cmake-inputs", [*(names if has_globs else ()), *read]):
        _run_cmake_again(workspace)
    elif driver.uses_make(tree) and has_changed(tree, "cmake-stamps", map(stamp, scripts)) and not is_new:
        _run_cmake_again(workspace)  # `freshness` does this for Ninja
    own = (str(tree.path), str(tree.path.resolve()))
    if stamps and has_changed(tree, "sub-builds", [stamp(p) for p in freshness.inputs(tree) if not p.startswith(own)]):
        for folder in stamps:
            for path in Path(folder).glob("*-build"):  # without its stamp, the sub-build runs again
                path.unlink()


def _survey(workspace: Workspace) -> tuple[list[str], bool, str, list[str]]:
    """Return the CMake files, whether they use globs, what they read, and the ExternalProjects' stamp folders."""
    tree = workspace.tree
    plan = os.fsdecode(driver.plan_file(tree).read_bytes())
    if driver.uses_make(tree):
        listing = os.fsdecode((tree.native / "CMakeFiles" / "Makefile.cmake").read_bytes())
        names = re.findall(r'^  "(.+)"$', listing.partition("CMAKE_MAKEFILE_OUTPUTS")[0], re.MULTILINE)
    else:
        line = plan.partition(": RERUN_CMAKE ")[2].partition("\n")[0]
        names = [re.sub(r"\$(.)", r"\1", word) for word in re.findall(r"(?:\$.|[^ ])+", line)]
    scripts = [name for name in names if os.path.isabs(name) and "/share/cmake-" not in name and os.path.isfile(name)]
    texts = {Path(name).resolve(): os.fsdecode(Path(name).read_bytes()) for name in scripts}
    has_globs = any(map(_GLOB.search, texts.values()))
    top, build_dir = top_folder(workspace.project), tree.path.resolve()
    own = (text for path, text in texts.items() if path.is_relative_to(top) and not path.is_relative_to(build_dir))
    stamps = tree.native.rglob("*-stamp") if "-complete" in plan or driver.uses_make(tree) else ()
    return scripts, has_globs, read_paths(own), [str(path) for path in stamps if "-populate" not in path.name]


def _run_cmake_again(workspace: Workspace) -> None:
    os.utime(workspace.tree.native / "CMakeCache.txt")
