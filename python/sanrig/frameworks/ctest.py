"""Reads CTest's list of tests, and judges a test as CTest would. See cmake-properties(7)."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import dropwhile
from pathlib import Path
from typing import Any

from sanrig.core.model import Status
from sanrig.frameworks.suite import Rules, Suite, Test

Environment = dict[str, str | None]

_UNDERSTOOD = {
    *(
        "ENVIRONMENT",
        "ENVIRONMENT_MODIFICATION",
        "WORKING_DIRECTORY",
        "DISABLED",
        "LABELS",
        "REQUIRED_FILES",
        "TIMEOUT",
    ),
    *(
        "DEPENDS",
        "FIXTURES_REQUIRED",
        "FIXTURES_SETUP",
        "FIXTURES_CLEANUP",
        "RESOURCE_LOCK",
        "RUN_SERIAL",
        "PROCESSORS",
    ),
    *("PASS_REGULAR_EXPRESSION", "FAIL_REGULAR_EXPRESSION", "SKIP_REGULAR_EXPRESSION", "SKIP_RETURN_CODE", "WILL_FAIL"),
    # These change no verdict.
    *("COST", "MEASUREMENT", "ATTACHED_FILES", "ATTACHED_FILES_ON_FAIL", "PROCESSOR_AFFINITY", "DEF_SOURCE_LINE"),
}
_CTEST_STATUSES = {
    "Passed": Status.PASSED,
    "Failed": Status.FAILED,
    "Skipped": Status.SKIPPED,
    "Timeout": Status.TIMEOUT,
    "Exception": Status.CRASHED,
    "Not Run": Status.NOT_RUN,
}
_CTEST_RESULT = re.compile(rf"(?m)^ *\d+/\d+ Test +#\d+: .*?\.\.\.(?:\*\*\*| +)({'|'.join(_CTEST_STATUSES)})")


def read_listing(listing: Mapping[str, Any], folder: Path, ctest: Sequence[str] = ("ctest",)) -> Iterator[Suite]:
    """Yield a suite for each test that `ctest --show-only=json-v1` printed in `folder`."""
    for test in listing.get("tests", []):
        name, command = test["name"], test.get("command") or []
        values = {item["name"]: item["value"] for item in test.get("properties", [])}
        environment = _environment(values)
        argv = _without_env_wrapper(command, environment)
        rules = _rules(values, environment, is_wrapped=argv != command)
        only = Test(name, disabled=bool(values.get("DISABLED")))
        suite = Suite(name, (only,), tuple(argv), folder / values.get("WORKING_DIRECTORY", "."), rules)
        # ctest lists no command for a program that does not exist yet, and an earlier test may make it.
        is_understood = values.keys() <= _UNDERSTOOD and (command or not (rules.after or rules.fixtures_required))
        if is_understood:
            yield suite
        else:
            yield _left_to_ctest(suite, folder, ctest, "RESOURCE_GROUPS" in values)


def _left_to_ctest(suite: Suite, folder: Path, ctest: Sequence[str], takes_resources: bool) -> Suite:
    """Return a suite that ctest itself runs and judges. sanrig keeps only the rules for when it may run."""
    name = re.sub(r"[][\\^$.*+?|()]", r"\\\g<0>", suite.name)
    argv = (*ctest, "--test-dir", str(folder), "-R", f"^{name}$", "--fixture-exclude-any", ".*", "--output-on-failure")
    rules = suite.rules
    when = Rules(
        after=rules.after,
        fixtures_required=rules.fixtures_required,
        fixtures_setup=rules.fixtures_setup,
        fixtures_cleanup=rules.fixtures_cleanup,
        locks=rules.locks | ({"RESOURCE_GROUPS"} if takes_resources else set()),
        labels=rules.labels,
        serial=rules.serial,
        processors=rules.processors,
        timeout=math.inf if rules.timeout else None,
    )
    return Suite(suite.name, suite.tests, argv, folder, when, judge=_as_ctest_said)


def _as_ctest_said(code: int, output: str) -> tuple[Status, str]:
    result = _CTEST_RESULT.search(output)
    status = _CTEST_STATUSES[result[1]] if result else Status.NOT_RUN
    if code and status in (Status.PASSED, Status.SKIPPED):
        return Status.FAILED, f"ctest exited with code {code}"
    return status, "" if status is Status.PASSED else "reported by ctest, which ran this test itself"


def _rules(values: Mapping[str, Any], environment: Environment, is_wrapped: bool) -> Rules:
    return Rules(
        environment=tuple(environment.items()),
        after=frozenset(values.get("DEPENDS", ())),
        fixtures_required=frozenset(values.get("FIXTURES_REQUIRED", ())),
        fixtures_setup=frozenset(values.get("FIXTURES_SETUP", ())),
        fixtures_cleanup=frozenset(values.get("FIXTURES_CLEANUP", ())),
        locks=frozenset(values.get("RESOURCE_LOCK", ())),
        labels=frozenset(values.get("LABELS", ())),
        serial=bool(values.get("RUN_SERIAL")),
        processors=max(1, int(values.get("PROCESSORS", 1))),
        timeout=math.inf if values.get("TIMEOUT") == 0 else values.get("TIMEOUT"),
        required_files=tuple(values.get("REQUIRED_FILES", ())),
        pass_patterns=tuple(values.get("PASS_REGULAR_EXPRESSION", ())),
        fail_patterns=tuple(values.get("FAIL_REGULAR_EXPRESSION", ())),
        skip_patterns=tuple(values.get("SKIP_REGULAR_EXPRESSION", ())),
        skip_code=values.get("SKIP_RETURN_CODE"),
        will_fail=bool(values.get("WILL_FAIL")),
        signal_is_failure=is_wrapped,
    )


def _environment(values: Mapping[str, Any]) -> Environment:
    pairs = (entry.partition("=") for entry in values.get("ENVIRONMENT", ()))
    stated: Environment = {name: value for name, equals, value in pairs if equals}
    environment = dict(stated)
    for entry in values.get("ENVIRONMENT_MODIFICATION", ()):
        _modify(environment, entry, stated)
    return environment


def _modify(environment: Environment, entry: str, stated: Environment) -> None:
    name, _, change = entry.partition("=")
    operation, _, value = change.partition(":")
    if operation == "reset":
        environment[name] = stated.get(name, os.environ.get(name))
    elif operation in ("set", "unset"):
        environment[name] = value if operation == "set" else None
    else:
        separator = {"path": os.pathsep, "cmake": ";"}.get(operation.partition("_")[0], "")
        current = environment.get(name, os.environ.get(name))
        parts = [current, value] if operation.endswith("append") else [value, current]
        environment[name] = separator.join(filter(None, parts))


def _without_env_wrapper(argv: list[str], environment: Environment) -> list[str]:
    """Unwrap `cmake -E env A=1 program`, which would replace sanrig's options and hide which program runs."""
    if argv[1:3] != ["-E", "env"] or Path(argv[0]).stem != "cmake":
        return argv
    rest, changes = argv[3:], dict(environment)
    while rest and (rest[0] == "--modify" or "=" in rest[0]):
        word = rest.pop(0)
        if word == "--modify" and rest:
            _modify(changes, rest.pop(0), environment)
        elif word.startswith("--unset="):
            changes[word.removeprefix("--unset=")] = None
        else:
            name, _, value = word.partition("=")
            changes[name] = value
    environment.update(changes)
    return rest[1:] if rest[:1] == ["--"] else rest


def without_valgrind(suite: Suite) -> Suite:
    """Remove Valgrind from a test's command. It cannot run code that has a sanitizer, which takes over its job."""
    if not suite.argv or os.path.basename(suite.argv[0]) != "valgrind":
        return suite
    return replace(suite, argv=tuple(dropwhile(lambda word: word.startswith("-"), suite.argv[1:])))


def judge(rules: Rules, code: int, output: str) -> tuple[Status, str]:
    """Return the status of a test that ended by itself, and the reason where that needs one."""
    if rules.pass_patterns or rules.fail_patterns or rules.skip_patterns:
        output = _as_lines(output)
    if code == rules.skip_code or _first_match(rules.skip_patterns, output):
        return Status.SKIPPED, ""
    if pattern := _first_match(rules.fail_patterns, output):
        fault = f"its output matches the FAIL_REGULAR_EXPRESSION '{pattern}'"
    elif rules.pass_patterns:
        has_passed = _first_match(rules.pass_patterns, output)
        fault = "" if has_passed else "its output matches no PASS_REGULAR_EXPRESSION"
    else:
        fault = f"exited with code {code}" if code else ""
    if rules.will_fail:
        return (Status.PASSED, "") if fault else (Status.FAILED, "it passed, and has WILL_FAIL")
    return (Status.FAILED, fault) if fault else (Status.PASSED, "")


def _as_lines(output: str) -> str:
    """Normalize line ends as CTest does: a NUL is one, carriage returns before one go, and the last line gets one."""
    lines = re.sub(r"\r*[\n\0]", "\n", output)
    return lines if lines.endswith("\n") or not lines else f"{lines}\n"


def _first_match(patterns: tuple[str, ...], output: str) -> str | None:
    return next((pattern for pattern in patterns if re.search(translate(pattern), output, re.DOTALL)), None)


@cache
def translate(pattern: str) -> str:
    """Translate a CMake regular expression. It has no counts or classes, and a backslash is plain text in brackets."""

    def token(match: re.Match[str]) -> str:
        text = match[0]
        if text.startswith("["):
            return "[" + re.sub(r"[\\\[\]&~|]", r"\\\g<0>", text[1:-1]) + "]"
        return r"\Z" if text == "$" else re.escape(text[-1])

    translated = re.sub(r"\\.|\[\^?\]?[^\]]*\]|[{}$]", token, pattern, flags=re.DOTALL)
    try:
        re.compile(translated)
    except re.error:
        return re.escape(pattern)
    return translated
