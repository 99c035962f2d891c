"""Packages of each backend are built with the flags, and the tests run that build and no other."""

import re

import pytest

from support import Project

MODULE = """
    #include <Python.h>
    static PyObject* lose(PyObject* self, PyObject* unused) { PyBytes_FromString("nobody's"); Py_RETURN_NONE; }
    static PyMethodDef methods[] = {{"lose", lose, METH_NOARGS}, {0}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast", 0, -1, methods};
    PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }
"""
SOURCES = {
    "fast.c": MODULE,
    "pkg/__init__.py": "",
    "tests/__init__.py": "",
    "tests/test_it.py": "from pkg import _fast\ndef test_loses(): _fast.lose()\ndef test_fine(): assert _fast",
}
PYPROJECT = '[build-system]\nrequires = ["{}"]\nbuild-backend = "{}"\n[project]\nname = "pkg"\nversion = "1"\n'
SCIKIT_BUILD = {
    "pyproject.toml": PYPROJECT.format("scikit-build-core", "scikit_build_core.build")
    + '[tool.scikit-build]\nwheel.exclude = ["pkg/inner"]\n[tool.cibuildwheel]\ntest-requires = "six"',
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(pkg C)
        find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
        python_add_library(_fast MODULE WITH_SOABI fast.c)
        install(TARGETS _fast DESTINATION pkg)
        enable_testing()
        add_executable(native main.c)
        add_test(native native)
    """,
    "main.c": "int main(int argc, char** argv) { return !argv[0][0]; }",
}
SETUPTOOLS = {
    "setup.py": """
        from setuptools import Extension, setup
        module = Extension("pkg._fast", ["fast.c"], extra_compile_args=["-flto"], extra_link_args=["-Wl,--strip-all"])
        setup(name="pkg", version="1", packages=["pkg"], ext_modules=[module])
    """
}
MESON = {
    "pyproject.toml": PYPROJECT.format("meson-python", "mesonpy"),
    "meson.build": """
        project('pkg', 'c', default_options: ['b_lto=true', 'strip=true'])
        py = import('python').find_installation(pure: false)
        py.extension_module('_fast', 'fast.c', install: true, subdir: 'pkg')
        py.install_sources('pkg/__init__.py', subdir: 'pkg')
    """,
}
LEAK = {("leak", "lose", "tests/test_it.py::test_loses")}


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("package")).write(SOURCES | SCIKIT_BUILD)


def run_file(package, text, *options):
    return package.write({"tests/extra.py": text}).test(*options, "--", "tests/extra.py")


def test_setuptools_with_stripping_lto_and_a_stale_build(project):
    project.write(SOURCES | SETUPTOOLS)
    stale = "build/lib.linux-x86_64-cpython-311/pkg/_fast.cpython-311-x86_64-linux-gnu.so"
    before = set(project.write({stale: "stale", stale.partition("311/")[2]: "stale"}).path.rglob("*"))
    run = project.test().expect(3)
    assert run.blamed == LEAK
    assert run.findings[0]["location"]["file"] == "fast.c"
    assert {path for path in project.path.rglob("*") if ".sanrig" not in path.parts} == before


@pytest.mark.slow
def test_meson_with_stripping_and_lto(project):
    assert project.write(SOURCES | MESON).test().expect(3).blamed == LEAK


def test_both_kinds_of_test_run_and_the_source_folder_hides_nothing(package):
    run = package.test().expect(3)
    assert run.blamed == LEAK
    assert run.statuses["native"] == "passed"


def test_an_edited_test_builds_nothing_and_an_edited_source_does(package):
    package.test()
    assert "Building" not in run_file(package, "import six, pkg._fast\ndef test(): pass").expect(0).output
    package.write({"pkg/__init__.py": "EDITED = True"})
    run_file(package, "import pkg._fast\ndef test(): assert pkg.EDITED").expect(0)


def test_tests_that_never_load_the_module_are_not_green(package):
    assert "never loaded" in run_file(package, "import pkg\ndef test(): pass").expect(4).output


def test_a_stale_copy_that_the_tests_load_is_not_green(package):
    text = """
        import ctypes, os, shutil, pkg._fast
        def test():
            os.makedirs("old", exist_ok=True)
            ctypes.CDLL(os.path.abspath(shutil.copy(pkg._fast.__file__, "old")))
    """
    package.may_change("old/*")
    assert "not the copy that sanrig built" in run_file(package, text, "--leaks", "off").expect(4).output


def test_tests_inside_the_package_that_the_wheel_leaves_out(package):
    package.write(
        {"pkg/inner/__init__.py": "", "pkg/inner/test_in.py": "from .. import _fast\ndef test(): _fast.lose()"}
    )
    assert package.test("--", "pkg/inner").expect(3).blamed == {("leak", "lose", "pkg/inner/test_in.py::test")}
    (package.path / "pkg/inner/test_in.py").unlink()


def test_a_file_that_cannot_be_collected_fails(package):
    run = run_file(package, "import absent_module").expect(1)
    assert "absent_module" in run.test("tests/extra.py")["output"]
    assert "could not collect" in run.unchecked


def test_a_stray_conftest_that_fails_is_named(package):
    package.write(
        {"testing/conftest.py": "import absent_module", "pkg/test_own.py": "import pkg._fast\ndef test(): pass"}
    )
    run = package.test("--", "--pyargs", "pkg.test_own")
    for name in ("testing/conftest.py", "pkg/test_own.py"):
        (package.path / name).unlink()
    assert "testing/conftest.py, which fails to load" in run.expect(0).unchecked


@pytest.mark.slow
def test_the_installed_tests_run_when_the_sources_give_none(project):
    files = {
        "fast.c": MODULE,
        "pkg/__init__.py": "",
        "pkg/test_own.py": SOURCES["tests/test_it.py"],
        "pytest.ini": "[pytest]\nnorecursedirs = pkg",
    }
    run = project.write(files | SETUPTOOLS).test().expect(3)
    assert run.statuses == {"pkg/test_own.py::test_loses": "finding", "pkg/test_own.py::test_fine": "passed"}
    assert "Tests in the sources that the wheel leaves out" in run.unchecked


def test_a_crash_at_import_is_a_finding(package):
    assert run_file(package, "import ctypes\nctypes.string_at(8)").expect(3).findings[0]["tests"] == []


def test_wrong_pytest_arguments_are_shown(package):
    assert "--no-such-option" in package.test("--", "--no-such-option").expect(4).output


def test_local_folders_and_files_do_not_hide_installed_modules(package):
    package.write({"six/README": "", "pluggy.py": "raise SystemExit"})
    run_file(package, "import pkg._fast, six\ndef test(): assert six.PY3").expect(0)
    (package.path / "pluggy.py").unlink()


@pytest.mark.parametrize(
    ("at_import", "imports"), [("", 1), ("threading.Thread(target=threading.Event().wait, daemon=True).start()", 3)]
)
def test_isolated_tests_are_forked_unless_that_is_unsafe(package, tmp_path, at_import, imports):
    text = f"""
        import threading, pkg._fast, pytest
        {at_import}
        with open(r"{tmp_path}/imports", "a") as notes: notes.write("x")
        seen, source = [], open("fast.c")
        @pytest.mark.parametrize("n", range(3))
        def test(n):
            seen.append(n)
            assert seen == [n] and source.read(8) == "#include"
    """
    run = run_file(package, text, "--isolate", "test", "-k", "extra").expect(0)
    assert not any("note" in test for test in run.report["tests"])
    assert len((tmp_path / "imports").read_text()) == imports


def test_an_order_dependent_failure_is_reported_as_such(package):
    text = "import pkg._fast\nstate = []\ndef test_a(): state.append(1)\ndef test_b(): assert not state"
    assert (
        "Order-dependent: it passes alone" in run_file(package, text).expect(1).test("tests/extra.py::test_b")["note"]
    )


def test_a_wheel_without_native_code_is_not_green(project):
    setup = 'from setuptools import setup\nsetup(name="pkg", version="1", packages=["pkg"], ext_modules=[])'
    assert "no native code" in project.write(SOURCES | {"setup.py": setup}).test().expect(4).output


@pytest.mark.slow
def test_a_test_dependency_that_cannot_be_had_is_left_out(project):
    project.write(SOURCES | SETUPTOOLS | {"requirements-test.txt": "# tools\nsix\nsix-and-a-half @ file:///absent.whl"})
    project.write({"tests/tests.py": "import six, unittest\nclass Old(unittest.TestCase):\n def test(self): pass"})
    run = project.test().expect(3)
    assert "six-and-a-half @ file:///absent.whl cannot be installed" in run.output
    assert run.statuses["tests/tests.py::Old::test"] == "passed"


@pytest.mark.slow
def test_a_backend_of_the_projects_own_and_an_old_list_of_test_dependencies(project):
    files = {
        "pyproject.toml": '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "own"\nbackend-path = ["tools"]',
        "tools/own.py": "from setuptools.build_meta import *",
        "setup.py": """
            from setuptools import Extension, setup
            native = {"ext_" + "modules": [Extension("pkg._fast", ["fast.c"])]}
            setup(name="pkg", version="1", packages=["pkg"], tests_require=["pytest<7", "six"], **native)
        """,
        "tests/test_six.py": "import six\ndef test_six(): assert six.PY3",
    }
    run = project.write(SOURCES | files).test().expect(3)
    assert run.statuses["tests/test_six.py::test_six"] == "passed"
    assert "pytest<7 cannot be installed" in run.output


@pytest.mark.slow
def test_an_older_pytest_cov_measures_a_session_and_forked_tests(project):
    files = {
        "requirements-test.txt": "pytest-cov==4.1.0\ncoverage==7.6.1",
        "pytest.ini": "[pytest]\naddopts = --cov=.",
    }
    project.write(SOURCES | SETUPTOOLS | files)
    for options in ([], ["--isolate", "test"]):
        run = project.test(*options).expect(3)
        assert sorted(run.statuses.values()) == ["finding", "passed"]
        assert re.search(r"test_it.py .* 100%", run.output)
        assert "sanrig_inside" not in run.output
