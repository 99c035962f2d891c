"""The launcher: what it takes for a probe, what it records, and that its two forms agree."""

import json
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.build.injection.fast_path import covering_glob
from sanrig.build.injection.launchers import inject
from sanrig.build.steps import Steps, journal_entries, take_journal
from sanrig.build.tree import Tree
from sanrig.checkers import flag_set
from sanrig.inside.launcher import journal
from sanrig.inside.launcher.main import OWN_WARNINGS, is_probe
from sanrig.inside.launcher.reuse import REUSE
from sanrig.inside.launcher.rewriting import rewrite
from sanrig.settings.profiles import BUILT_IN
from sanrig.toolchain import Toolchain, detect
from support import environment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


class Launcher:
    def __init__(self, folder, toolchain, profile="asan"):
        self.tree = Tree(folder / "tree", profile, print)
        self.tree.path.mkdir()
        self.env = inject(self.tree, toolchain, flag_set(BUILT_IN[profile], toolchain), False, [])
        self.policy = json.loads((self.tree.path / "policy.json").read_text())
        self.folder = folder

    def cc(self, *arguments, **variables):
        env = environment(PATH=self.env["PATH"], **variables)
        return subprocess.run([self.env["CC"], *arguments], cwd=self.folder, env=env, capture_output=True, text=True)

    def steps(self):
        take_journal(self.tree, steps := Steps())
        return steps


@pytest.fixture
def launcher(project, tmp_path):
    return Launcher(project.path, detect(None, None, None, tmp_path))


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    """A compiler that prints its parent's name and its arguments."""
    folder = tmp_path_factory.mktemp("echo")
    (folder / "echo").write_text('#!/bin/sh\nprintf "%s\\0" "$(readlink /proc/$PPID/exe)" "$@"')
    (folder / "echo").chmod(0o755)
    return Launcher(folder, Toolchain("gcc", "12", "linux", "x86_64", cc=(str(folder / "echo"),)), "release")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("-c netconftest.cc", False),
        ("-c conftest.c", False),
        ("-c src/CompilerIdentity.c", False),
        ("-c a.c -DNAME=CompilerId -I/x/meson-private/", False),
        ("-c /x/CMakeCCompilerId.c", True),
        ("-c src.c -o CMakeFiles/cmTC_0a1b2.dir/src.c.o", True),
        ("a.o -o cmTC_0a1b2", True),
        ("/c src.c /FoCMakeFiles\\cmTC_0a1b2.dir\\src.c.obj", True),
        ("/b/meson-private/tmp1/testfile.c -o /b/meson-private/tmp1/output.exe", True),
        ("--version", True),
    ],
)
def test_only_a_build_systems_own_check_is_a_probe(command, expected):
    assert is_probe(command.split()) == expected


def test_conftest_is_a_probe_while_configure_runs(project, monkeypatch):
    monkeypatch.chdir(project.write({"confdefs.h": ""}).path)
    assert is_probe(["-o", "conftest", "conftest.c"])
    assert not is_probe(["-c", "netconftest.c"])


def test_a_plain_compile_starts_no_python(echo):
    assert "python" not in echo.cc("-c", "a.c", "-o", "a.o", "-Wall", "-DA=b c").stdout.partition("\0")[0]
    assert "python" in echo.cc("-c", "a.c", "-o", "a.o", "-g0").stdout.partition("\0")[0]


WORDS = st.sampled_from(
    ["-g0", "-s", "-std=c11", "-Wp,-D_FORTIFY_SOURCE=1", "-D_FORTIFY_SOURCE=0", "-Wl,-s", "-O3", "-DA='$x' *", ""]
)


@given(st.lists(WORDS, max_size=3))
def test_the_shell_and_python_give_the_compiler_the_same_arguments(echo, words):
    arguments = [*words, "-MD", "-MF", "a.d", "-c", "a b.c", "-o", "a.o"]
    assert echo.cc(*arguments).stdout.split("\0")[1:-1] == rewrite(arguments, echo.policy)


@given(st.data(), st.sampled_from([r"-flto(=.*)?", r"(-Wp,)?-D_F=[01]", r"-as?b*c{2}", r"-a|-b", r"-x\d+y", r"-s"]))
def test_a_glob_covers_its_expression(data, pattern):
    word = data.draw(st.from_regex(pattern, fullmatch=True))
    assert re.fullmatch(covering_glob(pattern).replace("*", ".*"), word, re.DOTALL)


@given(st.lists(st.text("ab $#/.", min_size=1), min_size=1, unique=True))
def test_a_depfile_gives_back_its_names(names):
    escaped = (re.sub("[ #]", r"\\\g<0>", name).replace("$", "$$") for name in names)
    assert journal.prerequisites("C:/a.o: " + " \\\n ".join(escaped) + "\n\na.h:\n") == names


@given(st.binary())
def test_any_journal_can_be_read(data):
    assert all(len(entry) == 4 for entry in journal_entries(data))


@pytest.mark.parametrize("options", [[], ["-MMD"], ["-MD", "-MF", "own.d"], ["-g0"]], ids=str)
def test_what_a_compile_read_is_recorded(project, launcher, options):
    project.write({"a.c": '#include "a b.h"', "a b.h": ""})
    assert launcher.cc("-c", "a.c", "-o", "a.o", *options).returncode == 0
    assert str(project.path / "a b.h") in launcher.steps().compiled[str(project.path / "a.o")]


def test_a_link_and_a_failure_are_recorded(project, launcher):
    project.write({"a.c": '#include "a.h"\nint main(void) {}', "a.h": "", "b.c": "", "bad.c": "#error no good"})
    project.write({"lib/libx.a": "!<arch>\n", "more": "'b.c' -Llib -lx"})
    assert launcher.cc("a.c", "@more", "-lm", "-o", "a").returncode == 0
    assert "no good" in launcher.cc("-c", "bad.c").stderr
    steps, program = launcher.steps(), str(project.path / "a")
    assert steps.linked[program] == [str(project.path / name) for name in ("a.c", "b.c", "lib/libx.a")]
    assert str(project.path / "a.h") in steps.compiled[program]
    assert "no good" in steps.failed[str(project.path / "bad.c")]


def test_a_probe_is_plain_unless_it_links_instrumented_code(project, launcher):
    uses_runtime = "char __interceptor_malloc(void);\nint main(void) { return __interceptor_malloc(); }"
    project.write({"confdefs.h": "", "conftest.c": uses_runtime, "a.c": "int main(int n, char** a) { return **a; }"})
    assert "undefined reference" in launcher.cc("conftest.c", "-o", "conftest").stderr
    assert launcher.cc("-c", "a.c", "-o", "a.o").returncode == 0
    assert launcher.cc("a.o", "-o", "cmTC_0a1b2").returncode == 0


def test_an_object_is_used_again_only_while_all_that_it_read_is_the_same(project, launcher, tmp_path):
    def compiles(*options):
        done = launcher.cc("-c", "a.c", "-o", "a.o", *options, **{REUSE: str(tmp_path)})
        (project.path / "a.o").unlink()
        return "compiling" in done.stderr

    project.write({"a.c": '#include "a.h"\n#warning compiling', "a.h": "int a;"})
    assert [compiles(), compiles(), compiles("-DB")] == [True, False, True]
    project.write({"a.h": "int a;"})
    assert not compiles()
    project.write({"a.h": "int b;"})
    assert compiles()
    project.write({"a.h": 'asm(".incbin \\"a.c\\"");'})
    assert [compiles(), compiles()] == [True, True]


@pytest.mark.parametrize("options", [["-Ipch"], ["-I", "pch"], ["-Ipch/more", "-include", "pch/a.h"]])
def test_an_object_is_not_kept_beside_a_precompiled_header(project, launcher, tmp_path, options):
    project.write({"a.c": '#include "a.h"', "pch/a.h": "", "pch/more/a.h": "", "pch/a.h.gch": ""})
    store = tmp_path / "store"
    store.mkdir()
    assert launcher.cc("-c", "a.c", *options, **{REUSE: str(store)}).returncode == 0
    assert not list(store.iterdir())


def test_werror_stops_a_tests_compile_but_not_the_build(project, launcher):
    project.write({"warns.c": "#warning careful", "fine.c": "int f(int* p) { return *p; }"})
    assert launcher.cc("-Werror", "-c", "warns.c", "-o", "a.o").returncode == 0
    assert launcher.cc("-Werror", "-c", "warns.c", "-o", "a.o", **{OWN_WARNINGS: "1"}).returncode == 1
    assert launcher.cc("-Werror", "-c", "fine.c", "-o", "a.o", **{OWN_WARNINGS: "1"}).returncode == 0
    assert b"__asan_report" in (project.path / "a.o").read_bytes()


def test_a_response_file_does_not_hide_that_a_library_is_linked(project):
    makefile = "libx.so: x.c\n\t$(CC) @link.rsp\nt: t.c libx.so\n\t$(CC) t.c ./libx.so -o t\ncheck: t\n\t./t\n"
    files = {
        "Makefile": makefile,
        "link.rsp": "-shared -fPIC -s 'x.c' -o libx.so",
        "x.c": "#include <stdlib.h>\nint x(int n) { int* p = malloc(4); return p[n]; }",
        "t.c": "int x(int);\nint main() { return x(1); }",
    }
    assert project.write(files).test().expect(3).blamed == {("heap-buffer-overflow", "x", "t")}
    (library,) = project.path.glob(".sanrig/build/*/native/**/libx.so")
    assert b"check_for_leaks" not in library.read_bytes()
