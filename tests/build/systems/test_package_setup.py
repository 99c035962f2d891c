"""Finding a package's interpreter and the lists of what its tests need, also for a user without a home."""

import sys

import pytest

from sanrig.build.interpreter import Venv, find_interpreter
from sanrig.build.project import Project
from sanrig.build.systems.package.requirements import Requirements, needs_of_tests, one_by_one
from sanrig.build.tree import Tree
from support.zoo import zoo


@pytest.mark.parametrize(
    ("names", "found"),
    [
        (["requirements/test_requirements.txt", "requirements/doc_requirements.txt", "requirements.txt"], 1),
        (["Tests/requirements.txt", "tests/data.txt", "test.txt"], 1),
        (["requirements-test.txt", "requirements/tests.txt", "requirements-dev.txt"], 2),
        (["requirements/dev.txt", "requirements/emscripten_test_requirements.txt"], 1),
    ],
)
def test_the_first_lists_are_found_and_the_rest_are_not(project, names, found):
    root = project.write(dict.fromkeys(names, "")).path
    needs = needs_of_tests(Project("package", root, root, {}), [])
    assert set(needs.requirements) == {f"--requirements={root / name}" for name in names[:found]}


def test_an_extras_requirements_follow_their_markers():
    requires = [
        'a; extra == "unit-test"',
        'b>1; python_version < "3.9" and extra == "unit_test"',
        'c; (extra == "docs" or extra == "unit-test") and python_version > "3"',
        'd; extra == "docs"',
    ]
    assert list(one_by_one(Requirements(("unit-test",)), requires, "3.12")) == ["a", "c"]


def test_a_version_is_found_among_pyenvs_that_are_not_switched_on(project, tmp_path, monkeypatch):
    versions = {"3.99.2": "false", "3.99.10": sys.executable, "3.991.0": "false", "3.99.11t": "false"}
    for name, program in versions.items():
        python = f"versions/{name}/bin/python"
        (project.write({python: f'#!/bin/sh\nexec {program} "$@"'}).path / python).chmod(0o755)
    monkeypatch.setenv("PYENV_ROOT", str(project.path))
    assert find_interpreter("3.99", tmp_path).minor == sys.version_info.minor


def test_an_environment_is_made_without_a_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/dev/null")
    for name in ("XDG_CACHE_HOME", "UV_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "tree").mkdir()
    venv = Venv(Tree(tmp_path / "tree", "asan", print), "env", find_interpreter(None, tmp_path))
    venv.create()
    assert venv.python.exists()


def test_a_build_needs_neither_a_home_nor_a_path(project):
    unset = ("env", "-u", "PATH", "-u", "CCACHE_DIR", "-u", "XDG_CACHE_HOME")
    zoo(project, "overflow").test(prefix=unset, env={"HOME": "/dev/null"}).expect(3)


def test_tests_that_can_be_collected_only_where_they_are_installed(project):
    setup = "setup(name='p', packages=['p', 'p.tests'], ext_modules=[Extension('p.e', ['e.c'])])"
    module = 'PyModuleDef m = {PyModuleDef_HEAD_INIT, "e"};\nPyObject* PyInit_e() { return PyModule_Create(&m); }'
    project.write(
        {
            "setup.py": f"from setuptools import *\n{setup}",
            "e.c": f"#include <Python.h>\n{module}",
            "pytest.ini": "[pytest]\nnorecursedirs = .* p",
            "p/__init__.py": "",
            "p/tests/__init__.py": "",
            "p/tests/test_e.py": "def test_it():\n    import p.e\n\n\ndef test_fails():\n    assert False",
        }
    )
    run = project.test("-p", "debug").expect(1)
    assert run.statuses == {"p/tests/test_e.py::test_it": "passed", "p/tests/test_e.py::test_fails": "failed"}
    broken = project.write({"tests/test_broken.py": "import no_such_module"}).test("-p", "debug")
    assert (broken.code != 0, broken.statuses) == (True, {"tests/test_broken.py": "failed"})


@pytest.mark.slow
def test_a_checkout_gets_its_generated_c_and_what_setup_py_imports(project):
    files = {
        "setup.py": """
            import pybind11, setuptools
            setuptools.setup(name="mini", py_modules=[], ext_modules=[setuptools.Extension("mini", ["mini.c"])])
        """,
        "mini.pyx": "def answer(): return 1",
        "test_mini.py": "import mini\ndef test_it(): assert mini.answer() == 1",
    }
    assert "needs pybind11" in project.write(files).test("--leaks", "off").expect(0).output
    project.write({"mini.pyx": "def answer(): return 2"}).test("--leaks", "off").expect(1)
