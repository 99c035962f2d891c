"""`sanrig test` with no option, on CMake projects that do not make it easy."""

import json

import pytest

from support import Project, needs, needs_gtest
from support.builds import OVERFLOW, STACK, put_back

USE = "add_executable(use use.c stack.c)\n"


def test_the_one_switch_is_turned_on_and_exec_runs_no_program_of_other_options(project):
    tests = f"if(MINI_BUILD_TESTS)\n{USE}add_test(use use)\nendif()"
    project.cmake(f'option(MINI_BUILD_TESTS "" OFF)\noption(MINI_FUZZ_TESTS "" OFF)\n{tests}', STACK)
    assert "adds -D MINI_BUILD_TESTS=ON" in project.test().expect(0).output
    program = next(project.path.glob(".sanrig/build/*/native/use"))
    assert "Configuring" not in project.sanrig("exec", "--", program).expect(0).output
    assert "not found" in project.sanrig("exec", "-D", "MINI_BUILD_TESTS=OFF", "--", program).expect(2).output


@needs("make")
def test_without_tests_the_other_build_system_is_used(project):
    project.cmake(USE, STACK | {"Makefile": "use: use.o stack.o\ncheck: use\n\t./use 5\n"})
    assert project.test().expect(3).blamed == {(*OVERFLOW, "use 5")}
    assert "Configuring" not in project.test().expect(3).output


def test_a_nested_project_follows_its_parents_files_and_its_globs(project):
    Project(project.path / "build" / "cmake").cmake("include(../../tests.cmake)")
    tests = """
        add_executable(use ../../use.c ../../stack.c)
        add_test(use use 4)
        file(GLOB cases ../../*.case)
        foreach(case ${cases})
          get_filename_component(count ${case} NAME_WE)
          add_test(case-${count} use ${count})
        endforeach()
    """
    assert "build/cmake" in project.write(STACK | {"tests.cmake": tests}).test().expect(0).output
    assert project.write({"5.case": ""}).test().expect(3).blamed == {(*OVERFLOW, "case-5")}
    put_back(project, "tests.cmake", "use use 4", "use use 6")
    assert project.test("-k", "use").expect(3).blamed == {(*OVERFLOW, "use")}


def test_an_empty_submodule_is_named(project):
    files = {".gitmodules": '[submodule "dep"]\n\tpath = extern/dep\n'}
    output = project.cmake("add_subdirectory(extern/dep)", files, languages="NONE").test().expect(4).output
    assert "git submodules are empty: extern/dep" in output


def test_presets_hooks_and_what_the_check_target_needs(project):
    presets = {
        "version": 3,
        "configurePresets": [{"name": "dev", "environment": {"HERE": "${sourceDir}"}}],
        "testPresets": [
            {"name": "base", "hidden": True, "configurePreset": "dev"},
            {"name": "quick", "inherits": "base", "filter": {"exclude": {"name": "manual"}}},
        ],
    }
    lists = """
        add_executable(use EXCLUDE_FROM_ALL use.c stack.c)
        add_custom_target(data COMMAND touch data.txt)
        add_custom_target(check COMMAND false)
        add_dependencies(check use data)
        file(WRITE ${CMAKE_BINARY_DIR}/CTestCustom.cmake "set(CTEST_CUSTOM_PRE_TEST \\"touch ready\\")")
        add_test(script sh ${CMAKE_SOURCE_DIR}/script.sh)
        add_test(manual false)
    """
    script = 'rm ready && test -f data.txt && test -f "$HERE/use.c" && ./use'
    project.cmake(lists, STACK | {"CMakePresets.json": json.dumps(presets), "script.sh": script})
    for _ in range(2):
        run = project.test("--preset", "dev", "-k", "script|manual").expect(0)
        assert run.statuses == {"CTEST_CUSTOM_PRE_TEST": "passed", "script": "passed"}


def test_tests_may_link_the_library_and_expect_an_error(project):
    lists = """
        add_library(stack STATIC stack.c)
        add_test(NAME links COMMAND sh -c "cc ${CMAKE_SOURCE_DIR}/use.c libstack.a -o use && ./use 5")
        add_library(warns OBJECT EXCLUDE_FROM_ALL warns.c)
        target_compile_options(warns PRIVATE -Wall -Werror)
        add_test(NAME warns COMMAND ${CMAKE_COMMAND} --build . --target warns)
        set_tests_properties(warns PROPERTIES WILL_FAIL ON)
    """
    run = project.cmake(lists, STACK | {"warns.c": "void f(void) { int unused; }"}).test().expect(3)
    assert run.statuses == {"links": "finding", "warns": "passed"}


def test_a_test_command_runs_on_top_of_cmake(project):
    project.cmake(USE, STACK | {"run.sh": "use 5"})
    assert project.test("--test-command", "./use 4").expect(0).statuses == {"./use 4": "passed"}
    assert project.test("--test-command", "sh run.sh").expect(3).blamed == {(*OVERFLOW, "use 5")}


@pytest.mark.slow
@needs("make")
def test_make_builds_what_ninja_cannot_and_the_sub_build_follows_its_sources(project):
    Project(project.path / "dep").cmake("add_library(stack STATIC stack.c)", STACK)
    lists = """
        include(ExternalProject)
        ExternalProject_Add(dep SOURCE_DIR ${CMAKE_SOURCE_DIR}/dep BINARY_DIR dep INSTALL_COMMAND "")
        link_libraries(${CMAKE_BINARY_DIR}/dep/libstack.a)
        add_executable(tool dep/use.c)
        add_executable(use EXCLUDE_FROM_ALL dep/use.c)
        add_dependencies(tool dep)
        add_dependencies(use dep)
        add_test(use use)
    """
    assert "uses Make" in project.cmake(lists).test().expect(0).output
    put_back(project, "dep/stack.c", "i < count", "i <=count")
    assert project.test().expect(3).blamed == {(*OVERFLOW, "use")}


@pytest.mark.slow
@needs_gtest
def test_a_long_listing_of_googletest_is_read_as_text(project):
    source = """
        #include <gtest/gtest.h>
        class Many : public testing::TestWithParam<int> {};
        TEST_P(Many, Runs) {}
        INSTANTIATE_TEST_SUITE_P(All, Many, testing::Range(0, 5000));
    """
    lists = """
        find_package(GTest REQUIRED)
        add_executable(many many.cc)
        target_link_libraries(many GTest::gtest_main)
        include(GoogleTest)
        gtest_discover_tests(many DISCOVERY_TIMEOUT 300)
    """
    output = project.cmake(lists, {"many.cc": source}, "CXX").test("--list").expect(0).output
    assert output.count("All/Many.Runs/") == 5000
    scripts = project.path.glob(".sanrig/build/*/native/many*_tests.cmake")
    assert "DEF_SOURCE_LINE" not in next(scripts).read_text()  # which only the JSON listing gives
