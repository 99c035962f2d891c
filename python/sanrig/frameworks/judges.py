"""The verdicts of Meson and Automake.

Sources: "Unit tests" in Meson's manual, "Scripts-based Testsuites" in Automake's, and testanything.org.
"""

import re
from enum import Enum, auto
from typing import Literal

from sanrig.frozen import frozen
from sanrig.model import Status

SKIP_CODE = 77
HARD_ERROR_CODE = 99
_DIRECTIVE = r"(?:\s*#\s*((?i:skip)\S*|(?i:todo))\b)?"
_TAP_PLAN = re.compile(r"1\.\.(\d{1,18})" + _DIRECTIVE)
_TAP_TEST = re.compile(r"(not )?ok\s*(\d{1,18})?[^#]*" + _DIRECTIVE)
_DRIVER_RESULT = re.compile(r"^\s*:test-result:\s*([A-Z]+)", re.MULTILINE)


class _Result(Enum):
    PASS = auto()
    SKIP = auto()
    FAIL = auto()
    ERROR = auto()  # a failure that no test may expect


@frozen
class GnuJudge:
    # "driver": the output ends with the .trs file of an Automake test driver. "plain": no code has a special meaning.
    protocol: Literal["exit-code", "tap", "driver", "plain"] = "exit-code"
    should_fail: bool = False
    has_hard_errors: bool = True
    expected_code: int = 0

    def __call__(self, code: int, output: str) -> tuple[Status, str]:
        result, reason = self._result(code, output)
        if result is _Result.SKIP:
            return Status.SKIPPED, ""
        if self.should_fail and result is _Result.PASS:
            return Status.FAILED, "it passed, and is expected to fail"
        if result is _Result.PASS or (self.should_fail and result is _Result.FAIL):
            return Status.PASSED, ""
        return Status.FAILED, reason

    def _result(self, code: int, output: str) -> tuple[_Result, str]:
        ending = f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"
        if self.protocol == "driver":
            return _from_driver(output)
        if self.protocol == "tap":
            result, reason = _from_tap(output)
            if code and result in (_Result.PASS, _Result.SKIP):
                return _Result.ERROR, ending
            return result, reason
        if code == self.expected_code:
            return _Result.PASS, ""
        if code == SKIP_CODE and self.protocol != "plain":
            return _Result.SKIP, ""
        if code == HARD_ERROR_CODE and self.has_hard_errors:
            return _Result.ERROR, ending
        return _Result.FAIL, ending


def _from_driver(output: str) -> tuple[_Result, str]:
    results = set(_DRIVER_RESULT.findall(output))
    if not results:
        return _Result.ERROR, "its test driver gave no result"
    if bad := sorted(results - {"PASS", "XFAIL", "SKIP"}):
        return _Result.FAIL, f"its test driver reports {' and '.join(bad)}"
    return (_Result.SKIP if results == {"SKIP"} else _Result.PASS), ""


def _from_tap(output: str) -> tuple[_Result, str]:
    """As in Meson, the last fault decides between a failure and an error."""
    fault: tuple[_Result, str] | None = None
    planned: int | None = None
    numbers: list[int] = []
    is_plan_late = has_run_one = has_bailed_out = False
    for line in output.splitlines():
        if test := _TAP_TEST.match(line):
            is_ok, directive = not test[1], (test[3] or "").lower()
            previous = numbers[-1] if numbers else 0
            numbers.append(int(test[2] or previous + 1))
            has_run_one = has_run_one or not (is_ok and directive.startswith("skip"))
            if is_plan_late or (planned is not None and numbers[-1] > planned):
                fault = _Result.ERROR, f"'{line[:200]}' is outside its TAP plan"
            if is_ok == (directive == "todo"):
                fault = _Result.FAIL, f"it says '{line[:200]}'"
        elif plan := _TAP_PLAN.match(line):
            has_bad_directive = plan[2] and (int(plan[1]) or plan[2].lower() == "todo")
            if planned is not None or has_bad_directive:
                fault = _Result.ERROR, f"'{line[:200]}' is not a valid TAP plan here"
            if planned is None:
                planned, is_plan_late = int(plan[1]), bool(numbers)
        elif line.startswith("Bail out!"):
            fault, has_bailed_out = (_Result.ERROR, f"it says '{line[:200]}'"), True
    if fault and has_bailed_out:
        return fault
    if planned not in (None, len(numbers)):
        return _Result.ERROR, f"it planned {planned} TAP tests and ran {len(numbers)}"
    if max(numbers, default=0) != len(numbers):
        return _Result.ERROR, "the numbers of its TAP tests have gaps or repeat"
    return fault or (_Result.PASS if has_run_one else _Result.SKIP, "")
