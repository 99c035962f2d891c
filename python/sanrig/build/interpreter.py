"""The Python that a package is built for, and the environments made from it."""

import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from sanrig.build.shared_cache import share_installed_bytecode
from sanrig.build.tools import tool
from sanrig.build.tree import Tree
from sanrig.core import files
from sanrig.core.errors import UsageError
from sanrig.core.frozen import frozen
from sanrig.core.platforms import HOST
from sanrig.core.process import Command, capture

_LINK_BYTECODE = Path(__file__).parents[1] / "inside" / "bytecode.py"
_ASK = """
import json, sys, sysconfig
print(json.dumps(dict(
    executable=getattr(sys, "_base_executable", sys.executable), implementation=sys.implementation.name,
    major=sys.version_info[0], minor=sys.version_info[1], abi_flags=getattr(sys, "abiflags", ""),
    include=sysconfig.get_path("include"), platform_include=sysconfig.get_path("platinclude"))))
"""


@frozen
class Interpreter:
    executable: str
    implementation: str
    major: int
    minor: int
    abi_flags: str
    include: str
    platform_include: str

    @property
    def is_free_threaded(self) -> bool:
        return "t" in self.abi_flags

    @property
    def label(self) -> str:
        name = "py" if self.implementation == "cpython" else self.implementation
        return f"{name}{self.major}.{self.minor}{self.abi_flags}"


def find_interpreter(wanted: str | None, cache: Path) -> Interpreter:
    """Find a Python by its program, or by a version such as 3.12. The default is the one that runs sanrig."""
    name = wanted or sys.executable
    path = shutil.which(name) or _found_by_uv(name, cache) or _installed_by_pyenv(name)

    def ask() -> object:
        done = capture(Command((path or name, "-I", "-c", _ASK)))
        if done.returncode or not done.stdout.startswith("{"):
            reason = done.stderr.strip().partition("\n")[0] if path else "it was not found"
            raise UsageError(f"Cannot use the Python '{name}': {reason}.", "Give --python an interpreter's full path.")
        return json.loads(done.stdout)

    if not path or _is_shim(path):
        return Interpreter(**ask())  # type: ignore[arg-type]
    key = files.digest(os.path.realpath(path), files.signature(path))
    return Interpreter(**files.cached(cache / f"python-{key}.json", key, ask))


def _found_by_uv(name: str, cache: Path) -> str:
    return capture(Command((tool("uv"), "python", "find", "--no-project", name), env=_uv_env(cache))).stdout.strip()


def _installed_by_pyenv(version: str) -> str:
    """Find pyenv's newest Python of this version. Its shims lead only to the versions that are switched on."""
    from packaging.version import Version

    root = Path(os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv"))
    number, variant = version.removesuffix("t"), "t" if version.endswith("t") else ""
    matching = {}
    for python in root.glob("versions/*/bin/python"):
        name = python.parents[1].name
        if re.fullmatch(rf"{re.escape(number)}(\.\d+)*{variant}", name) and re.fullmatch(r"\d+(\.\d+)*t?", name):
            matching[Version(name.removesuffix("t"))] = str(python)
    return matching[max(matching)] if matching else ""


def can_write_cache(name: str, variable: str) -> bool:
    """Whether a tool can use its usual folder. A container's user often has no home."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), name)
    folder = Path(os.path.abspath(os.environ.get(variable) or usual))
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _uv_env(cache: Path) -> dict[str, str]:
    env = {**os.environ, "NO_COLOR": "1"}
    if can_write_cache("uv", "UV_CACHE_DIR"):
        return env
    return env | {"UV_CACHE_DIR": str(cache / "uv")}


def _is_shim(path: str) -> bool:
    """Whether this is a version manager's script, which may lead to another interpreter each time."""
    with open(path, "rb") as file:
        return file.read(2) == b"#!"


def share_bytecode(tree: Tree, python: str, *package_folders: str) -> None:
    """Link an interpreter's existing bytecode into the tree. That only saves time, so a failure is ignored."""

    def link() -> bool:
        capture(Command((python, "-I", "-S", "-B", str(_LINK_BYTECODE), str(tree.bytecode), *package_folders)))
        return True

    files.cached(tree.state(f"bytecode-{files.digest(python, package_folders)}"), "", link)


@frozen
class Venv:
    tree: Tree
    name: str
    interpreter: Interpreter

    @property
    def path(self) -> Path:
        return self.tree.path / self.name

    @property
    def python(self) -> Path:
        return self.path / HOST.venv_python

    @property
    def site(self) -> Path:
        return next(self.path.glob(HOST.venv_site))

    def create(self) -> None:
        share_bytecode(self.tree, self.interpreter.executable)
        self._uv(
            "Making the environment", "venv", "--clear", "--no-project", "-p", self.interpreter.executable, self.path
        )

    def install(self, what: str, requirements: Sequence[str], hint: str = "") -> None:
        if requirements:
            self._uv(what, "pip", "install", "-p", self.python, *requirements, hint=hint)
            share_installed_bytecode(self.tree, self.site)

    def _uv(self, what: str, *arguments: str | Path, hint: str = "") -> None:
        env = _uv_env(self.tree.path.parent / "sanrig-cache") | {"PYTHONPYCACHEPREFIX": str(self.tree.bytecode)}
        self.tree.run(what, [tool("uv"), *arguments], env, hint=hint)
