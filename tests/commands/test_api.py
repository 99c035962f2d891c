"""The Python API, from a script and from another project's noxfile."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sanrig import api
from sanrig.commands import build, test
from support import ROOT, environment
from support.guard import Guard
from support.reports import RING_BUGS


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch, ring):
    for name in set(os.environ) - set(environment()):
        monkeypatch.delenv(name)
    for name, value in Guard.current.variables.items():
        monkeypatch.setenv(name, value)
    with ring.may_change("noxfile.py", "__pycache__/noxfile.*").guarded():
        yield


def nox(project, *arguments):
    argv = [sys.executable, "-m", "nox", *arguments]
    done = subprocess.run(argv, cwd=project.path, env=environment(), capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_the_documented_noxfile(ring):
    ring.write({"noxfile.py": re.search(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.S)[1]})
    code, output = nox(ring)
    assert (code, "heap-use-after-free" in output, "exit code 3" in output) == (1, True, True), output
    assert "Traceback" not in output
    code, output = nox(ring, "--", "-k", "wraps")
    assert (code, "1 test: 1 passed" in output) == (0, True), output


def test_a_result_has_the_findings(ring, tmp_path):
    result = api.test(ring.path, profiles="asan", jobs=1, report_dir=tmp_path / "out")
    assert not result
    assert (result.exit_code, result.report_dir) == (api.ExitCode.FINDING, tmp_path / "out")
    assert {(f.kind, f.location.function, *sorted(f.tests)) for f in result.findings} == RING_BUGS


def test_a_run_of_nothing_is_not_true(ring):
    assert api.test(ring.path, pattern="wraps").verdict == "Clean. 1 test: 1 passed."
    nothing = api.test(ring.path, pattern="-absent")
    assert not nothing
    assert "matches the selection" in nothing.unchecked[-1]


def test_mistakes_raise(ring, project):
    with pytest.raises(api.UsageError) as raised:
        api.test(ring.path, profile="asan")
    assert raised.value.hint == "Did you mean 'profiles'?"
    with pytest.raises(api.UsageError):
        api.test(ring.path, leaks="all")
    with pytest.raises(api.CannotVouch):
        api.build(project.cmake("message(FATAL_ERROR broken)", languages="NONE").path)


def test_a_build_can_be_archived(ring, tmp_path):
    api.build(ring.path, archive=tmp_path / "ring.zip")
    assert (tmp_path / "ring.zip").stat().st_size > 10_000


@pytest.mark.parametrize(("options", "command"), [(api.Options, test.command), (api.BuildOptions, build.command)])
def test_each_option_is_one_of_the_commands(options, command):
    flags = {parameter.name: parameter.opts for parameter in command.params}
    for key in options.__optional_keys__ - {"pytest_args"}:
        assert api._command(command.name, ".", {key: True})[-1] in flags[key]


class RecordingSession:
    python = "3.13"
    posargs = ("-j", "3", "--", "-x")

    def run(self, *argv, external):
        self.given = test.command.make_context("test", list(argv[5:])).params


def test_a_sessions_python_and_arguments_join_the_options():
    api.test_session(session := RecordingSession(), "lib", defines={"A": "b c"}, pytest_args=["-m", "a"], cuda=False)
    wanted = {"python": "3.13", "jobs": 3, "defines": {"A": "b c"}, "rest": ("-x", "-m", "a"), "cuda": None}
    assert {key: session.given[key] for key in wanted} == wanted
    assert session.given["directory"] == str(Path("lib").absolute())
