"""Whatever is linked in without instrumentation is named, and a program's own allocator is never green."""

import platform
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.core.binary.objects import ObjectFile, objects_in
from support import Project, needs
from support.zoo import zoo

ARENA = "static char arena[1 << 20]; static unsigned long used;\n"
MAIN = "int main() { delete new int; }"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
def test_prebuilt_code_and_assembly_are_named_and_the_projects_own_archives_are_not(project):
    text = """
        enable_language(ASM)
        add_library(own STATIC own.c data.c)
        add_executable(t t.c nothing.S)
        target_link_directories(t PRIVATE vendor)
        target_link_libraries(t own old m ${CMAKE_SOURCE_DIR}/vendor/libshared.so)
        add_test(t t)
    """
    files = {
        "t.c": "int own(void), old(void);\nint main(void) { return own() + old(); }",
        "own.c": "int own(void) { return 0; }",
        "data.c": "int data = 1;",
        "nothing.S": '.text\nret\n.section .note.GNU-stack,""',
        "vendor/old.c": "int old(void) { return 0; }",
    }
    prebuild = "cd vendor && cc -c old.c && ar rcs libold.a old.o && cc -shared -fPIC old.c -o libshared.so"
    assert project.cmake(text, files).shell(prebuild) == 0
    named = "not instrumented: libold.a (old.o), libshared.so, nothing.S.o (assembly)."
    assert named in project.test().expect(0).unchecked
    assert project.shell("echo 'int old(void) { return 1; }' >vendor/old.c") == 0
    assert project.shell(f"{prebuild} && touch -d yesterday libold.a libshared.so") == 0
    project.test().expect(1)


def test_an_own_malloc_names_its_switch(project):
    allocator = (
        f"{ARENA}void* malloc(unsigned long n) {{ return arena + (used += n + 16) - n; }}\nvoid free(void* p) {{}}"
    )
    text = 'option(MINI_OVERRIDE "" ON)\nif(MINI_OVERRIDE)\ntarget_sources(zoo PRIVATE alloc.c)\nendif()'
    zoo(project, "overflow", after=text).write({"alloc.c": allocator})
    run = project.test()
    assert run.code in (3, 4)
    assert "own malloc" in run.output
    assert "-D MINI_OVERRIDE=OFF" in run.output
    assert "own malloc" in project.sanrig("build").expect(4).output
    assert "own malloc" not in project.test("-D", "MINI_OVERRIDE=OFF").expect(3).output


def test_an_own_operator_new_is_green_only_if_it_calls_malloc(project):
    delete = "void operator delete(void*) noexcept {}\nvoid operator delete(void*, unsigned long) noexcept {}\n"
    files = {
        "main.cc": MAIN,
        "arena.cc": f"{ARENA}{delete}void* operator new(unsigned long n) {{ return arena + (used += 64); }}",
        "counting.cc": f"#include <cstdlib>\n{delete}void* operator new(unsigned long n) {{ return malloc(n); }}",
    }
    text = "".join(f"add_executable({n} main.cc {n}.cc)\nadd_test({n} {n})\n" for n in ("arena", "counting"))
    project.cmake(text, files, "CXX")
    assert "The heap of arena: the project's own operator new" in project.test("--leaks", "off").expect(4).output
    assert "The heap of arena:" in project.test("--leaks", "off", "-k", "counting").expect(0).unchecked


def test_replacing_only_the_basic_operators_is_no_mismatch(project):
    source = """
        #include <cstdlib>
        void* operator new(std::size_t size) { return std::malloc(size); }
        void operator delete(void* block) noexcept { std::free(block); }
        int* volatile number;
        int main() { number = new int; delete number; }
    """
    project.cmake("add_executable(t t.cc)\nadd_test(t t)", {"t.cc": source}, "CXX")
    assert "the project replaces operator new" in project.test().expect(0).unchecked


def test_a_mismatch_is_found_where_the_operators_are_not_replaced(project):
    source = "#include <cstdlib>\nint* volatile number;\nint main() { number = new int; std::free(number); }"
    project.cmake("add_executable(t t.cc)\nadd_test(t t)", {"t.cc": source}, "CXX")
    assert project.test().expect(3).blamed == {("alloc-dealloc-mismatch", "main", "t")}


@needs("ar")
@pytest.mark.parametrize("mode", ["rcs", "rcsT"])
def test_the_members_of_an_archive(project, mode):
    members = {"odd.o": "abc", "a_name_of_more_than_sixteen.o": "de"}
    assert project.write(members).shell(f"ar {mode} lib.a {' '.join(members)}") == 0
    assert {each.name: each.data.decode() for each in objects_in(project.path / "lib.a")} == members


@given(
    st.sampled_from([b"!<arch>\n", b"!<thin>\n", b"\x7fELF"]),
    st.lists(st.binary() | st.sampled_from([b"0" * 60, b" " * 48 + b"-9" + b" " * 10])),
)
def test_a_damaged_archive_or_object_raises_nothing(tmp_path_factory, start, rest):
    path = tmp_path_factory.getbasetemp() / "damaged.a"
    path.write_bytes(start + b"".join(rest))
    assert all(each.has_code() for each in objects_in(path))


def test_the_language_of_an_object():
    languages = [ObjectFile(*each).language for each in [("a.f90.o", b""), ("a.o", b"rustc version 1"), ("a.c.o", b"")]]
    assert languages == ["Fortran", "Rust", ""]


def test_a_second_project_copies_the_compiled_helpers(project, tmp_path):
    shared = {"SANRIG_HELPER_CACHE": str(tmp_path / "cache")}
    zoo(project, "overflow").test(env=shared).expect(3)
    other = zoo(Project(tmp_path / "other"), "overflow")
    other.test(env=shared).expect(3)
    compiled = [{path.name for path in each.path.rglob("inside/_sanrig_*.c")} for each in (project, other)]
    assert {"_sanrig_crash_log.c", "_sanrig_accounting.c"} <= compiled[0]
    assert compiled[1] == {"_sanrig_tree_path.c"}


ZLIB = next(Path("/usr/lib").glob("*/libz.a"), None)


@pytest.mark.skipif(not ZLIB, reason="needs zlib1g-dev")
def test_a_system_archive_that_cannot_go_into_a_library_is_replaced(project):
    text = f"""
        add_library(packer SHARED packer.c)
        target_link_libraries(packer PRIVATE {ZLIB})
        add_executable(t t.c)
        target_link_libraries(t packer)
        add_test(t t)
    """
    files = {
        "packer.c": "#include <zlib.h>\nint pack(Bytef* to, uLongf* size) { return compress(to, size, to, 0); }",
        "t.c": "int pack(void*, void*);\nint main() { char to[99]; unsigned long size = 99; return pack(to, &size); }",
    }
    if project.cmake(text, files).shell(f"cc -shared -fPIC packer.c {ZLIB} -o /dev/null") == 0:
        pytest.skip("this system's libz.a is position-independent")
    for _ in range(2):
        assert "libpacker.so with a system archive that was built without -fPIC" in project.test().expect(0).unchecked


def test_a_failed_link_shows_the_linkers_own_message(project):
    project.cmake("add_executable(t t.c)\ntarget_link_libraries(t absent)\nadd_test(t t)", {"t.c": "int main() {}"})
    assert "cannot find -labsent" in project.test().expect(4).output
