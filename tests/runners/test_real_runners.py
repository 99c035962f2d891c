"""Generated projects get the verdicts of their own runners on a plain build. SANRIG_TESTS_SEEDS=0:300 tries more."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from support import environment, needs
from support.generated_builds import ACTOR, MESON_PREAMBLE, automake_project, make_project, meson_project

SEEDS = range(*map(int, os.environ.get("SANRIG_TESTS_SEEDS", "0:12").split(":")))
NAME = re.compile(r"s\d+t\d+(bug)?")


def in_folders(projects):
    return {f"s{seed}/{name}": text for seed, files in projects.items() for name, text in files.items()}


def plainly(command, folder, starts=os.devnull):
    env = environment(LIST="outer", STARTS=str(starts))
    return subprocess.run(command, shell=isinstance(command, str), cwd=folder, env=env, capture_output=True, text=True)


def verdicts(run):
    """By the generator's names, without the cases of TAP tests."""
    named = ((NAME.search(name), status) for name, status in run.statuses.items() if "::" not in name)
    return {name[0]: status.replace("crashed", "failed") for name, status in named if name}


def with_bugs(theirs):
    """A plain build does not notice them."""
    return {name: "finding" if name.endswith("bug") else status for name, status in theirs.items()}


def compare(project, theirs):
    """Also without the red tests, and then without the failures, as each could cover for a fault."""
    assert verdicts(project.test(env={"LIST": "outer"}).expect(3)) == theirs
    for left_out, code in (({"failed"}, 3), ({"failed", "finding"}, 0)):
        seeds = {name.partition("t")[0] for name, status in theirs.items() if status in left_out}
        wanted = {name: status for name, status in theirs.items() if name.partition("t")[0] not in seeds}
        run = project.test("-k", "|".join(name for name in wanted if "t9" not in name), env={"LIST": "outer"})
        assert verdicts(run.expect(code)).items() <= wanted.items()


@needs("make")
def test_against_make(project, tmp_path):
    made = {seed: make_project(seed) for seed in SEEDS}
    top = {"Makefile": "actor: actor.c\n", "actor.c": ACTOR}
    project.write(top | in_folders({seed: files for seed, (files, _) in made.items()}))
    plain, starts = shutil.copytree(project.path, tmp_path / "plain"), tmp_path / "starts"
    plainly("make", plain)
    codes = {seed: plainly(["make", "-k", *goals], plain / f"s{seed}", starts) for seed, (_, goals) in made.items()}
    failed = {seed for seed, done in codes.items() if done.returncode}
    run = project.test(env={"LIST": "outer"}).expect(3)
    ours, started = verdicts(run), set(starts.read_text().split())
    assert started <= ours.keys()
    assert {name for name, status in ours.items() if status == "finding"} == {n for n in ours if n.endswith("bug")}
    bad = (name for name, status in run.statuses.items() if status in ("failed", "crashed"))
    red = {int(re.search(r"s(\d+)", name)[1]) for name in bad}
    buggy = {int(re.search(r"\d+", name)[0]) for name in ours if name.endswith("bug")}
    assert failed - buggy, "the sample has no failure"
    assert red - buggy == failed - buggy
    assert all(int(re.search(r"\d+", name)[0]) in buggy for name in ours.keys() - started)
    assert run.report["problems"] == []


@pytest.mark.slow
@needs("autoreconf", "automake", "make")
def test_against_automake(project, tmp_path):
    folders = " ".join(f"s{seed}" for seed in SEEDS)
    configure = "AC_INIT([g], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_REQUIRE_AUX_FILE([tap-driver.sh])\n"
    configure += f"AC_CONFIG_FILES([Makefile {' '.join(f's{seed}/Makefile' for seed in SEEDS)}])\nAC_OUTPUT\n"
    top = {"configure.ac": configure, "Makefile.am": f"SUBDIRS = . {folders}\nnoinst_PROGRAMS = actor\n"}
    project.write(top | {"actor.c": ACTOR} | in_folders({seed: automake_project(seed) for seed in SEEDS}))
    assert project.shell("autoreconf -i") == 0
    plain, starts = shutil.copytree(project.path, tmp_path / "plain"), tmp_path / "starts"
    output = plainly("./configure && make -k check", plain, starts).stdout
    words = {name: set() for name in starts.read_text().split()}
    for word, name in re.findall(r"(?m)^(X?PASS|X?FAIL|SKIP|ERROR): (s\d+t\w+)", output):
        words[name].add(word)
    theirs = {
        name: "failed" if said & {"FAIL", "XPASS", "ERROR"} else "skipped" if said == {"SKIP"} else "passed"
        for name, said in words.items()
    }
    assert set(theirs.values()) == {"passed", "skipped", "failed"}
    compare(project, with_bugs(theirs))


def test_against_meson(project, tmp_path):
    top = MESON_PREAMBLE + "".join(f"subdir('s{seed}')\n" for seed in SEEDS)
    project.write({"meson.build": top, "actor.c": ACTOR} | in_folders({seed: meson_project(seed) for seed in SEEDS}))
    meson, plain = [sys.executable, "-m", "mesonbuild.mesonmain"], tmp_path / "plain"
    plainly([*meson, "setup", plain], project.path).check_returncode()
    plainly([*meson, "test"], plain)
    entries = map(json.loads, next(plain.glob("meson-logs/testlog*.json")).read_text().splitlines())
    words = {"OK": "passed", "EXPECTEDFAIL": "passed", "SKIP": "skipped"}
    theirs = {NAME.search(entry["name"])[0]: words.get(entry["result"], "failed") for entry in entries}
    assert set(theirs.values()) == {"passed", "skipped", "failed"}
    compare(project, with_bugs(theirs))
