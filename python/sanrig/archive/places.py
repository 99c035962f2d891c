"""The folders that a build's files name, by role, so that one machine's can be matched with another's."""

import shutil
import sys
from pathlib import Path

from sanrig.build.interpreter import Interpreter
from sanrig.build.own_code import INSIDE
from sanrig.build.project import Project
from sanrig.build.tools import tool
from sanrig.core import files

COMPILED_IN = ("build", "project", "root", "repository")  # the roles that binaries are patched for


def places(project: Project, build_dir: Path, interpreter: Interpreter | None) -> dict[str, Path]:
    cmake = Path(tool("cmake")).parents[1]
    is_venv = sys.prefix != sys.base_prefix
    ccache = shutil.which("ccache")
    found = {
        "repository": next((folder for folder in project.directory.parents if (folder / ".git").exists()), None),
        "root": project.root,
        "project": project.directory,
        "build": build_dir,
        "sanrig's environment": Path(sys.prefix) if is_venv else None,
        "sanrig's helpers": INSIDE,
        "cmake's modules": next(cmake.glob("share/cmake-*"), None),
        **{name: Path(tool(name)) for name in ("cmake", "ctest", "ninja")},
        "ccache": Path(ccache) if ccache else None,
        "python": Path(interpreter.executable) if interpreter else None,
    }
    if (project.directory / ".git").exists():
        found["repository"] = None
    return {role: path for role, path in found.items() if path}


def spellings(found: dict[str, Path]) -> dict[str, str]:
    """Return each way in which a build may have written a place's path, with its role."""
    return {
        spelling: role
        for role, path in found.items()
        for name in (path, files.plain_path(path) if role in ("build", "root") else path)
        for spelling in (str(name), name.as_posix())
        if name != name.parent
    }
