"""The plans for macOS, and Mach-O files that clang and lld make here. Nothing runs on macOS."""

import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from sanrig.build.injection.launchers import policy
from sanrig.build.inventory import Artifact
from sanrig.build.workspace import host_settings
from sanrig.checkers import flag_set, lacking_checker
from sanrig.checkers.logs.sanitizer_reports import parse
from sanrig.core import binary
from sanrig.environment import Launch, RunEnv
from sanrig.environment.dsyms import link_dsyms
from sanrig.findings.symbols.symbolizer import Symbolizer
from sanrig.inside import bootstrap
from sanrig.inside.launcher.main import rewrite
from sanrig.settings.profiles import BUILT_IN
from sanrig.toolchain.examples import EXAMPLES
from support import Project, needs

RUNTIME = "/xcode/libclang_rt.asan_osx_dynamic.dylib"
MACOS = replace(EXAMPLES["macos"], libraries={"address": RUNTIME})
ASAN = BUILT_IN["asan"]
TOOLCHAIN = """
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_INSTALL_NAME_TOOL llvm-install-name-tool-19)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
foreach(language C CXX)
  set(CMAKE_${language}_COMPILER clang-19)
  set(CMAKE_${language}_COMPILER_TARGET arm64-apple-macos12)
endforeach()
set(CMAKE_SHARED_LINKER_FLAGS_INIT "-nostdlib -fuse-ld=lld -Wl,-fixup_chains")
"""
needs_llvm = needs("clang-19", "ld64.lld-19", "dsymutil-19", "llvm-symbolizer-19", "llvm-nm-19")


def arguments(profile, *own):
    return rewrite(list(own), policy(flag_set(BUILT_IN[profile], MACOS), MACOS))


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("profile", ["asan", "tsan", "release"])
def test_the_linker_gets_no_flag_for_elf(profile):
    words = " ".join(arguments(profile, "main.o"))
    assert not [flag for flag in ("--build-id", "-z,", "-pie", "-shared-libsan") if flag in words]


def test_programs_find_the_runtime_and_release_keeps_the_linkers_hardening():
    assert "-Wl,-rpath,/xcode" in arguments("asan", "main.o")
    assert "-Wl,-dead_strip" in arguments("release", "main.o", "-Wl,-no_pie,-dead_strip")


@needs("clang-19")
def test_apples_headers_are_told_not_to_fortify():
    own = ("--target=arm64-apple-macos12", "-D_FORTIFY_SOURCE=2", "-dM", "-E", "-xc", "/dev/null")
    assert "#define _FORTIFY_SOURCE 0\n" in output_of("clang-19", *arguments("asan", *own))


def test_an_uninstrumented_host_gets_the_runtime_inserted_first():
    env = RunEnv(ASAN, MACOS, {"DYLD_INSERT_LIBRARIES": "/mine.dylib"})
    variables = env.variables(Launch(preload_everywhere=True))
    assert variables["DYLD_INSERT_LIBRARIES"] == f"{RUNTIME}:/mine.dylib"
    assert "LD_PRELOAD" not in variables and "detect_leaks=1" not in variables["ASAN_OPTIONS"]


def test_python_starts_again_as_the_real_interpreter_in_its_own_environment(monkeypatch):
    real = "/Python.framework/Resources/Python.app/Contents/MacOS/Python"
    monkeypatch.setattr(bootstrap, "_running_program", lambda: real)
    program, changes = bootstrap.plan_restart("darwin", host_settings(ASAN, MACOS).preload, {})
    assert (program, changes["DYLD_INSERT_LIBRARIES"]) == (real, RUNTIME)
    assert changes["__PYVENV_LAUNCHER__"] == sys.executable


def test_a_profile_that_checks_only_leaks_is_refused():
    assert lacking_checker(BUILT_IN["lsan"], "darwin", "clang") and not lacking_checker(ASAN, "darwin", "clang")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    files = {"macos.cmake": TOOLCHAIN, "pick.c": "// On line 2:\nint pick(int* from, int i) { return from[i]; }\n"}
    project = Project(tmp_path_factory.mktemp("macos")).cmake("add_library(pick SHARED pick.c)", files)
    project.sanrig("build", "-p", "release", "--toolchain", "macos.cmake").expect(0)
    return next(path for path in project.path.rglob("native/**/libpick.dylib") if "DWARF" not in path.parts)


def place_of_pick(module):
    """By way of a report in the form that ASan prints on macOS."""
    address = output_of("llvm-nm-19", module).partition(" T _pick")[0][-16:]
    text = f"==1==ERROR: AddressSanitizer: SEGV on unknown address 0x0\n    #0 0x1  ({module}:arm64+0x{address})\n\n"
    (frame,) = parse(text)[0].stacks[0].frames
    (found,) = Symbolizer().symbolize([frame])[frame]
    return found.file.rpartition("/")[2], found.line


@needs_llvm
def test_each_link_makes_a_dsym_that_gives_lines(library):
    assert place_of_pick(library) == ("pick.c", 2)


@needs_llvm
def test_an_installed_module_gets_its_dsym(library, tmp_path):
    module = shutil.copy(library, tmp_path / "renamed.so")
    assert place_of_pick(module) == ("", 0)
    for _ in range(2):
        link_dsyms([Artifact(binary.read(module), ())], [Artifact(binary.read(library), ())])
    assert place_of_pick(module) == ("pick.c", 2)
