"""Calls a package's own build backend, in an environment that holds its build requirements."""

import os
import shlex
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sanrig.build.interpreter import Venv
from sanrig.build.project import Project
from sanrig.build.systems.package import undeclared, wheel_trace
from sanrig.build.tree import StepFailed, Tree
from sanrig.core import files
from sanrig.core.errors import CannotVouch
from sanrig.core.events import Remark
from sanrig.core.frozen import frozen

_DEFAULT_SYSTEM = {"requires": ["setuptools", "wheel"], "build-backend": "setuptools.build_meta:__legacy__"}


def build_system(project: Project) -> dict[str, Any]:
    return {**_DEFAULT_SYSTEM, **project.pyproject.get("build-system", {})}


def builds_out_of_source(project: Project) -> bool:
    system = build_system(project)
    wraps_one = "backend-path" in system and "scikit-build-core" in str(system["requires"])
    return str(system["build-backend"]).startswith(("scikit_build_core.build", "mesonpy")) or wraps_one


@frozen
class Backend:
    project: Project
    source: Path  # the project's root, or a copy of it
    venv: Venv
    env: Mapping[str, str]
    defines: Mapping[str, str]
    jobs: int
    cython_files: Sequence[Path]  # that have no generated C

    @property
    def tree(self) -> Tree:
        return self.venv.tree

    @property
    def _is_copy(self) -> bool:
        return self.source != self.project.root

    @property
    def _name(self) -> str:
        return str(build_system(self.project)["build-backend"])

    @property
    def _system(self) -> dict[str, Any]:
        """[build-system], with Cython if a file has yet to be translated. Many a setup.py uses it if it is there."""
        system = build_system(self.project)
        lacks_cython = self.cython_files and "cython" not in str(system["requires"]).lower()
        return {**system, "requires": [*system["requires"], "Cython"]} if lacks_cython else system

    def install_requirements(self) -> None:
        """Install the build requirements.

        The environment is kept where it can be, because new copies of its headers would compile everything again.
        """
        tree, system = self.tree, self._system

        def create() -> bool:
            tree.announce("Installing the build requirements")
            tree.state("backend-requirements").unlink(missing_ok=True)
            self.venv.create()
            self.venv.install("Installing the build requirements", system["requires"])
            return True

        def add() -> bool:
            more = self._call("get_requires_for_build_wheel", self._config_settings())
            self.venv.install("Installing the backend's requirements", more)
            return True

        if not self.venv.python.exists():
            tree.state("build-requirements").unlink(missing_ok=True)
        files.cached(tree.state("build-requirements"), files.digest(system), create)
        wheel_trace.hook_into(self.venv)
        scripts = [files.signature(self.project.root / name) for name in ("setup.py", "setup.cfg", "pyproject.toml")]
        files.cached(tree.state("backend-requirements"), files.digest(self.defines, scripts), add)

    def build_wheel(self, folder: Path) -> str:
        """Build the wheel into `folder`, and return its file name."""
        for arguments in undeclared.translations(self.project.root, self.cython_files) if self._is_copy else ():
            self._run_hook([str(self.venv.python), "-m", "cython", *arguments], str(self.source))
        return str(self._call("build_wheel", str(folder), self._config_settings()))

    def _call(self, hook: str, *arguments: object) -> Any:
        """Call a hook of the backend. If it fails to import an undeclared requirement, install that and try again."""
        added = set()
        while True:
            try:
                return self._call_once(hook, *arguments)
            except StepFailed as failure:
                requirement = undeclared.requirement_for(failure.output)
                if not requirement or requirement in added:
                    raise
            added.add(requirement)
            self.tree.emit(Remark(f"[{self.tree.profile}] The build needs {requirement}, so sanrig installs it."))
            self.venv.install("Installing the build requirements", [requirement])

    def _call_once(self, hook: str, *arguments: object) -> Any:
        from pyproject_hooks import BackendUnavailable, BuildBackendHookCaller

        path = build_system(self.project).get("backend-path")
        hooks = BuildBackendHookCaller(str(self.source), self._name, path, self._run_hook, str(self.venv.python))
        try:
            with warnings.catch_warnings(action="ignore"):  # the backend's, which are for the project's packagers
                return getattr(hooks, hook)(*arguments)
        except BackendUnavailable as error:
            hint = "Check [build-system] in pyproject.toml."
            raise CannotVouch(f"The build backend {self._name} cannot be imported: {error}", hint) from error

    def _config_settings(self) -> dict[str, str | list[str]]:
        if self._name.startswith("mesonpy"):
            options = [f"-D{name}={value}" for name, value in self.defines.items() if not name.startswith("CMAKE_")]
            return {"build-dir": str(self.tree.native), "setup-args": options, "compile-args": [f"-j{self.jobs}"]}
        if not builds_out_of_source(self.project):
            return {}
        defines = dict(self.defines)
        return {
            "build-dir": str(self.tree.native),
            "cmake.build-type": defines.pop("CMAKE_BUILD_TYPE"),
            "install.strip": "false",
            **{f"cmake.define.{name.partition(':')[0]}": value for name, value in defines.items()},
        }

    def _run_hook(
        self, cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        first, *rest = self.env["PATH"].split(os.pathsep)
        env = {
            **self.env,
            **(extra_environ or {}),
            "PATH": os.pathsep.join([first, str(self.venv.python.parent), *rest]),
            "VIRTUAL_ENV": str(self.venv.path),
            "CMAKE_BUILD_PARALLEL_LEVEL": str(self.jobs),
            "NO_COLOR": "1",
            "PYTHONDONTWRITEBYTECODE": "",  # it goes into the tree, and spares compiling the backend each time
        }
        if not builds_out_of_source(self.project):  # the convention among setup.py files that call CMake
            options = (f"-D{name}={value}" for name, value in self.defines.items())
            env["CMAKE_ARGS"] = f"{env.get('CMAKE_ARGS', '')} {shlex.join(options)}".strip()
        self.tree.run("The build", cmd, env, Path(cwd) if cwd else None)
