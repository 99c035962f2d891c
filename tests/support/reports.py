"""Reports to compare, and made-up ones."""

import json

from sanrig.core.events import Share, Unchecked
from sanrig.core.kinds import FindingKind
from sanrig.core.model import Excerpt, Finding, Frame, Location, Problem, Span, Stack, Status
from sanrig.core.model import TestResult as Result
from sanrig.report.summary import Summary

RING_BUGS = {
    ("heap-buffer-overflow", "ring_at", "peeks_past_end", "reads_past_end"),
    ("heap-use-after-free", "ring_first", "script"),
    ("leak", "ring_resize", "resizes"),
}
MARKUP = '</script><img src=x onerror="document.title=`hacked`"><!-- ]]> &amp; [a](b) /*data*/'


def read(folder):
    return json.loads((folder / "report.json").read_text())


def essence(report):
    """All but the times, and the paths of the machine that wrote it."""

    def finding(found):
        stacks = [
            [(f["function"], f["file"], f["line"]) for f in s["frames"] if f["in_project"]] for s in found["stacks"]
        ]
        return found | {"stacks": stacks, "invocation": None}

    return {
        **{key: report[key] for key in ("schema", "exit_code", "problems", "unchecked", "fixed")},
        "tests": [(t["id"], t["profile"], t["status"], t.get("note"), t.get("known")) for t in report["tests"]],
        "findings": [finding(found) for found in report["findings"]],
    }


def finding_in(test, name="0123456789ab", file="src/a b.c", text="text"):
    frames = (Frame("libasan.so", 1, "memcpy"), Frame("a.out", 2, text, file, 3, True), Frame("libc.so.6", 3))
    place, excerpt = Location(file, 3, text), Excerpt(2, ("before", text, "after"))
    stacks = (Stack(text, frames),)
    return Finding(
        name, FindingKind.HEAP_BUFFER_OVERFLOW, text, place, stacks, excerpt, None, (test,), ("asan",), text, text
    )


def summary_with(text):
    """Has the text wherever a project's own words can reach a report."""
    return Summary(
        tests=(
            Result(f"finds {text}", "asan", Status.FINDING, 0.5),
            Result(f"fails {text}", "asan", Status.FAILED, 0.25, text, f"before\n\n{text}\nafter"),
            Result("passes", "asan", Status.PASSED, 1.0),
        ),
        findings=(finding_in(f"finds {text}", text=text),),
        statements=(Share("asan", "gcc12"), Unchecked("asan", text), Problem(text, text)),
        spans=(Span("asan", text, 3, 0, 0.0, 1.0, "logs/asan/0001"),),
    )


def large_summary(size):
    """Each test is slower than the last, one in a thousand fails, and each had a process of its own."""
    statuses = [Status.PASSED if number % 1000 else Status.FAILED for number in range(size)]
    return Summary(
        tests=tuple(Result(f"suite{n // 1000}::Case.{n}", "asan", s, n / 1000) for n, s in enumerate(statuses)),
        spans=tuple(Span("asan", "suite", 1, n % 16, n // 16, n // 16 + 0.9, f"logs/asan/{n}") for n in range(size)),
    )
