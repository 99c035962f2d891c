"""`sanrig leaks`, on code that was built without sanrig."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from sanrig.inside import config
from sanrig.inside.leaks import ownership
from sanrig.inside.protocol import Host
from support import PROJECTS, Project

INCLUDE = f"-I{sysconfig.get_path('include')}"
REPEAT = ["--repeat", "30"]
PROGRAM = """
#include <stdlib.h>
void* volatile sink;
__attribute__((noinline)) void lose(void) { sink = malloc(48); sink = 0; }
int main(int count, char** words) { if (count > 1) lose(); return system("echo | sort"); }
"""


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    """A folder with an environment that holds the package `wheel`, which has symbols and no debug information."""
    project = Project(tmp_path_factory.mktemp("user"))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.path / "env"], check=True)
    site = next(project.path.glob("env/lib/*/site-packages"))
    (site / "pytest.pth").write_text(str(Path(pytest.__file__).parents[1]))
    (site / "wheel").mkdir()
    (site / "wheel/__init__.py").touch()
    source = PROJECTS / "planted/counts.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-O1", INCLUDE, source, "-o", site / "wheel/counts.so"], check=True)
    return project


def hunt(user, *words, options=()):
    return user.sanrig("leaks", *options, "--", "env/bin/python", *words)


def test_a_script_names_the_package_the_function_the_line_and_the_type(user):
    before = sorted(user.path.glob("env/**/*"))
    user.write({"repro.py": "from wheel import counts\ncounts.keep_made_here(bytearray(9))\ncounts.Careless()\n"})
    once = hunt(user, "repro.py").expect(4).output
    assert "sanrig leaks --repeat 30 -- env/bin/python repro.py" in once
    assert "more than 2 runs" in hunt(user, "repro.py", options=["--repeat", "2"]).output
    run = hunt(user, "repro.py", options=REPEAT).expect(3)
    test = "python repro.py"
    assert run.blamed == {("leak", "keep_made_here", test), ("reference-leak", "careless_dealloc", test)}
    assert all(words in run.output for words in ("package wheel", "repro.py:2", "bytearray", "wheel/counts.so"))
    assert "Memory errors" in run.unchecked
    assert "sanrig_inside" not in run.output + str(run.report)
    assert sorted(user.path.glob("env/**/*")) == before
    assert user.shell(run.findings[0]["reproduce"]) == 3


def test_one_run_settles_what_it_can_also_in_children_and_behind_a_launcher(user):
    script = """
        import ctypes, subprocess, sys
        from wheel import counts
        print("ran", file=open("runs.txt", "a"))
        libc = ctypes.CDLL(None)
        for _ in range(50):
            counts.Careless()
            libc.strdup(b"text")
        code = "from wheel import counts; [counts.lose_after_spawn(0) for _ in range(5)]"
        subprocess.run([sys.executable, "-c", code])
    """
    user.write({"job.py": script}).may_change("runs.txt")
    run = user.sanrig("leaks", "--", "env", "A=1", "env/bin/python", "job.py").expect(3)
    places = {(finding["kind"], finding["location"]["function"]) for finding in run.findings}
    assert places == {("reference-leak", "careless_dealloc"), ("leak", ""), ("leak", "lose_after_spawn")}
    assert (user.path / "runs.txt").read_text() == "ran\n"
    hunt(user, "-c", "from wheel import counts\nfor _ in range(50): counts.pair([])").expect(0)


def test_a_script_that_is_stopped_is_still_checked(user):
    code = "import os, time; from wheel import counts; [counts.lose_after_spawn(0) for _ in range(5)]"
    run = hunt(user, "-c", f"{code}; os.kill(os.getppid(), 15); time.sleep(600)").expect(3)
    assert run.findings[0]["location"]["function"] == "lose_after_spawn"
    assert run.report["tests"][0]["own_status"] == "passed"


def test_set_up_that_happens_once_is_no_finding(user):
    user.write({"once.py": "from wheel import counts\ndone = counts.lose_after_spawn(0)\n"})
    code = "import once, sys; once.__dict__.setdefault('more', 0) or once.counts.lose_after_fork(0); once.more = 1"
    hunt(user, "-c", code, options=REPEAT).expect(0)


def test_pytest_keeps_its_tests_and_unittest_is_one(user):
    text = """
        import unittest
        from wheel import counts
        class Cases(unittest.TestCase):
            def test_bad(self): counts.lose_after_spawn(0)
            def test_good(self): counts.pair([])
    """
    user.write({"test_it.py": text})
    run = hunt(user, "-m", "pytest", "-p", "no:hypothesispytest", "test_it.py").expect(3)
    assert run.statuses == {"test_it.py::Cases::test_bad": "finding", "test_it.py::Cases::test_good": "passed"}
    run = hunt(user, "-m", "unittest", "test_it", options=REPEAT).expect(3)
    assert run.blamed == {("leak", "lose_after_spawn", "python -m unittest test_it")}


def test_growth_is_ranked_and_names_the_holder(user):
    user.write({"shop.py": "CACHE = []\ndef serve():\n    CACHE.append(bytes(50_000))\n"})
    code = "import shop; from wheel import counts; shop.serve(); counts.lose_after_spawn(0)"
    output = hunt(user, "-c", code, options=["--leaks", "growth"]).expect(3).output
    held, lost = output.partition("Bytes more after each run:\n")[2].splitlines()
    assert all(words in held for words in ("held", "shop.py:3", "shop.CACHE (list)"))
    assert all(words in lost for words in ("lost", "lose_after_spawn"))
    assert "Not growing" in hunt(user, "-c", "list(range(999))", options=["--leaks", "growth"]).expect(0).output


def test_a_script_that_fails_is_a_failure(user):
    assert "ZeroDivisionError" in hunt(user, "-c", "1 / 0").expect(1).output


def test_a_native_program(user):
    user.write({"main.c": PROGRAM})
    subprocess.run(["cc", "-g", "main.c", "-o", "main"], cwd=user.path, check=True)
    assert user.sanrig("leaks", "--", "./main", "x").expect(3).blamed == {("leak", "lose", "main x")}
    user.sanrig("leaks", "--", "./main").expect(0)
    assert user.sanrig("leaks", "--", "sh", "-c", "./main && ./main x").expect(3).findings[0]["kind"] == "leak"
    assert "no program that could be checked" in user.sanrig("leaks", "--", "sh", "-c", "ls -l").expect(4).output


def test_only_a_real_sanitizer_runtime_is_refused(project):
    project.write({"main.c": "int main(void) { return 0; }", "lib.c": "int unused;"})
    library = "cc -shared lib.c -o libartisan.so"
    plain = 'cc main.c -Wl,--no-as-needed,-rpath,"$PWD" -L. -lartisan -o plain'
    assert project.shell(f"{library} && {plain} && cc -fsanitize=address -static-libasan main.c -o checked") == 0
    assert "has a sanitizer already" in project.sanrig("leaks", "--", "./checked").expect(2).output
    project.sanrig("leaks", "--", "./plain").expect(0)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["no-such-program"], "not found"),
        (["env/bin/python"], "nothing to run"),
        (["env/bin/python", "absent.py"], "does not exist"),
        (["env/bin/python", "-I", "-c", "0"], "cannot pass -I"),
    ],
)
def test_commands_that_cannot_be_checked_are_refused(user, words, advice):
    assert advice in user.sanrig("leaks", "--", *words).expect(2).output


def test_a_python_that_ctest_starts_is_checked(project):
    text = f"""
        add_library(counts MODULE {PROJECTS}/planted/counts.c)
        set_target_properties(counts PROPERTIES PREFIX "")
        target_compile_options(counts PRIVATE {INCLUDE})
        add_test(NAME bad COMMAND {sys.executable} -c "import counts\\\\ncounts.lose_after_spawn(0)")
        add_test(NAME good COMMAND {sys.executable} -c "import counts, json\\\\ncounts.pair(json.loads('[1.5]'))")
    """
    run = project.cmake(text.replace("\\\\n", "\\n")).test().expect(3)
    assert run.blamed == {("leak", "lose_after_spawn", "bad")}
    assert run.statuses["good"] == "passed"


def test_a_script_that_ends_with_an_exit_loses_its_globals(user):
    user.write({"exits.py": "from wheel import counts\ncounts.keep_made_here(kept := bytearray(9))\nraise SystemExit"})
    assert hunt(user, "exits.py", options=REPEAT).expect(3).blamed == {("leak", "keep_made_here", "python exits.py")}


@pytest.mark.parametrize("prefix", ["/usr", "/usr/local"])
def test_a_containers_project_folder_is_not_the_systems(monkeypatch, prefix):
    monkeypatch.setattr(config, "host", lambda: Host(as_installed=True))
    monkeypatch.setattr(sys, "base_prefix", prefix)
    paths = ("/usr/src/app/fast.so", "/usr/lib/libz.so", f"{prefix}/lib/libpython3.so")
    assert list(map(ownership.is_own_binary.__wrapped__, paths)) == [True, False, False]
