"""Gives each test of Automake's harness a log folder, and reads the results that the harness writes.

See "Scripts-based Testsuites" and "API for Custom Test Drivers" in Automake's manual.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sanrig.core import files
from sanrig.core.frozen import frozen
from sanrig.core.model import Status
from sanrig.frameworks.runner import RunnerCall, RunnerResult
from sanrig.runners.programs import folders_beside

OUTPUT_LIMIT = 16 << 20
_TRS_RESULT = re.compile(r"(?m)^[ \t]*:test-result:[ \t]*([A-Z]+)")
_EXIT_STATUS = re.compile(rb"\(exit status: (\d+)\)\n\Z")
# The harness's shell reads this before each test, perhaps twice. It must leave `$1` and the harness's variables alone.
_START_TEST = """
if [ "$sanrig_started" != "$sanrig_test" ]; then
  sanrig_started=$sanrig_test sanrig_count=$((sanrig_count + 1)) sanrig_old=$SANRIG_LOGS
  while sanrig_new=$SANRIG_RUNNER.t$$-$sanrig_count; [ -d "$sanrig_new" ]; do sanrig_count=$((sanrig_count + 1)); done
  mkdir "$sanrig_new"
  printf '%s\\0%s\\0%s' "$PWD" "$sanrig_test" "$sanrig_log" >"$sanrig_new/test"
  printf '\\036sanrig-start %s %s\\n' "${{sanrig_new##*/}}" $$ 2>/dev/null >>"$SANRIG_CONSOLE" || :
  {moves}
fi
"""
_MOVE = 'case ${0} in *"$sanrig_old"*) {0}=${{{0}%%"$sanrig_old"*}}$sanrig_new${{{0}#*"$sanrig_old"}} ;; esac'


@frozen
class Harness:
    """The tests of one folder, as Make has told them."""

    folder: str  # relative to the project's
    tests: Sequence[str]
    logs: Sequence[str]  # one for each test; none under `serial-tests`
    environment: str  # TESTS_ENVIRONMENT, not expanded

    def id_of(self, test: str, root: Path) -> str:
        return os.path.relpath(root / self.folder / test, root)

    def selected(self, root: Path, call: RunnerCall) -> list[str]:
        return [test for test in self.tests if self.id_of(test, root) in call.tests]


class _Start(NamedTuple):
    logs: Path
    test: Path
    log: Path | None


def hooks(harnesses: Sequence[Harness], root: Path, call: RunnerCall, runs_local: bool) -> Iterator[str]:
    """Yield lines for every Make that `make check` starts. They select tests as `make check TESTS=...` does."""
    script = call.scratch / "start-test.sh"
    names = (name for name, value in call.env.items() if str(call.logs) in value and name != "SANRIG_RUNNER")
    script.write_text(_START_TEST.format(moves="\n  ".join(map(_MOVE.format, names))))
    yield "ifeq ($(SANRIG_LOGS),$(SANRIG_RUNNER))"  # and not in a Make that a test starts
    # This is the only place in a test's recipe that comes before all of the project's own variables.
    start = f"sanrig_test=$$p sanrig_log='$@'; . {script}"
    yield f"%.log: am__sh_e_setup += $(if $(filter-out $(TEST_SUITE_LOG),$@),; {start})"
    for harness in (harness for harness in harnesses if harness.tests and not harness.logs):
        value = f"sanrig_test=$$tst sanrig_log=; . {script}; {harness.environment}"
        yield _override(root / harness.folder, "TESTS_ENVIRONMENT", value)
    yield "endif"
    for harness in harnesses:
        selected = harness.selected(root, call)
        if len(selected) < len(harness.tests):
            yield _override(root / harness.folder, "TESTS", " ".join(selected).replace("$", "$$"))
    if not runs_local:
        yield "check-am: AM_MAKEFLAGS += -o check-local"


def _override(folder: Path, name: str, value: str) -> str:
    value = value.replace("#", r"\#")
    return f"ifeq ($(CURDIR),$(realpath {folder}))\noverride {name} = {value}\nendif"


def results(
    harnesses: Sequence[Harness], root: Path, call: RunnerCall, consoles: Mapping[str, Callable[[], str]]
) -> Iterator[RunnerResult]:
    """Yield a result for each test that started, and for each other one that has a .trs file."""
    root, reported = root.resolve(), set()
    for start in filter(None, map(_read_start, folders_beside(call.logs))):
        name = os.path.relpath(start.test, root)
        reported.add(name)
        if start.log and start.log.with_suffix(".trs").exists():
            seconds = start.log.with_suffix(".trs").stat().st_mtime - (start.logs / "test").stat().st_mtime
            yield _from_files(name, start.log)._replace(logs=start.logs.name, seconds=max(seconds, 0.0))
        else:
            console = consoles[start.logs.name]() if start.logs.name in consoles else ""
            words = re.findall(rf"(?m)(X?PASS|X?FAIL|SKIP)(?:\x1b\[m)?: \S*{re.escape(start.test.name)}$", console)
            output = _output(start.log) if start.log else None
            yield RunnerResult(name, start.logs.name, *verdict(words[-1:]), output=output)
    for harness in harnesses:
        for test, log in zip(harness.tests, harness.logs, strict=False):
            name, path = harness.id_of(test, root), root / harness.folder / log
            if name in call.tests and name not in reported and path.with_suffix(".trs").exists():
                yield _from_files(name, path)


def verdict(words: Sequence[str]) -> tuple[Status, str]:
    """Return the status of a test whose driver gave these results, and the reason where it needs one."""
    if not words:
        return Status.NOT_RUN, "its test driver gave no result"
    if bad := sorted(set(words) - {"PASS", "XFAIL", "SKIP"}):
        return Status.FAILED, f"Automake's harness reports {' and '.join(bad)}"
    return (Status.SKIPPED if set(words) == {"SKIP"} else Status.PASSED), ""


def _read_start(folder: Path) -> _Start | None:
    record = folder / "test"
    fields = os.fsdecode(record.read_bytes()).split("\0") if record.exists() else []
    if len(fields) != 3:
        return None
    cwd = Path(fields[0]).resolve()
    log = cwd / fields[2] if fields[2] else None
    return _Start(folder, Path(os.path.normpath(cwd / fields[1])), log)


def _from_files(name: str, log: Path) -> RunnerResult:
    # A TAP test may plan no cases, and the harness then counts nothing for it.
    status, note = verdict(_TRS_RESULT.findall(os.fsdecode(log.with_suffix(".trs").read_bytes())) or ["SKIP"])
    output = _output(log)
    code = _EXIT_STATUS.search(output[-40:])
    if note and code:
        note = f"{note}: it exited with code {code[1].decode()}"
    return RunnerResult(name, None, status, note, 0.0, output)


def _output(log: Path) -> bytes:
    """Read the end of a test's log."""
    if not log.is_file():
        return b""
    return files.tail(log, OUTPUT_LIMIT)
