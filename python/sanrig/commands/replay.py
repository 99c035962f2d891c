"""Recovers the options with which a finding was made from its reproduce command."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import click

from sanrig.checkers.options import VARIABLES
from sanrig.commands import test
from sanrig.core.errors import UsageError
from sanrig.core.masking import Secrets
from sanrig.core.model import Finding
from sanrig.report import folder
from sanrig.settings import Request, Settings

# These belong to the run that wrote the report.
_DROPPED = {"directory", "archive", "partition", "report_dir"}
_KEPT = {field.name for kind in (Request, Settings) for field in fields(kind)} - _DROPPED
_VARIABLE = re.compile(rf"(CC|CXX|{'|'.join(VARIABLES.values())})=(.*)", re.DOTALL)
# What a report from elsewhere may choose without asking.
_HARMLESS = (
    *("profiles", "pattern", "jobs", "kind", "preset", "arch", "cuda", "coverage", "pools", "allocation", "delay"),
    *("isolate", "leaks", "timeout", "max_rss", "no_baseline", "parallel_threads"),
)
_COMPILER = re.compile(r"(cc|c\+\+|gcc|g\+\+|clang|clang\+\+|cl|clang-cl)(-[\d.]+)?")
_SWITCH = re.compile(r"(?i)\w[\w:-]*=(on|off|true|false|yes|no|enabled|disabled|\d+)")


def request_for(finding: Finding, directory: str, given: dict[str, Any], is_trusted: bool = False) -> Request:
    """Return a request for just the finding's tests. Options and variables that the user gives now take precedence."""
    here = Request.create(directory, **given)
    variables, options = _parse(finding)
    variables = {name: value for name, value in variables.items() if name not in os.environ}
    given = {name: value for name, value in given.items() if value not in (None, (), {})}
    defines = {name: value for name, value in options.pop("defines").items() if name not in given.get("defines", {})}
    options = {name: value for name, value in options.items() if name not in given}
    if not folder.was_made_here(here.report_dir):
        options.pop("build_dir", None)
        if not is_trusted:
            _ask(here, list(_risky(variables, defines, options, here.settings)))
    secrets = Secrets.around(here.directory)
    os.environ.update({name: secrets.unmask(value) for name, value in variables.items()})
    options = {name: _unmasked(value, secrets) for name, value in options.items()}
    defines = {name: secrets.unmask(value) for name, value in defines.items()} | given.get("defines", {})
    return Request.create(directory, **options | given | {"defines": defines, "no_baseline": True})


def _parse(finding: Finding) -> tuple[dict[str, str], dict[str, Any]]:
    """Return the variables and the options of the reproduce command."""
    words, variables = _words(finding), {}
    while words:
        variable = _VARIABLE.fullmatch(words[0])
        if not variable:
            break
        variables[variable[1]] = variable[2]
        del words[0]
    if words[:2] != ["sanrig", "test"]:
        message = f"Finding {finding.id} does not come from 'sanrig test'."
        raise UsageError(message, f"It is shown again by: {finding.reproduce}" if finding.reproduce else "")
    try:
        parsed = test.command.make_context("test", words[2:]).params
    except (click.ClickException, click.exceptions.Exit) as error:
        raise _unreadable(finding, error) from error
    return variables, {name: value for name, value in parsed.items() if name in _KEPT} | {"pytest_args": parsed["rest"]}


def _risky(
    variables: dict[str, str], defines: dict[str, str], options: dict[str, Any], settings: Settings
) -> Iterator[str]:
    """Yield whatever could make sanrig run a program of the report's choosing, unless the settings say the same."""
    for name, value in variables.items():
        if not _COMPILER.fullmatch(value):
            yield f"{name}={shlex.quote(value)}"
    for name, value in defines.items():
        if not _SWITCH.fullmatch(f"{name}={value}") and settings.defines.get(name) != value:
            yield shlex.join(["-D", f"{name}={value}"])
    for name, value in options.items():
        if value and name not in _HARMLESS and value != getattr(settings, name, None):
            option = "--" if name == "pytest_args" else f"--{name.replace('_', '-')}"
            yield shlex.join([option, *map(str, value if isinstance(value, tuple) else [value])])


def _ask(request: Request, risky: list[str]) -> None:
    if not risky:
        return
    listing = "".join(f"\n  {text if text.isprintable() else ascii(text)}" for text in risky)
    message = f"The report in {request.report_dir} was not made here, and would have sanrig run with:{listing}"
    if not sys.stdin.isatty():
        raise UsageError(message, "If you trust that, add --trust-report.")
    click.confirm(f"{message}\nGo on?", abort=True, err=True)


def _unmasked(value: Any, secrets: Secrets) -> Any:
    if isinstance(value, tuple):
        return tuple(_unmasked(each, secrets) for each in value)
    return secrets.unmask(value) if isinstance(value, str) else value


def _words(finding: Finding) -> list[str]:
    try:
        return shlex.split(finding.reproduce)
    except ValueError as error:
        raise _unreadable(finding, error) from error


def _unreadable(finding: Finding, error: Exception) -> UsageError:
    return UsageError(f"The reproduce command of {finding.id} cannot be used: {error}", "Run 'sanrig test' again.")
