import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sanrig.checkers.log_folder import read_logs
from sanrig.checkers.logs.leak_log import parse_leak_log
from sanrig.checkers.logs.runtime_errors import RuntimeFault, faults_in
from sanrig.checkers.logs.sanitizer_reports import parse, reconcile
from sanrig.checkers.options import format_options, parse_options
from sanrig.core.errors import CannotVouch, UsageError
from sanrig.core.model import Frame, Leak, Stack
from sanrig.findings.names import cython_function, short_function
from sanrig.findings.suppressions import Rule, parse_rules

ASAN = """==7==ERROR: AddressSanitizer: attempting double-free on 0x602000000010 in thread T0:
    #0 0x7f1  (/lib/libasan.so.8+0xb76a8)
    #1 0x562  (/my (odd) dir/a+0x11d9) (BuildId: 0a1b)
    #2 0x563  (<unknown module>)

freed by thread T0 here:
    #0 0x564 in ns::drop(int, char*) /my dir/a.cc:12:3

SUMMARY: AddressSanitizer: double-free (/lib/libasan.so.8+0xb76a8)
"""
TSAN = """WARNING: ThreadSanitizer: lock-order-inversion (potential deadlock) (pid=9)
  Mutex M1 acquired here while holding mutex M0 in thread T1:
    #0 take /src/a.c:4 (a+0x12)
"""
LSAN = """==7==ERROR: LeakSanitizer: detected memory leaks

Direct leak of 48 byte(s) in 2 object(s) allocated from:
    #0 0x1  (/a+0x10)

SUMMARY: AddressSanitizer: 48 byte(s) leaked in 2 allocation(s).
"""
UBSAN = "a.c:8:50: runtime error: shift exponent 40 is too large for 32-bit type 'int'\n    #0 0x1  (/a+0x10)\n"
UBSAN_SUMMARY = "SUMMARY: UndefinedBehaviorSanitizer: invalid-shift-exponent a.c:8:50 in \n"
LEAK_LOG = "leak-log 1\nmodule 0x1000 0x100 /a b/lib.so\nblock 8 0x1011 0x9\nblock 16 0x1011 0x9\nend\n"
EVERYTHING = ASAN + TSAN + LSAN + UBSAN + UBSAN_SUMMARY


def test_frames_in_every_form():
    (report,) = parse(ASAN)
    assert report.stacks[0].frames[1:] == (Frame("/my (odd) dir/a", 0x11D9), Frame("<unknown module>"))
    assert report.stacks[1] == Stack("freed by thread T0", (Frame("", 0, "ns::drop(int, char*)", "/my dir/a.cc", 12),))


def test_each_report_of_a_log_gets_its_kind():
    reports = parse(EVERYTHING)
    assert [r.kind for r in reports] == ["double-free", "lock-order-inversion", "leak", "invalid-shift-exponent"]
    assert reports[2].leak == Leak(48, 2)


@given(st.integers(ASAN.index(" on 0x"), ASAN.index("SUMMARY") + 60))
@example(ASAN.index("SUMMARY") + len("SUMMARY: AddressSanitizer: d"))
def test_a_report_that_breaks_off_keeps_its_kind(length):
    assert [report.kind for report in parse(ASAN[:length])] == ["double-free"]


def test_a_ubsan_report_split_between_log_and_output_is_one():
    assert len(reconcile([*parse(UBSAN_SUMMARY), *parse(UBSAN)])) == 1
    assert reconcile(parse(UBSAN_SUMMARY))[0].stacks[0].frames[0].line == 8


def test_another_programs_runtime_error_is_no_report():
    assert parse("lua: runtime error: index nil") == []


def damaged(sample):
    lines = st.sampled_from(sample.splitlines())
    return st.lists(lines | st.builds(lambda a, n, b: a[:n] + b, lines, st.integers(0, 80), st.text())).map("\n".join)


@given(damaged(EVERYTHING))
def test_any_log_gives_reports_with_kinds(text):
    assert all(report.kind for report in reconcile(parse(text)))


@pytest.mark.parametrize(
    ("text", "trouble"),
    [
        ("AddressSanitizer:DEADLYSIGNAL\n" * 50, RuntimeFault.BAD_LAYOUT),
        (
            "Tracer caught signal 11: addr=0x16 pc=0x7f sp=0x7e\n==7==LeakSanitizer has encountered a fatal error.",
            RuntimeFault.LEAK_CHECK_CRASHED,
        ),
        ("FATAL: ThreadSanitizer: unexpected memory mapping 0x1-0x2", RuntimeFault.BAD_LAYOUT),
        (
            "==1==ERROR: AddressSanitizer: allocator is out of memory trying to allocate 0x9 bytes",
            RuntimeFault.OUT_OF_MEMORY,
        ),
        (
            "==1==ERROR: AddressSanitizer: out of memory: allocator is trying to allocate 0x9 bytes",
            RuntimeFault.OUT_OF_MEMORY,
        ),
    ],
)
def test_a_runtimes_own_trouble_is_no_finding(text, trouble):
    assert (faults_in(text), parse(text)) == ({trouble}, [])


def test_a_leak_log_groups_blocks_by_stack():
    (report,) = parse_leak_log(LEAK_LOG.replace("\n", "\r\n"), "log")
    assert report.leak == Leak(24, 2)
    assert report.stacks[0].frames == (Frame("/a b/lib.so", 0x10), Frame("<unknown module>"))


@given(damaged(LEAK_LOG))
def test_a_leak_log_is_clean_only_if_it_is_whole(text):
    try:
        reports = parse_leak_log(text, "log")
    except CannotVouch as error:
        assert error.hint
    else:
        assert reports or text.strip().endswith("end")


@given(st.dictionaries(st.from_regex(r"[a-z_]+", fullmatch=True), st.text("ab/ :,='é")))
def test_options_survive_quoting(options):
    options = {name: value for name, value in options.items() if not value.startswith("'")}
    assert parse_options(format_options(options), "ASAN_OPTIONS") == options


@pytest.mark.parametrize(
    ("pattern", "matches"), [("rse", True), ("^pa*e$", True), ("^rse", False), ("json.c", True), ("json?c", False)]
)
def test_suppression_patterns(pattern, matches):
    stacks = [Stack("", (Frame("/lib/x.so", 0, "parse", "src/json.c", 1),))]
    assert Rule("leak", pattern, "").matches("leak", stacks) == matches
    assert not Rule("race", pattern, "").matches("leak", stacks)


def test_a_wrong_suppression_names_its_line():
    with pytest.raises(UsageError, match="rules, line 2") as caught:
        parse_rules("Race-Top : x\nlaek:x", "rules")
    assert "'leak'" in caught.value.hint


@given(damaged("leak:a*b\n# note\nrace:^x$"))
def test_any_suppression_file_is_read_or_refused(text):
    try:
        assert all(rule.pattern and not rule.matches("leak", []) for rule in parse_rules(text, "rules"))
    except UsageError as error:
        assert "line" in error.message


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("int ns::Ring<std::pair<int, int> >::at(unsigned int) const", "ns::Ring::at"),
        ("(anonymous namespace)::parse[abi:cxx11](char const*) [clone .cold]", "parse"),
        ("Box::operator<(Box const&) const", "Box::operator<"),
        ("operator new(unsigned long)", "operator new"),
        ("fill.constprop.0", "fill"),
        ("lib::parse::<u8>", "lib::parse"),
        ("fill(_object*) (.constprop.0.isra.0)", "fill"),
    ],
)
def test_short_function_names(name, short):
    assert short_function(name) == short


@pytest.mark.parametrize(
    ("name", "readable"),
    [
        ("__pyx_pf_3pkg_3mod_6Matrix_2fill", "pkg.mod.Matrix.fill"),
        ("__pyx_f_3mod__grow", "mod._grow"),
        ("__Pyx_Call", None),
    ],
)
def test_cython_names(name, readable):
    assert cython_function(name) == readable


def test_a_huge_log_keeps_its_last_report_and_says_what_was_skipped(tmp_path):
    log = tmp_path / "sanitizer.1"
    log.write_text(("x" * 4000 + "\n") * 5000 + "==1==ERROR: AddressSanitizer: heap-use-after-free on address 0x1\n")
    logs = read_logs([log])
    assert [report.kind for report in logs.reports] == ["heap-use-after-free"]
    assert "16 MiB" in logs.unchecked[0]
