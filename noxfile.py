"""Sessions run in the environment that has nox, which `python3 tests/run.py` sets up."""

import sys
from pathlib import Path

import nox

import sanrig.api

nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "types", "tests"]

NATIVE = ("csrc", "examples", "python", "benchmarks", "tests")


def tool(name: str) -> str:
    return str(Path(sys.executable).with_name(name))


@nox.session
def lint(session: nox.Session) -> None:
    """ruff, the layers of imports, and clang-format."""
    session.run(tool("ruff"), "check")
    session.run(tool("ruff"), "format", "--check", "--quiet")
    session.run(tool("lint-imports"), silent=True)
    paths = (path for folder in NATIVE for path in Path(folder).rglob("*") if ".sanrig" not in path.parts)
    sources = [str(path) for path in paths if path.suffix in (".c", ".cc", ".cu", ".cuh", ".h")]
    session.run(tool("clang-format"), "--dry-run", "--Werror", *sources, log=False)


@nox.session
def types(session: nox.Session) -> None:
    """mypy, strict."""
    session.run(tool("mypy"))


@nox.session
def tests(session: nox.Session) -> None:
    """sanrig's own tests, without the slow tier. Arguments go to pytest."""
    in_parallel = ("-n", "auto", "--dist", "loadfile", "--no-loadscope-reorder")  # tests/conftest.py orders the files
    session.run(tool("pytest"), "-q", *in_parallel, "-m", "not slow", *session.posargs)


@nox.session
def asan(session: nox.Session) -> None:
    """tenon under ASan, with leak checks."""
    sanrig.api.test_session(session, profiles=["asan"])


@nox.session
def release(session: nox.Session) -> None:
    """tenon optimized, hardened and audited."""
    sanrig.api.test_session(session, profiles=["release"])


@nox.session
def pipelines(session: nox.Session) -> None:
    """Write this repository's pipelines from ci/jobs.toml."""
    for target in (["github"], ["gitlab", "--output", "ci/gitlab.yml"], ["azure", "--output", "ci/azure.yml"]):
        session.run(tool("sanrig"), "ci", *target, "--settings", "ci/jobs.toml", *session.posargs)
