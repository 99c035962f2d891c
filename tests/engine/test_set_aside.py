"""Each kind of excuse is given for its own case, by name, and leaves the run clean."""

from dataclasses import replace
from pathlib import Path

import pytest

from sanrig.core.exits import Exit
from sanrig.core.kinds import FindingKind, StackKind
from sanrig.core.model import Frame, Leak, Stack, Status
from sanrig.engine.attempt import Evidence, Outcome
from sanrig.execute.evidence import with_messages
from sanrig.findings import reports
from sanrig.findings.from_reports import FindingBuilder
from sanrig.findings.sources import Sources
from sanrig.findings.symbols.symbolizer import Symbolizer
from sanrig.frameworks.suite import Message, Repeat, Rules, Topic
from support import needs_gtest
from support.world import World, finding, make_suite


def fails_beside_others(attempt):
    if len(attempt.tests) < 2:
        return attempt
    return replace(attempt, exit=Exit(1), outcomes=attempt.outcomes | {attempt.tests[1]: Outcome(Status.FAILED)})


def is_suspected_once(attempt):
    return replace(attempt, suspects=attempt.tests[:1]) if attempt.job.framework.mode is Repeat.RUN else attempt


def fails_when_repeated(attempt):
    if not attempt.job.options.repeats_tests:
        return replace(attempt, to_repeat=attempt.tests[:1])
    return replace(attempt, exit=Exit(1), outcomes={attempt.tests[0]: Outcome(Status.FAILED)})


def verdict(kind, change, rules=Rules()):
    suite, habits = make_suite("s", kind, ["passes"] * 3)
    world = World(habits)
    world._attempt = lambda job, usual=world._attempt: change(usual(job))
    summary = world.verdict([replace(suite, rules=rules)])
    assert world.swept() == []
    return summary.exit_code, {(entry.kind, *entry.tests) for entry in summary.set_aside}


@pytest.mark.parametrize(
    ("kind", "change", "entry"),
    [
        ("separate", fails_beside_others, ("shared-process", "s.1")),
        ("pytest", is_suspected_once, ("did-not-leak-again", "s.0")),
        ("pytest", fails_when_repeated, ("failed-when-repeated", "s.0")),
    ],
)
def test_what_only_sanrigs_own_runs_show(kind, change, entry):
    assert verdict(kind, change) == (0, {entry})


def test_an_exit_that_the_test_expects():
    result = verdict("plain", lambda attempt: replace(attempt, exit=Exit(2)), Rules(will_fail=True))
    assert result == (0, {("expected-exit", "s.0")})


def test_the_exit_of_a_program_that_was_given_no_test():
    def leaks_or_complains(attempt):
        if not attempt.tests:
            return replace(attempt, exit=Exit(2))
        return replace(attempt, evidence=Evidence((finding("leak", attempt.suite.tests[0]),)))

    assert verdict("separate", leaks_or_complains) == (3, {("no-test-selected",)})


@pytest.mark.parametrize(
    ("trust", "kind"),
    [(reports.EvidenceLevel.SEEN_ONCE, "one-time-allocation"), (reports.EvidenceLevel.UNSCREENED, "outside-project")],
)
def test_a_doubtful_leak_counts_only_in_the_projects_code(tmp_path, trust, kind):
    (tmp_path / "own.c").write_text("void* make(void) { return malloc(8); }\n")
    builder = FindingBuilder(Symbolizer(), Sources(tmp_path, tmp_path / "build"))

    def analyze(file):
        stack = Stack.of(StackKind.ALLOCATED, (Frame("/usr/lib/libother.so", 0, "make", str(file), 1),))
        analysis = builder.analyze([reports.Report(FindingKind.LEAK, "", (stack,), Leak(8, 1), trust)])
        return len(analysis.findings), [entry.kind for entry in analysis.set_aside]

    assert analyze(Path("/usr/include/other.h")) == (0, [kind])
    assert analyze(tmp_path / "own.c") == (1, [])


def test_a_block_that_the_worker_puts_down_to_a_library():
    (entry,) = with_messages(Evidence(), [Message(Topic.LIBRARY_ALLOCATION, "t", "why")]).set_aside
    assert (entry.kind, entry.tests) == ("library-allocation", ("t",))


@pytest.mark.slow
@needs_gtest
def test_a_report_from_listing_cases_counts_if_its_program_is_selected(project):
    source = """
        #include <gtest/gtest.h>
        volatile int big = 2147483647;
        TEST(A, One) {}
        int main(int argc, char** argv) {
          testing::InitGoogleTest(&argc, argv);
          if (GTEST_FLAG_GET(list_tests)) big = big + 1;
          return RUN_ALL_TESTS();
        }
    """
    text = "find_package(GTest)\nadd_executable(a a.cc)\ntarget_link_libraries(a GTest::gtest)\nadd_test(listed a)"
    files = {"a.cc": source, "b.cc": "int main() {}"}
    project.cmake(f"{text}\nadd_executable(b b.cc)\nadd_test(other b)", files, languages="CXX")
    assert project.test("-p", "ubsan").expect(3).blamed == {("signed-integer-overflow", "main")}
    run = project.test("-p", "ubsan", "-k", "other").expect(0)
    assert [entry["kind"] for entry in run.report["set_aside"]] == ["not-selected"]
