"""`meson test` itself, with a log folder for each test.

    python -m sanrig.runners.meson_main PLAN.json OPTION...    runs the tests that the plan names
    python -m sanrig.runners.meson_main --list OPTION...       prints each test's id and labels, as JSON

Meson's options cannot do this: `--wrapper` is refused beside a test setup's own, and names select every test that has
them. So this extends two of its classes, and leaves the order, the environments and the verdicts to them.
"""

import json
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from mesonbuild import mtest

from sanrig.runners.meson_plan import MesonPlan

plan: MesonPlan  # set by `main`
numbers: dict[int, int] = {}  # each test's place among them all, by the identity of its object


def ids_of(tests: list[Any]) -> list[str]:
    """Return a unique id for each test. Meson allows a name twice."""
    counts, seen, ids = Counter(test.name for test in tests), Counter[str](), []
    for test in tests:
        name = test.name if counts[test.name] == 1 else f"{test.suite[0]} / {test.name}"
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return ids


def list_tests(harness: Any) -> bool:
    """Print each test's id with the labels that `meson test --suite` accepts: the project, the suite, or both."""
    tests = harness.get_tests(errorfile=sys.stderr)
    labels = [sorted({label for suite in test.suite for label in (suite, *suite.split(":", 1))}) for test in tests]
    print(json.dumps(dict(zip(ids_of(tests), labels, strict=True))))
    return False


class SelectingHarness(mtest.TestHarness):  # type: ignore[misc]
    def get_tests(self, *arguments: Any, **options: Any) -> list[Any]:
        tests, wanted = super().get_tests(*arguments, **options), set(plan.tests)
        numbers.update((id(test), number) for number, test in enumerate(tests))
        return [test for test, name in zip(tests, ids_of(tests), strict=True) if name in wanted]

    def process_test_result(self, result: Any) -> None:
        super().process_test_result(result)
        self.flush_logfiles()  # sanrig may have to kill this process


class TestRunner(mtest.SingleTestRunner):  # type: ignore[misc]
    def __init__(self, test: Any, env: dict[str, str], *arguments: Any) -> None:
        self.folder = f"{plan.logs}.t{numbers[id(test)]}"
        for name in env.keys() - {"SANRIG_RUNNER"}:
            env[name] = env[name].replace(plan.logs, self.folder)
        env["SANRIG_LOGS"] = self.folder
        super().__init__(test, env, *arguments)
        own = self.runobj.timeout
        self.runobj.timeout = min(own * plan.timeout_factor, plan.most_seconds) if own else plan.timeout

    async def _run_subprocess(self, args: list[str], **options: Any) -> Any:
        os.mkdir(self.folder)
        started = await super()._run_subprocess([*plan.prefix, *_without_valgrind(args)], **options)
        os.write(1, f"\x1esanrig-start {os.path.basename(self.folder)} {started._process.pid}\n".encode())
        kill = started._kill

        async def log_and_kill() -> Any:
            from sanrig.core.hangs.stacks import log_timeout

            log_timeout(started._process.pid, Path(self.folder))
            return await kill()

        started._kill = log_and_kill
        return started


def _without_valgrind(words: list[str]) -> list[str]:
    """Remove Valgrind from a command. It cannot run code that has a sanitizer, which takes over its job."""
    if os.path.basename(words[0]) != "valgrind":
        return words
    return words[next((number for number, word in enumerate(words) if number and word[:1] != "-"), 0) :]


def main(first: str, *options: str) -> int:
    global plan
    if first == "--list":
        vars(mtest).update(list_tests=list_tests)
        return int(mtest.run_with_args(["--list", *options]))
    with open(first, encoding="utf-8") as file:
        plan = MesonPlan(**json.load(file))
    # Only now, so that this interpreter gets none of the tests' preloads and paths.
    own = {name: value for name, value in os.environ.items() if name.startswith("SANRIG_RUN_")}
    os.environ.clear()
    os.environ.update({**plan.env, **own})
    vars(mtest).update(TestHarness=SelectingHarness, SingleTestRunner=TestRunner)
    return int(mtest.run_with_args(list(options)))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
