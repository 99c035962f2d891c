import math
import re
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sanrig.checkers.logs.processes import LeakCheckStatus, parse_processes
from sanrig.core.model import Status
from sanrig.execute.state_watch import parse_record
from sanrig.execute.transcript import Transcript
from sanrig.frameworks import ctest, gtest
from sanrig.frameworks.gtest_filters import Listing
from sanrig.frameworks.reported import MARKED_FORMATS, reported_cases
from sanrig.frameworks.suite import Finished, Started
from sanrig.frameworks.xml_stream import XmlReader
from sanrig.pytests import framework as worker

OUTPUT = (
    b"[ RUN      ] A.b\nno newline[       OK ] A.b (2 ms)\n"
    b"[ RUN      ] A.c/0\n[  FAILED  ] A.c/0, where GetParam() = 1 (3 ms)\n[  FAILED  ] A.c/0\n"
)


def test_a_gtest_listing_ignores_comments_and_chatter():
    listing = "main()\nTyped/0.  # TypeParam = int\n  Works\nP/Q.\n  One/0  # GetParam() = 4\nnoise\n"
    assert gtest.parse_listing(listing) == ["Typed/0.Works", "P/Q.One/0"]


@pytest.mark.parametrize("listing", ["A.\n  a\nnoise\n  b\n", "A.\n  a\n  a\n", "A.\n  a-b\n", "A/std::x.\n  a\n"])
def test_a_gtest_listing_that_is_in_doubt_leaves_the_program_whole(listing):
    assert gtest.parse_listing(listing) == []


NUMBERED = [f"All/Case.Runs/{n}" for n in range(1300)] + [f"S{n // 40}.T{n}" for n in range(400)] + ["S1.Té", "S1.Tx"]


@settings(max_examples=25)
@given(st.integers(0, 1400), st.integers(1, 1700), st.sets(st.integers(0, 1700), max_size=3), st.booleans())
def test_a_gtest_filter_matches_just_the_chosen_cases(start, count, holes, is_ascii):
    names = [name for name in NUMBERED if name.isascii() or not is_ascii]
    chosen = [name for n, name in enumerate(names) if start <= n < start + count and n not in holes]
    patterns = {pattern.encode() for pattern in Listing(names).filter(chosen).split(":")}
    wildcards = [pattern for pattern in patterns if pattern.endswith((b"*", b"?"))]
    matched = [n for n in names if n.encode() in patterns or any(fnmatchcase(n.encode(), w) for w in wildcards)]
    assert matched == chosen


def test_a_gtest_filter_for_a_long_run_of_cases_is_short():
    names = [f"All/Case.Runs/{n}" for n in range(50_000)]
    assert Listing(names).filter(names[12_345:23_456]).count(":") < 150


@given(st.lists(st.integers(0, len(OUTPUT))))
def test_output_means_the_same_however_it_arrives(tmp_path_factory, cuts):
    signals = []
    transcript = Transcript(tmp_path_factory.getbasetemp() / "log", gtest.GoogleTest(), signals.append)
    bounds = [0, *sorted(cuts), len(OUTPUT)]
    for start, end in zip(bounds, bounds[1:], strict=False):  # noqa: RUF007
        transcript.feed(OUTPUT[start:end])
    transcript.close()
    assert signals == [
        Started("A.b"),
        Finished("A.b", Status.PASSED, 0.002),
        Started("A.c/0"),
        Finished("A.c/0", Status.FAILED, 0.003),
    ]


PIECES = [
    '<TestCase name="',
    '">',
    "<OverallResult ",
    'success="true"',
    "</TestCase>",
    "[ OK ] ",
    worker.MARK,
    '["finished"',
    ",1]",
]


@given(st.lists(st.lists(st.sampled_from(PIECES) | st.text(max_size=4)).map("".join)))
def test_no_garbage_passes_a_test_that_the_framework_did_not(lines):
    for read, proof in ((XmlReader(), "<OverallResult"), (gtest.read_line, "OK"), (worker.read_line, "passed")):
        passes = [s for s in map(read, lines) if isinstance(s, Finished) and s.status is Status.PASSED]
        assert not passes or proof in "".join(lines)


@pytest.mark.parametrize(
    ("pattern", "text", "matches"),
    [("a{2}", "a{2}", True), (r"\d", "5", False), (r"[\]+", "\\", True), ("ok$", "ok\n", False), ("(", "(", True)],
)
def test_patterns_mean_what_they_mean_to_cmake(pattern, text, matches):
    assert bool(re.search(ctest.translate(pattern), text)) == matches


@given(st.text("ab[]^$\\(){}*+?|.-"))
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_any_pattern_compiles(pattern):
    assert re.compile(ctest.translate(pattern))


def test_wrappers_are_taken_off_a_command():
    command = ["/bin/cmake", "-E", "env", "A=1", "--unset=B", "--", "/bin/valgrind", "-q", "program", "-x"]
    (suite,) = ctest.read_listing({"tests": [{"name": "t", "command": command}]}, Path())
    assert suite.rules.environment == (("A", "1"), ("B", None))
    assert ctest.without_valgrind(suite).argv == ("program", "-x")


def test_a_timeout_of_zero_is_no_limit():
    test = {"name": "t", "command": ["program"], "properties": [{"name": "TIMEOUT", "value": 0.0}]}
    (suite,) = ctest.read_listing({"tests": [test]}, Path())
    assert suite.rules.timeout == math.inf


@given(
    st.lists(st.sampled_from(["1..2", "ok 1 - a", "not ok", "[ RUN ] a", "[ OK ] a", "a.c:1:f:PASS", "\r"]) | st.text())
)
def test_reported_cases_have_names_of_their_own(lines):
    for known in (None, *MARKED_FORMATS.values()):
        names = [case.name for case in reported_cases("\n".join(lines), known)]
        assert len(set(names)) == len(names)


@given(st.text("0123456789 _ZNwatchingstopped\0") | st.text())
def test_only_a_whole_record_says_that_the_state_is_unchanged(text):
    record = parse_record(text)
    assert record is None or record.change or text.startswith(f"{text.split()[0]} watching")


@given(
    st.lists(st.sampled_from(["started 1", "checked 1", "leaked ", "\0", "\x1e"]) | st.text(max_size=3)).map("".join)
)
def test_only_a_whole_record_says_that_a_leak_check_was_made(text):
    checked = [process for process in parse_processes(text).values() if process.leak_check is LeakCheckStatus.CLEAN]
    assert not checked or re.search("checked .*\x1e", text, re.DOTALL)
