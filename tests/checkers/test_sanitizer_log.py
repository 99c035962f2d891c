"""An error in a sanitizer's log that is not part of any report."""

import pytest

from sanrig.checkers.log_folder import log_files, read_logs

CUT_OFF = "a.c:3:5: runtime error: signed integer overflow: 1 + 2147483647\n"
WHOLE = f"{CUT_OFF}SUMMARY: UndefinedBehaviorSanitizer: signed-integer-overflow a.c:3:5 in\n"
FATAL = "==7==ERROR: AddressSanitizer: SEGV on unknown address\nSUMMARY: AddressSanitizer: SEGV a.c:3 in f\n"
LEAK = "==7==ERROR: LeakSanitizer: detected memory leaks\n\nDirect leak of 8 byte(s) in 1 object(s) allocated from:\n"
UNREADABLE = "AddressSanitizer:DEADLYSIGNAL\nAddressSanitizer: nested bug in the same thread, aborting.\n"


@pytest.mark.parametrize(
    ("text", "is_problem"),
    [
        (UNREADABLE, True),
        (WHOLE + UNREADABLE, True),
        (WHOLE + WHOLE, False),
        (CUT_OFF, False),
        (WHOLE + LEAK, False),
        (FATAL + UNREADABLE, False),
    ],
    ids=["alone", "after a report", "two reports", "cut off", "cut off after a report", "while dying"],
)
def test_it_is_a_problem_unless_a_report_explains_it(tmp_path, text, is_problem):
    (tmp_path / "sanitizer.7").write_text(text)
    assert bool(read_logs(log_files(tmp_path)).problems) == is_problem
