"""Valgrind's XML, whole, cut off and mangled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.checkers.log_folder import log_files, read_logs
from sanrig.checkers.valgrind.xml_log import parse_valgrind
from sanrig.core.model import Frame, Leak
from sanrig.findings.reports import EvidenceLevel

END = "</valgrindoutput>"
FREED = "Address 0x4a42040 is 0 bytes inside a block of size 1,024 free'd"
CONDITION = "Conditional jump or move depends on uninitialised value(s)"


def stack(*functions, module="/build/app"):
    frame = "<frame><ip>0x1</ip><obj>{}</obj><fn>{}</fn><dir>/a &amp; b</dir><file>x.c</file><line>7</line></frame>"
    return f"<stack>{''.join(frame.format(module, function) for function in functions)}</stack>"


def error(kind, what, *more, frames=("use",)):
    return f"<error><kind>{kind}</kind><what>{what}</what>{stack(*frames)}{''.join(more)}</error>"


def aux(text, *functions):
    return f"<auxwhat>{text}</auxwhat>{stack(*functions) if functions else ''}"


LEAK = (
    "<error><kind>Leak_DefinitelyLost</kind><xwhat><text>lost</text><leakedbytes>48</leakedbytes>"
    f"<leakedblocks>2</leakedblocks></xwhat>{stack('malloc', 'make')}</error>"
)
AFTER_FREE = error("InvalidRead", "Invalid read of size 4", aux(FREED, "drop"), aux("Block was alloc'd at", "make"))


def read(folder, xml, messages=""):
    (folder / "valgrind-xml.7").write_text(xml)
    (folder / "valgrind-text.7").write_text(messages)
    return read_logs(log_files(folder))


@pytest.mark.parametrize(
    ("name", "what", "address", "kind"),
    [
        ("UninitValue", "Use of uninitialised value of size 8", "", "use-of-uninitialized-value"),
        ("SyscallParam", "Syscall param write(buf) points to uninitialised byte(s)", "", "use-of-uninitialized-value"),
        ("SyscallParam", "Syscall param write(buf) points to unaddressable byte(s)", FREED, "heap-use-after-free"),
        ("InvalidWrite", "Invalid write", "Address 0x48 is 0 bytes after a block of size 8", "heap-buffer-overflow"),
        ("InvalidWrite", "Invalid write", "Address 0x0 is not stack'd, malloc'd or (recently) free'd", "SEGV"),
        ("InvalidRead", "Invalid read", "Address 0x1ffefff0 is on thread 1's stack", "invalid-read"),
        ("InvalidFree", "Invalid free()", FREED, "double-free"),
        ("InvalidFree", "Invalid free()", "Address 0x44 is 4 bytes inside a block of size 8 alloc'd", "bad-free"),
        ("MismatchedFree", "Mismatched free() / delete / delete []", "", "alloc-dealloc-mismatch"),
        ("Overlap", "Source and destination overlap in strcpy(0x1, 0x2)", "", "strcpy-param-overlap"),
        ("ReallocSizeZero", "realloc() with size 0", "", "realloc-size-zero"),
    ],
)
def test_kinds_have_asans_names(name, what, address, kind):
    (report,) = parse_valgrind(error(name, what, aux(address)))
    assert report.kind == kind and "0x" not in report.summary


def test_stacks_have_plain_titles_and_text_is_unescaped():
    after_free, leak = parse_valgrind(AFTER_FREE + LEAK)
    assert [stack.title for stack in after_free.stacks] == ["Invalid read of size 4", "freed at", "allocated at"]
    assert after_free.stacks[0].frames == (Frame("/build/app", 0, "use", "/a & b/x.c", 7),)
    assert leak.leak == Leak(48, 2)


def test_a_log_that_is_cut_off_keeps_its_report_and_says_so(tmp_path):
    logs = read(tmp_path, AFTER_FREE[: AFTER_FREE.index("<auxwhat>Block")])
    assert [report.kind for report in logs.reports] == ["heap-use-after-free"]
    assert "was killed" in logs.unchecked[0]


def test_a_valgrind_that_gave_up_is_a_problem(tmp_path):
    (problem,) = read(tmp_path, END, "vex amd64->IR: unhandled instruction bytes: 0x62 0xF1").problems
    assert "0x62 0xF1" in problem.message and "instruction set" in problem.hint


def test_a_test_that_starts_valgrind_itself_is_a_problem(tmp_path):
    (problem,) = read(tmp_path, "<argv><exe>/usr/bin/valgrind.bin</exe></argv>").problems
    assert "starts Valgrind itself" in problem.message


def test_its_own_suppressions_are_set_aside(tmp_path):
    (entry,) = read(tmp_path, f"<suppcounts><pair><name>zlib</name></pair></suppcounts>{END}").set_aside
    assert entry.kind == "suppressed" and "zlib" in entry.reason


def test_in_python_only_the_interpreters_own_reports_go(tmp_path):
    created = "Uninitialised value was created by a heap allocation"
    zero = error("UninitCondition", CONDITION, aux(created), stack("_PyLong_New", module="/lib/libpython3.11.so"))
    zero += error("UninitCondition", CONDITION, aux(created), stack("", "PyObject_Call", module="/usr/bin/python3.11"))
    true = error("UninitCondition", CONDITION, aux(created, "malloc", "make", "_PyEval_EvalFrameDefault", "caller"))
    logs = read(tmp_path, f"<argv><exe>/env/bin/python3.11</exe></argv>{zero}{true}{LEAK}{END}")
    (report,) = logs.reports
    assert [frame.function for frame in report.stacks[1].frames] == ["malloc", "make", "_PyEval_EvalFrameDefault"]
    assert [entry.kind for entry in logs.set_aside] == ["interpreter"] * 2 and "Leaks in Python" in logs.unchecked[0]


def test_a_bad_access_counts_anywhere_but_in_the_loader(tmp_path):
    past_end = aux("Address 0x49 is 9 bytes inside a block of size 16 alloc'd")
    in_loader = error("InvalidRead", "Invalid read of size 8", past_end, frames=["strncmp"])
    in_loader = in_loader.replace("/build/app", "/lib64/ld-linux-x86-64.so.2")
    logs = read(tmp_path, AFTER_FREE.replace("/build/app", "/usr/bin/python3") + in_loader + END)
    assert [report.evidence for report in logs.reports] == [EvidenceLevel.CERTAIN] and len(logs.set_aside) == 1


@given(st.lists(st.sampled_from((AFTER_FREE + LEAK).replace("<", "\0<").split("\0")) | st.text(max_size=8)))
def test_no_error_is_lost_in_any_text(pieces):
    text = "".join(pieces)
    reports = parse_valgrind(text)
    assert len(reports) == text.count("<error>") and all(report.kind for report in reports)


@pytest.mark.parametrize(("state", "kinds"), [("alloc'd", []), ("free'd", ["heap-use-after-free"])])
def test_pythons_comparison_of_wide_strings_is_noise_unless_one_is_freed(tmp_path, state, kinds):
    frames = stack("__wmemcmp_avx2_movbe", "unicode_compare", module="/usr/bin/python3.11")
    block = aux(f"Address 0x4a42040 is 72 bytes inside a block of size 84 {state}", "make")
    logs = read(
        tmp_path, f"<error><kind>InvalidRead</kind><what>Invalid read of size 32</what>{frames}{block}</error>{END}"
    )
    assert [report.kind for report in logs.reports] == kinds
    assert len(logs.set_aside) == 1 - len(kinds)
