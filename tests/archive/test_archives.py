"""A build is tested in another folder, after its own folder and its compiler are gone."""

import json
import shutil
import tempfile
import zipfile
from pathlib import Path

import pytest

from sanrig.archive.container import MANIFEST
from support import CLANG, Project, needs_clang, needs_gtest
from support.reports import RING_BUGS, essence


def archived(folder, fill, *options, env=None):
    """The archive, and the report of a run where it was built."""
    project, archive = fill(Project(folder / "where-it-was-built")), folder / "build.zip"
    compiler = project.path / "compilers" / "gcc"
    project.write({"compilers/gcc": '#!/bin/sh\nexec /usr/bin/env -i PATH=/usr/bin:/bin gcc "$@"\n'})
    compiler.chmod(0o755)
    env = env or {"CC": str(compiler), "CXX": "g++"}
    project.sanrig("build", "--archive", archive, *options, env=env).expect(0)
    report = project.test(*options, env=env).report
    shutil.rmtree(project.path)
    return archive, report


def without_commands(report):
    blank = {"reproduce": "", "invocation": None}
    return essence(report | {"findings": [finding | blank for finding in report["findings"]]})


@pytest.fixture(scope="module")
def ring_archive(tmp_path_factory):
    return archived(tmp_path_factory.mktemp("archive"), lambda project: project.copy("ring"))


@pytest.mark.parametrize("folder", ["a", "a much longer name: with spaces/" * 3], ids=["shorter", "longer"])
def test_a_cmake_build_gives_the_same_report_elsewhere(ring_archive, tmp_path_factory, folder):
    archive, original = ring_archive
    project = Project(tmp_path_factory.mktemp("b") / folder).copy("ring")
    run = project.test("--archive", archive).expect(3)
    assert run.blamed == RING_BUGS
    assert without_commands(run.report) == without_commands(original)
    modules = {frame["module"] for finding in run.findings for frame in finding["stacks"][0]["frames"]}
    assert any("/runtime/libasan" in module for module in modules)
    assert project.shell(run.findings[0]["reproduce"]) == 3


def test_it_is_unpacked_once_and_a_later_build_starts_afresh(ring_archive, project):
    listed = project.copy("ring").test("--archive", ring_archive[0], "--list").expect(0)
    assert "Unpacking" in listed.output
    assert "Unpacking" not in project.test("--archive", ring_archive[0], "-k", "reads_data").expect(0).output
    assert "Configuring" in project.test("-k", "reads_data").expect(0).output


def test_other_sources_are_refused(ring_archive, project):
    with (project.copy("ring").path / "ring.c").open("a") as file:
        file.write("int added;\n")
    assert "ring.c differs" in project.test("--archive", ring_archive[0]).expect(4).output


def test_any_file_that_the_build_read_or_might_find_has_to_match(project, tmp_path):
    sources = {"a.c": '#include "size.txt"\nint main(void) { return SIZE; }', "size.txt": "#define SIZE 0", "b.c": ""}
    project.cmake("add_executable(a a.c b.c)\nadd_test(a a)", sources)
    project.sanrig("build", "--archive", tmp_path / "a.zip").expect(0)

    def refusal():
        return project.test("--archive", tmp_path / "a.zip").expect(4).output

    project.write({"new.c": ""})
    assert "new.c is new" in refusal()
    (project.path / "b.c").unlink()
    assert "b.c is missing" in refusal()
    project.write({"size.txt": "#define SIZE 1"})
    assert "size.txt differs" in refusal()


def test_the_sanitizer_is_tried_again_on_the_machine_that_tests(ring_archive, project):
    run = project.copy("ring").test("--archive", ring_archive[0], "-k", "wraps", env={"ASAN_OPTIONS": "poison_heap=0"})
    assert "misses a deliberate" in run.expect(4).output


def test_wrong_uses(ring_archive, project):
    project.copy("ring")
    assert "only profile asan" in project.test("--archive", ring_archive[0], "-p", "tsan").expect(2).output
    assert "does not exist" in project.test("--archive", "absent.zip").expect(2).output
    assert "not an archive" in project.test("--archive", "ring.c").expect(4).output
    assert "one profile" in project.sanrig("build", "--archive", "a.zip", "-p", "asan", "-p", "tsan").expect(2).output


def test_a_file_of_the_users_is_not_overwritten(ring):
    before = (ring.path / "ring.c").read_text()
    ring.sanrig("build", "--archive", "ring.c").expect(2)
    assert (ring.path / "ring.c").read_text() == before


@pytest.mark.slow
def test_a_path_too_short_to_replace_and_binaries_among_the_sources(project):
    def fill(target):
        text = (target.copy("ring").path / "CMakeLists.txt").read_text()
        outputs = "".join(
            f"set(CMAKE_{kind}_OUTPUT_DIRECTORY ${{CMAKE_SOURCE_DIR}}/bin)\n" for kind in ("RUNTIME", "LIBRARY")
        )
        text = text.replace("enable_testing()\n", f"enable_testing()\n{outputs}")
        return target.write(
            {"CMakeLists.txt": text + "set_target_properties(ring PROPERTIES VERSION 1.2 SOVERSION 1)\n"}
        )

    archive = project.path.parent / "short.zip"
    with tempfile.TemporaryDirectory(prefix="", dir="/tmp") as short:
        fill(Project(Path(short))).sanrig("build", "--archive", archive).expect(0)
    run = fill(project).test("--archive", archive).expect(3)
    assert run.blamed == RING_BUGS
    assert f"The binaries still name {short}" in run.output
    assert [name for name, status in run.statuses.items() if status == "failed"] == ["reads_data"]
    assert not (project.path / "bin").exists()


@pytest.mark.slow
@needs_clang
@needs_gtest
def test_clang_and_googletest(tmp_path, project):
    options = ("-p", "asan-ubsan")
    cases = {"cases.cc": """
        #include <gtest/gtest.h>
        TEST(Text, Leaks) { for (int i = 0; i < 8; i++) new std::string(100, 'x'); }
        TEST(Text, Fine) {}
    """}  # fmt: skip
    lists = """
        find_package(GTest REQUIRED)
        add_executable(cases cases.cc)
        target_link_libraries(cases GTest::gtest_main)
        include(GoogleTest)
        gtest_discover_tests(cases DISCOVERY_MODE PRE_TEST)
    """
    archive, original = archived(tmp_path, lambda target: target.cmake(lists, cases, "CXX"), *options, env=CLANG)
    run = project.cmake(lists, cases, "CXX").test("--archive", archive).expect(3)
    assert run.statuses == {"Text.Leaks": "finding", "Text.Fine": "passed"}
    assert without_commands(run.report) == without_commands(original)


PACKAGE = {
    "pyproject.toml": """
        [build-system]
        requires = ["scikit-build-core"]
        build-backend = "scikit_build_core.build"
        [project]
        name = "pkg"
        version = "1"
        dependencies = ["six"]
        scripts = { pkg-hello = "pkg:hello" }
    """,
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(pkg C)
        find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
        python_add_library(_fast MODULE WITH_SOABI fast.c)
        install(TARGETS _fast DESTINATION pkg)
    """,
    "fast.c": """
        #include <Python.h>
        static PyObject* lose(PyObject* self, PyObject* unused) { PyBytes_FromString("nobody's"); Py_RETURN_NONE; }
        static PyObject* overflow(PyObject* self, PyObject* unused) {
          volatile char* volatile block = malloc(8);
          return PyLong_FromLong(block[8]);
        }
        static PyMethodDef methods[] = {{"lose", lose, METH_NOARGS}, {"overflow", overflow, METH_NOARGS}, {0}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast", 0, -1, methods};
        PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }
    """,
    "pkg/__init__.py": "def hello():\n    from pkg import _fast\n    print('hello')\n",
    "tests/test_it.py": """
        import subprocess, six
        from pkg import _fast
        def test_loses(): _fast.lose()
        def test_overflows(): _fast.overflow()
        def test_script(): assert subprocess.check_output(["pkg-hello"]) == b"hello\\n"
    """,
}


@pytest.fixture(scope="module")
def package_archive(tmp_path_factory):
    return archived(tmp_path_factory.mktemp("package"), lambda project: project.write(PACKAGE))


@pytest.mark.slow
def test_a_package_brings_its_environment(package_archive, tmp_path, project):
    archive, original = package_archive
    offline = {"UV_OFFLINE": "1", "UV_CACHE_DIR": str(tmp_path / "empty")}
    run = project.write(PACKAGE).test("--archive", archive, env=offline).expect(3)
    assert run.blamed == {
        ("leak", "lose", "tests/test_it.py::test_loses"),
        ("heap-buffer-overflow", "overflow", "tests/test_it.py::test_overflows"),
    }
    assert run.statuses["tests/test_it.py::test_script"] == "passed"
    assert without_commands(run.report) == without_commands(original)


@pytest.mark.slow
def test_an_archive_of_the_first_release_gets_new_helpers(package_archive, tmp_path, project):
    archive, _ = package_archive
    older = tmp_path / "older.zip"
    with zipfile.ZipFile(archive) as source, zipfile.ZipFile(older, "w") as target:
        for member in source.infolist():
            data = source.read(member)
            if member.filename == MANIFEST:
                added = ("has_accounting", "preset", "build_command", "test_command")
                fields = {name: value for name, value in json.loads(data).items() if name not in added}
                data = json.dumps(fields | {"helpers": "older"})
            elif member.filename.startswith("inside/") and member.filename.endswith(".so"):
                data = b"a helper that this version cannot load"
            target.writestr(member, data)
    run = project.write(PACKAGE).test("--archive", older).expect(3)
    assert ("leak", "lose", "tests/test_it.py::test_loses") in run.blamed
    assert "an older sanrig made the archive" in run.unchecked
