"""A package is tested as it is on disk, and a change compiles no more than it must."""

import os
import shutil
from pathlib import Path

import pytest

from sanrig.inside.build_watch import programs
from support import Project, needs

MODULE = """
    #include <Python.h>
    int answer(void);
    static PyObject* get(PyObject* self, PyObject* unused) { return PyLong_FromLong(answer()); }
    static PyMethodDef methods[] = {{"get", get, METH_NOARGS}, {0}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "ext", 0, -1, methods};
    PyMODINIT_FUNC PyInit_ext(void) { return PyModule_Create(&module); }
"""
SOURCES = {
    "ext.c": MODULE,
    "answer.c": '#include "core.h"\nint answer(void) { return CORE + EXTRA; }',
    "../../include/core.h": "#define CORE 1",
    "tests/test_ext.py": "import ext\ndef test_get(): assert ext.get()",
    "NOTES.md": "",
    "scripts/release.sh": "",
}
SETUPTOOLS = {
    "setup.py": """
        import os
        from setuptools import Extension, setup
        extra = int(os.environ.copy().get("EXTRA", "0")) + int(open("../extra.txt").read())
        os.listdir("..")  # as in a search for the repository
        open("extra.h", "w").write(f"#define EXTRA {extra}")
        module = Extension("ext", ["ext.c", "answer.c"], include_dirs=["first", "../../include"])
        setup(name="ext", version="1", packages=[], ext_modules=[module])
    """,
    "answer.c": '#include "extra.h"\n' + SOURCES["answer.c"],
    "../extra.txt": "0",
}
SCIKIT_BUILD = {
    "pyproject.toml": """
        [build-system]
        requires = ["scikit-build-core"]
        build-backend = "scikit_build_core.build"
        [project]
        name = "ext"
        version = "1"
    """,
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(ext C)
        include(../extra.cmake)
        file(READ more.md MORE)
        find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
        python_add_library(ext MODULE WITH_SOABI ext.c answer.c)
        target_include_directories(ext PRIVATE linked)
        set_source_files_properties(answer.c PROPERTIES COMPILE_DEFINITIONS EXTRA=${EXTRA}+${MORE})
        install(TARGETS ext DESTINATION .)
    """,
    "../extra.cmake": "set(EXTRA 0)",
    "more.md": "0",
}
MESON = {
    "pyproject.toml": """
        [build-system]
        requires = ["meson-python"]
        build-backend = "mesonpy"
        [project]
        name = "ext"
        version = "1"
    """,
    "meson.build": """
        project('ext', 'c')
        run_command('cp', files('extra.in'), meson.current_build_dir() / 'extra.h', check: true)
        python = import('python').find_installation(pure: false)
        python.extension_module('ext', 'ext.c', 'answer.c', install: true)
    """,
    "answer.c": '#include "extra.h"\nint answer(void) { return EXTRA; }',
    "extra.in": "#define EXTRA 1",
}


class Package(Project):
    """Two folders deep in a tree that is no git checkout, with a compiler that logs its calls."""

    def __init__(self, top, files):
        super().__init__(top / "bindings" / "python")
        self.log, self.compiler = top / "compiled", top / "log-compiler"
        self.compiler.write_text(f'#!/bin/sh\necho "$@" >>{self.log}\nexec {shutil.which("cc")} "$@"\n')
        self.compiler.chmod(0o755)
        self.write(SOURCES | files).may_change("compiled")

    def answer(self, **variables):
        """What the module gives now. Afterwards, `compiled` and `was_built` say what that took."""
        self.log.write_text("")
        code = "import ext; print('answer', ext.get())"
        env = {"CC": str(self.compiler), **variables}
        output = (
            self.sanrig("exec", "--no-ccache", "--leaks", "off", "--", "python", "-c", code, env=env).expect(0).output
        )
        words = (word for line in self.log.read_text().splitlines() if " -c " in f" {line}" for word in line.split())
        self.compiled = {Path(word).name for word in words} & {"ext.c", "answer.c"}
        self.was_built = "Building" in output
        return int(output.partition("answer ")[2].split()[0])

    def backdate(self, files):
        """Change files, and keep their dates."""
        for name, text in files.items():
            before = (self.path / name).stat()
            self.write({name: text})
            os.utime(self.path / name, ns=(before.st_atime_ns, before.st_mtime_ns))
        return self

    def edit_what_no_build_reads(self):
        edits = {
            "NOTES.md": "more",
            "scripts/release.sh": "true",
            "tests/test_new.py": "",
            "docs/new.md": "",
            "../new": "",
        }
        return self.write(edits | {"sanrig.toml": 'test-requires = ["six"]'})


def test_setuptools_follows_outside_headers_with_older_dates_and_compiles_only_their_readers(tmp_path):
    package = Package(tmp_path, SETUPTOOLS)
    assert (package.answer(), package.compiled) == (1, {"ext.c", "answer.c"})
    assert (package.edit_what_no_build_reads().answer(), package.was_built) == (1, False)
    assert (package.backdate({"../../include/core.h": "#define CORE 2"}).answer(), package.compiled) == (
        2,
        {"answer.c"},
    )
    assert (package.answer(EXTRA="10"), package.compiled) == (12, {"answer.c"})
    mirror = next(package.path.glob(".sanrig/build/*/source/mirror"))
    assert [path.name for path in mirror.rglob("*") if path.is_symlink()] == ["include"]


@pytest.mark.slow
def test_setuptools_follows_what_setup_py_reads_and_runs_and_a_header_that_hides_another(tmp_path):
    package = Package(tmp_path, SETUPTOOLS)
    assert package.answer() == 1
    assert package.backdate({"../extra.txt": "4"}).answer() == 5
    assert package.write({"first/core.h": "#define CORE 2"}).answer() == 6
    setup = SETUPTOOLS["setup.py"].replace('open("../extra.txt")', 'os.popen("cat ../other.txt")')
    assert package.write({"setup.py": setup, "../other.txt": "6"}).answer() == 8
    assert package.write({"../other.txt": "7"}).answer() == 9


@pytest.mark.slow
def test_scikit_build_follows_parent_cmake_files_links_and_files_that_only_cmake_reads(tmp_path):
    package = Package(tmp_path, SCIKIT_BUILD | {"../../other/core.h": "#define CORE 2"})
    (package.path / "linked").symlink_to("../../include")
    assert package.answer() == 1
    assert (package.edit_what_no_build_reads().answer(), package.was_built) == (1, False)
    assert (package.backdate({"../extra.cmake": "set(EXTRA 3)"}).answer(), package.compiled) == (4, {"answer.c"})
    assert package.backdate({"more.md": "2"}).answer() == 6
    (package.path / "linked").unlink()
    (package.path / "linked").symlink_to("../../other")
    assert package.answer() == 7


@pytest.mark.slow
def test_a_header_that_is_generated_again_compiles_its_readers_only_if_it_differs(tmp_path):
    package = Package(tmp_path, MESON)
    assert package.answer() == 1
    assert (package.write({"ext.c": MODULE + "int more;"}).answer(), package.compiled) == (1, {"ext.c"})
    assert (package.backdate({"extra.in": "#define EXTRA 2"}).answer(), package.compiled) == (2, {"answer.c"})


@pytest.mark.slow
def test_an_optional_part_that_failed_is_shown_and_tried_again(project, tmp_path):
    setup = f"""
        from setuptools import Extension, setup
        module = Extension("ext", ["ext.c"], include_dirs=[r"{tmp_path}/installed"], optional=True)
        setup(name="ext", version="1", packages=[], ext_modules=[module])
    """
    source = "#include <absent.h>\nint answer(void) { return 1; }" + MODULE
    project.write({"setup.py": setup, "ext.c": source, "tests/test_ext.py": SOURCES["tests/test_ext.py"]})
    assert "absent.h: No such file" in project.test("--leaks", "off").expect(4).output
    Project(tmp_path).write({"installed/absent.h": ""})
    assert "ext.c" not in project.test("--leaks", "off").expect(0).unchecked


RUST = {
    "Cargo.toml": '[package]\nname = "peek"\nversion = "1.0.0"\nedition = "2021"\n[lib]\ncrate-type = ["cdylib"]',
    "build.rs": "fn main() {}",
    "src/lib.rs": """
        #[no_mangle]
        pub unsafe extern "C" fn peek(index: usize) -> u8 {
            let block = std::hint::black_box(vec![1u8; 8]);
            *block.as_ptr().add(index)
        }
        #[no_mangle]
        pub extern "C" fn lose() {
            std::mem::forget(std::hint::black_box(vec![1u8; 99]));
        }
    """,
    "pkg/__init__.py": "",
    "pyproject.toml": """
        [build-system]
        requires = ["setuptools", "setuptools-rust"]
        build-backend = "setuptools.build_meta"
        [project]
        name = "pkg"
        version = "1"
        [tool.setuptools]
        packages = ["pkg"]
        [[tool.setuptools-rust.ext-modules]]
        target = "pkg.peek"
        binding = "NoBinding"
    """,
    "tests/test_peek.py": """
        import ctypes, glob, pkg
        library = ctypes.CDLL(glob.glob(pkg.__path__[0] + "/peek*.so")[0])
        def test_fine(): library.peek(7)
        def test_past_the_end(): library.peek(8)
        def test_loses(): library.lose()
    """,
}


@pytest.mark.slow
@needs("cargo")
def test_rust_is_instrumented_where_rustc_can_and_else_listed(project, tmp_path):
    before = set(project.write(RUST).path.rglob("*"))
    run = project.test().expect(3)
    places = {(f["kind"], f["location"]["file"], f["location"]["line"]) for f in run.findings}
    assert places == {("heap-buffer-overflow", "src/lib.rs", 4), ("leak", "src/lib.rs", 8)}
    assert "nstrumented" not in run.unchecked
    assert {path for path in project.path.rglob("*") if ".sanrig" not in path.parts} == before

    older = tmp_path / "rustc"
    older.write_text(f'#!/bin/sh\ncase "$*" in *-Z*) exit 1 ;; esac\nexec {shutil.which("rustc")} "$@"')
    older.chmod(0o755)
    run = project.test("--build-dir", tmp_path / "build", env={"RUSTC": str(older)}).expect(3)
    assert [finding["kind"] for finding in run.findings] == ["leak"]
    assert "The Rust code in peek" in run.unchecked


@pytest.mark.parametrize(
    ("command", "started"),
    [
        (["swig", "-python", "a.i"], ["swig"]),
        (["swig", "--version"], []),
        (["/bin/sh", "-c", "git describe 2>&1 | sed s/v// && make"], ["git", "sed", "make"]),
        (b"echo $(cat VERSION)", ["echo", "cat"]),
    ],
)
def test_the_programs_of_a_command(command, started):
    assert programs(command) == started
