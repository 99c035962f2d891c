"""Decides what a build in a copy takes along and where the copies lie, and redirects paths into the checkout."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from sanrig.build.project import Project
from sanrig.build.sources.copier import is_build_folder
from sanrig.build.sources.repository import top_of
from sanrig.core import files

TOP = "project"  # the copy of the repository's top folder, or of the project's if it is in none
_SKIPPED_FOLDERS = {".git", ".hg", ".svn", ".sanrig", ".deps", ".libs", "autom4te.cache"}
_SIBLING = re.compile(r"(?:^|[\s=)}]|-[IL])/?\.\./([\w+-][\w.+-]*)")
_BUILD_SCRIPT = re.compile(r"(?i).*makefile.*|.*\.(mk|mak|make|d|sh)")
_NOT_SOURCES = re.compile(r"HOME|TMPDIR|TE?MP|(OLD)?PWD|(SANRIG|XDG|GIT)_.*|.*CACHE.*")


def origins(project: Project, build_command: str | None) -> dict[str, Path]:
    """Return the folders to copy, by their names under `native`: the project's, then what it reaches with `..`."""
    root = project.root
    main = project.directory if root.is_relative_to(project.directory) else root
    makefiles = (path for pattern in ("*[Mm]akefile*", "*.mk") for path in root.glob(pattern) if path.is_file())
    text = "\n".join([build_command or "", *(os.fsdecode(path.read_bytes()) for path in makefiles)])
    top = top_of(main) or main
    if top != main and re.search("--show-(toplevel|cdup)", text):
        return {TOP: top}
    # In its place below the repository's top, so that git knows its files. Make cannot work below an odd name.
    below = main.relative_to(top)
    name = Path(TOP, below if files.is_plain(below) else "")
    siblings = {(name.parent / word).as_posix(): root.parent / word for word in _SIBLING.findall(text)}
    others = {key: path for key, path in siblings.items() if main == root and path.exists() and key != name.as_posix()}
    return {name.as_posix(): main} | others


def is_skipped(folder: Path) -> bool:
    """Whether a folder holds no sources, and so is not copied."""
    if folder.name in _SKIPPED_FOLDERS or is_build_folder(folder):
        return True
    if folder.is_symlink() and any(parent.resolve().is_relative_to(folder.resolve()) for parent in folder.parents):
        return True  # a loop
    return os.path.exists(folder / "config.status") and not os.path.exists(folder / "configure")


def copy_of(path: Path, copies: Mapping[Path, Path]) -> Path | None:
    """Return the place of `path` in the copy, or None if it lies in no folder that is copied."""
    for copy, origin in copies.items():
        if path.is_relative_to(origin):
            relative = path.relative_to(origin)
            folders = (origin / part for part in (relative, *relative.parents) if part.parts)
            if not any(map(is_skipped, folders)):
                return copy / relative
    return None


def redirect_file(path: Path, copies: Mapping[Path, Path]) -> None:
    """In a copied Makefile or script, replace paths into the checkout, such as those that `configure` wrote."""
    if not _BUILD_SCRIPT.fullmatch(path.name):
        return
    origins = "|".join(re.escape(str(origin)) for origin in copies.values())
    whole_path = rf"""((?:^|[\s=:,(]|-[ILC])["']?)((?:{origins})(?:/[\w./+-]*)?)(?![\w.+-])"""
    before, status = os.fsdecode(path.read_bytes()), path.stat()
    after = re.sub(whole_path, lambda match: match[1] + _moved(match[2], copies), before)
    if after != before:
        path.write_bytes(os.fsencode(after))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _moved(text: str, copies: Mapping[Path, Path]) -> str:
    """Redirect a path to its copy. Only the checkout's part changes, so that a final slash stays."""
    if not copy_of(Path(text), copies):
        return text
    copy, origin = next((copy, origin) for copy, origin in copies.items() if Path(text).is_relative_to(origin))
    return f"{copy}{text.removeprefix(str(origin))}"


def redirected(env: Mapping[str, str], copies: Mapping[Path, Path], tree: Path) -> dict[str, str]:
    """Return the variables with each folder of the checkout replaced by its copy, as in CI_PROJECT_DIR or PATH."""

    def moved(entry: str) -> str:
        is_folder = os.path.isabs(entry) and os.path.isdir(entry)
        copy = copy_of(Path(entry).resolve(), copies) if is_folder else None
        return str(copy) if copy else entry

    variables = dict(env)
    for name, value in env.items():
        if not _NOT_SOURCES.fullmatch(name):
            variables[name] = os.pathsep.join(map(moved, value.split(os.pathsep)))
    # The build folder usually lies in the user's checkout, where git would find their repository.
    return variables | {"GIT_CEILING_DIRECTORIES": str(tree)}
