"""sanrig itself on Windows' CPython, with a clang-cl that runs there too. All of it is under Wine."""

import shutil
import subprocess
import zipfile

import pytest

from support import PROJECTS, ROOT, Project, environment
from support.msvc import make_command_prompt, needs_llvm
from support.wine import TOOLS, WINDOWS_PYTHON, needs_windows_tools, needs_wine, new_prefix, windows_path

pytestmark = [pytest.mark.slow, needs_wine, needs_windows_tools, needs_llvm]
UNIT_TESTS = (
    "tests/build/test_projects.py",
    "tests/checkers/test_report_parsing.py",
    "tests/core/test_frozen.py",
    "tests/engine/test_planning.py",
    "tests/frameworks/test_output.py",
    "tests/settings/test_settings.py",
)


class Windows:
    """A checkout of sanrig, which build.py has set up in a command prompt with no package index."""

    def __init__(self, folder, wine):
        self.checkout, wheels = folder / "sanrig", windows_path(TOOLS / "wheels")
        self.env = environment(**wine, **make_command_prompt(folder / "tools"))
        self.env = {name: value for name, value in self.env.items() if not name.startswith(("PIP_", "UV_"))}
        self.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels, "UV_OFFLINE": "1", "UV_FIND_LINKS": wheels}
        for name in ("python/sanrig", "tests/support"):
            shutil.copytree(ROOT / name, self.checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("build.py", "pyproject.toml", "README.md", "tests/conftest.py", *UNIT_TESTS):
            (self.checkout / name).parent.mkdir(exist_ok=True)
            shutil.copy(ROOT / name, self.checkout / name)
        done = self.run(WINDOWS_PYTHON / "python.exe", "-c", "import build; build.set_up('pytest', 'hypothesis')")
        assert done.returncode == 0, done.stdout

    def start(self, *argv, cwd=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(["wine", *argv], cwd=cwd or self.checkout, env=self.env, errors="replace", **pipes)

    def run(self, *argv):
        process = self.start(*argv)
        output = process.communicate(timeout=600)[0]
        return subprocess.CompletedProcess(argv, process.returncode, output)

    def program(self, name):
        return self.checkout / ".venv/Scripts" / f"{name}.exe"

    def sanrig(self, project, *arguments):
        return project.finish(self.start(self.program("sanrig"), *arguments, cwd=project.path))


@pytest.fixture(scope="module")
def windows(tmp_path_factory, pytestconfig):
    wine = new_prefix(pytestconfig)
    for name in ("ucrtbase.dll", "vcruntime140.dll"):  # Windows has Microsoft's, and ASan cannot patch Wine's
        shutil.copy(WINDOWS_PYTHON / name, f"{wine['WINEPREFIX']}/drive_c/windows/system32")
    wine = wine | {"WINEDLLOVERRIDES": wine["WINEDLLOVERRIDES"] + ";ucrtbase,vcruntime140=n,b"}
    return Windows(tmp_path_factory.mktemp("windows"), wine)


def test_the_unit_tests_pass(windows):
    done = windows.run(windows.program("python"), "-m", "pytest", "-q", *UNIT_TESTS)
    assert done.returncode == 0, done.stdout


def test_a_ctest_project_gets_its_verdicts(windows, tmp_path):
    project = Project(tmp_path / "a project").copy("windows")
    run = windows.sanrig(project, "test", "-p", "release", "-k", "passes|quotes|fails|null|hangs").expect(1)
    expected = {"passes": "passed", "quotes": "passed", "fails": "failed", "follows_null": "crashed"}
    assert run.statuses == expected | {"hangs": "timeout"}
    assert "0xC0000005 (access violation)" in run.test("follows_null")["note"]

    windows.sanrig(project, "test", "-p", "release", "-k", "passes").expect(0)
    next(project.path.rglob("grid.dll")).unlink()
    run = windows.sanrig(project, "test", "-p", "release", "-k", "passes", "--no-build").expect(4)
    assert "grid.dll, which grid_test.exe needs, was not found" in run.output


@pytest.mark.usefixtures("room_for_asan")
def test_an_asan_module_imports_only_with_sanrig_and_reports_its_bug(windows, project, tmp_path):
    shutil.copy(PROJECTS / "windows/grid.c", project.copy("windows_package").path)
    run = windows.sanrig(project, "test", "-j", "1").expect(3)
    assert list(run.statuses.values()) == ["finding", "passed"]
    assert run.blamed == {("heap-buffer-overflow", "grid_cell", "tests/test_grid.py::test_past_the_end")}
    assert run.findings[0]["location"] == {"file": "grid.c", "line": 5, "function": "grid_cell"}

    with zipfile.ZipFile(next(project.path.rglob("grid-*.whl"))) as wheel:
        assert not [name for name in wheel.namelist() if "clang_rt" in name]
        wheel.extractall(site := tmp_path / "site")
    shutil.copy(site / "grid_libs/cells.dll", site)  # so that only ASan's DLL is missing
    script = f"import sys; sys.path.append({windows_path(site)!r}); import grid"
    assert "DLL load failed while importing grid" in windows.run(WINDOWS_PYTHON / "python.exe", "-c", script).stdout
