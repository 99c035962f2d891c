"""Python packages, built by their own backend and installed into an environment of sanrig's."""

import re
from dataclasses import replace
from pathlib import Path

from sanrig.build.interpreter import Venv
from sanrig.build.project import read_setup_script
from sanrig.build.result import Build
from sanrig.build.systems.cmake import ctest_discovery, driver, targets
from sanrig.build.systems.protocols import Kind
from sanrig.build.workspace import Workspace
from sanrig.core.errors import UsageError
from sanrig.core.model import Problem
from sanrig.settings.loading import read_pyproject

_NATIVE_TOOLS = re.compile(r"(?i)scikit.build|meson|cmake|cython|pybind11|nanobind|swig|maturin|setuptools.rust")
_NATIVE_SETUP = re.compile(r"ext_modules|cffi_modules|skbuild|cythonize|rust_extensions")


class Package:
    def __init__(self, workspace: Workspace) -> None:
        if workspace.request.settings.arch:
            raise UsageError("--arch cannot apply to a Python package.", "Add --kind cmake to test its native part.")
        if workspace.toolchain.is_cross:
            message = f"A Python package for {workspace.toolchain.system} has to be built there."
            raise UsageError(message, "Add --kind cmake to test its native part.")
        self._workspace = workspace

    def configure(self) -> None:
        """Install the build requirements. The backend itself configures as it builds."""
        from sanrig.build.systems.package.wheel import wheel_builder  # every project is asked whether it is a package

        wheel_builder(self._workspace).prepare()

    def has_tests(self) -> bool:
        return True

    def test_switches(self) -> list[tuple[str, str]]:
        return []

    def build(self) -> None:
        from sanrig.build.systems.package.wheel import wheel_builder

        space = self._workspace
        wheel_builder(self._workspace).build()
        targets.build_for_tests(space.tree, space.env, space.jobs)

    def result(self) -> Build | None:
        from sanrig.build.systems.package.install import install, source_parent

        space, project = self._workspace, self._workspace.project
        wheel = next((space.tree.path / "wheel").glob("*.whl"), None)
        if not wheel:
            return None
        built = space.inventory(driver.outside_outputs(space.tree))
        settings = space.request.settings
        plugins = ("pytest-run-parallel",) if settings.parallel_threads else ()
        installed = install(project, wheel, self._venv("env"), settings.test_requires, (*plugins, *settings.test_with))
        copies = {(space.tree.path / "source" / "project").resolve(): project.root}
        for name in installed.packages:
            if parent := source_parent(project, name):
                copies[installed.site.resolve() / name] = parent / name
        return replace(built, installed=installed, copies=copies)

    def _venv(self, name: str) -> Venv:
        assert self._workspace.interpreter  # KIND asks for one
        return Venv(self._workspace.tree, name, self._workspace.interpreter)


class PackageTests(ctest_discovery.CTest):
    """A package's CTest tests.

    pytest's are collected as the run starts, because the process that collects them goes on to run them.
    """

    def no_tests(self, build: Build) -> Problem:
        hint = "Name them after --, as a path or as --pyargs PACKAGE.tests. For a script, give --test-command."
        return Problem("pytest collected no tests.", hint)


def _is_package(root: Path) -> bool:
    return bool(read_pyproject(root)) or (root / "setup.py").is_file()


def _builds_native_code(root: Path) -> bool:
    pyproject, has_cmake = read_pyproject(root), (root / "CMakeLists.txt").is_file()
    system = pyproject.get("build-system", {})
    if _NATIVE_TOOLS.search(str(system)) or "ext-modules" in pyproject.get("tool", {}).get("setuptools", {}):
        return True
    if system and not has_cmake and not any(root.glob("*/CMakeLists.txt")) and _has_native_sources(root):
        return True  # through a backend or a build hook of its own
    setup = read_setup_script(root)
    # A CMake project's setup.py may only be for optional bindings.
    return bool(_NATIVE_SETUP.search(setup)) and (bool(system) or not has_cmake or "cmake" in setup.lower())


def _has_native_sources(root: Path) -> bool:
    paths = (path for pattern in ("*", "[!.]*/*", "src/*/*") for path in root.glob(pattern))
    return any(path.suffix in (".c", ".cc", ".cpp", ".pyx") for path in paths)


KIND = Kind(
    "pyproject.toml or setup.py",
    _is_package,
    Package,
    PackageTests(),
    _builds_native_code,
    needs_python=True,
    is_searched=False,
)
