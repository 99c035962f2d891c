"""Miniature projects, and sanrig run on them as a user would."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from support.fork_server import Forked, can_fork
from support.guard import Guard

ROOT = Path(__file__).parents[2]
PROJECTS = ROOT / "tests" / "projects"
SANRIG = (sys.executable, "-P", "-m", "sanrig")
HEADER = "cmake_minimum_required(VERSION 3.20)\nproject(mini {})\nenable_testing()\n"


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


@cache
def _compiles(source, *command):
    if not shutil.which(command[0]):
        return False
    argv = [command[0], "-x", "c++", "-", *command[1:], "-o", os.devnull]
    return subprocess.run(argv, input=source, text=True, capture_output=True).returncode == 0


def needs_header(header, package):
    found = _compiles(f"#if !__has_include(<{header}>)\n#error\n#endif", "c++", "-E")
    return pytest.mark.skipif(not found, reason=f"needs {package}")


def needs_to_link(command, package):
    return pytest.mark.skipif(not _compiles("int main() {}", *command.split()), reason=f"needs {package}")


CLANG = {"CC": "clang-19", "CXX": "clang++-19"}
needs_clang = needs_to_link("clang++-19 -fsanitize=address", "clang-19 and libclang-rt-19-dev")
needs_gtest = needs_header("gtest/gtest.h", "libgtest-dev")
each_compiler = pytest.mark.parametrize(
    "compiler", [pytest.param({}, id="gcc"), pytest.param(CLANG, id="clang", marks=needs_clang)]
)


def environment(**changes):
    """This process's, without what would change sanrig's behaviour, and with sanrig on PATH."""
    unwanted = re.compile(
        r"CC|CXX|CI|TF_BUILD|PYTHONDONTWRITEBYTECODE|(CI_NODE|GITHUB|SLURM|SYSTEM|PYTEST)_.*|.*SAN_OPTIONS"
    )
    env = {name: value for name, value in os.environ.items() if not unwanted.fullmatch(name)}
    env |= Guard.current.variables if Guard.current else {}
    return env | {"PATH": os.pathsep.join([env["PATH"], str(Path(sys.executable).parent)])} | changes


@dataclass
class Run:
    code: int
    output: str
    report: dict

    @property
    def statuses(self):
        return {test["id"]: test["status"] for test in self.report["tests"]}

    @property
    def findings(self):
        return self.report["findings"]

    @property
    def unchecked(self):
        return "\n".join(self.report["unchecked"])

    @property
    def blamed(self):
        """Each finding as its kind, its function and its tests."""
        return {(f["kind"], (f["location"] or {}).get("function"), *sorted(f["tests"])) for f in self.findings}

    def test(self, name):
        return next(test for test in self.report["tests"] if test["id"] == name)

    def expect(self, code):
        assert self.code == code, self.output
        assert "This is a fault in sanrig" not in self.output or code == 4, self.output
        assert "Traceback" not in self.output or code == 1, self.output
        return self


def _words(arguments):
    """Most tests that fail on purpose have no use for a second build. A later --plain-build wins."""
    words = [str(word) for word in arguments]
    return ["test", "--no-plain-build", *words[1:]] if words[:1] == ["test"] else words


class Project:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self._may_change = []

    def may_change(self, *patterns):
        """Tell the guard which files the project's own build or tests write."""
        self._may_change += patterns
        return self

    def write(self, files):
        Guard.current.plant(self.path)
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return self

    def cmake(self, text, files=None, languages="C"):
        return self.write({"CMakeLists.txt": HEADER.format(languages) + textwrap.dedent(text), **(files or {})})

    def copy(self, name):
        """Start from a project under tests/projects."""
        shutil.copytree(PROJECTS / name, self.path, dirs_exist_ok=True)
        Guard.current.plant(self.path)
        return self

    def start(self, *arguments, env=None, prefix=(), **options):
        argv = [*prefix, *SANRIG, *_words(arguments)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        check = Guard.current.watch(self.path, [str(word) for word in arguments])
        process = subprocess.Popen(
            argv, cwd=self.path, env=environment(**env or {}), text=True, errors="replace", **pipes | options
        )
        process.check = check
        return process

    def finish(self, process):
        output = process.communicate(timeout=600)[0]
        if check := getattr(process, "check", None):
            check(output or "", self._may_change)
        report = self.path / ".sanrig" / "report" / "report.json"
        return Run(process.returncode, output, json.loads(report.read_text()) if report.exists() else {})

    def sanrig(self, *arguments, env=None, **options):
        """Run it to its end. With `options` for `start`, it gets a new interpreter."""
        words, variables = _words(arguments), environment(**env or {})
        if options or not can_fork(variables, environment()):
            return self.finish(self.start(*arguments, env=env, **options))
        check = Guard.current.watch(self.path, words)
        process = Forked(words, self.path, variables)
        process.check = check
        return self.finish(process)

    def test(self, *arguments, **options):
        return self.sanrig("test", *arguments, **options)

    @contextmanager
    def guarded(self, *arguments):
        """The guard, for a run that does not go through `start`."""
        check = Guard.current.watch(self.path, [str(word) for word in arguments])
        yield
        check("", self._may_change)

    def git(self, *arguments):
        settings = (
            "user.name=Test",
            "user.email=test@example.invalid",
            "commit.gpgsign=0",
            "protocol.file.allow=always",
        )
        argv = ["git", *(word for setting in settings for word in ("-c", setting)), *arguments]
        done = subprocess.run(argv, cwd=self.path, env=environment(), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, message="change"):
        self.git("init", "--quiet")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", message)
        return self

    def shell(self, command):
        is_reproduction = re.match(r"(\w+=\S+ )*sanrig [^>]*$", command)
        with self.guarded() if is_reproduction else nullcontext():
            return subprocess.run(command, shell=True, cwd=self.path, env=environment(), capture_output=True).returncode
