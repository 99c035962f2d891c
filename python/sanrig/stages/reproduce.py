"""Composes the command that reproduces a finding."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from sanrig.checkers.options import VARIABLES
from sanrig.core.masking import Secrets
from sanrig.core.profile import Profile
from sanrig.settings import Request

# The options that change what is built or found.
_CARRIED = (
    *("build_dir", "kind", "build_command", "test_command", "preset", "toolchain", "arch", "python"),
    *("isolate", "leaks", "timeout", "max_rss", "parallel_threads"),
)


def reproducer(request: Request, profile: Profile) -> Callable[[Sequence[str], Sequence[str]], str]:
    """Return a function that gives the command for some tests, for a shell in the folder that sanrig started in."""
    variables = (
        f"{name}={shlex.quote(os.environ[name])}" for name in ("CC", "CXX", *VARIABLES.values()) if name in os.environ
    )
    start = shlex.join(["sanrig", "test", _short(request.directory), "-p", profile.name]) + local_options(request)
    fixed = [*variables, start, *map(shlex.quote, _options(request))]
    secrets = cache(partial(Secrets.around, request.directory))

    def command(tests: Sequence[str], trial: Sequence[str]) -> str:
        words = list(trial)
        if tests:
            names = "|".join(".*".join(map(_escaped, secrets().split(test))) for test in tests)
            words += ["-k", f"^{names}$"] if len(tests) == 1 else ["-j", "1", "-k", f"^({names})$"]
        if arguments := request.options.get("pytest_args"):
            words += ["--", *arguments]
        return " ".join([*fixed, *map(shlex.quote, words)])

    return command


def next_command(request: Request, run_first: str = "", add_options: str = "") -> str:
    """Return the user's command, after another one or with more options. Empty if there is neither."""
    if not (run_first or add_options):
        return ""
    profiles = (word for name in request.options.get("profiles", ()) for word in ("-p", name))
    given = (word for word in _options(request) if word != "--no-baseline" or request.no_baseline)
    again = shlex.join(["sanrig", "test", _short(request.directory), *profiles, *given])
    return " && ".join(filter(None, [run_first, f"{again} {add_options}".strip()]))


def _escaped(text: str) -> str:
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)


def local_options(request: Request) -> str:
    """Return the options that apply only to this machine. A merged report leaves them out."""
    words = ["--archive", _short(request.archive)] if request.archive else []
    if "report_dir" in request.options:  # so that this run's report survives, and nothing is written among the sources
        words += ["--report-dir", _short(request.report_dir / "reproduce")]
    return "".join(f" {shlex.quote(word)}" for word in words)


def _options(request: Request) -> Iterator[str]:
    given = request.options
    for name in _CARRIED:
        value = given.get(name)
        if value is not None:
            yield f"--{name.replace('_', '-')}"
            yield _short(value) if isinstance(value, Path) else str(value)
    for name, value in given.get("defines", {}).items():
        yield from ("-D", f"{name}={value}")
    for requirement in given.get("test_with", ()):
        yield from ("--with", requirement)
    for path in given.get("suppressions", ()):
        yield from ("--suppressions", _short(path))
    yield from (f"--{name}" for name in ("cuda", "coverage", "pools") if given.get(name))
    if request.has_baseline:
        yield "--no-baseline"


def _short(path: Path) -> str:
    here = Path.cwd()
    text = str(path.relative_to(here)) if path.is_relative_to(here) else str(path)
    return f"./{text}" if text.startswith("-") else text
