"""GoogleTest cases share processes, and each still gets its own verdict."""

import pytest

from support import Project, needs_gtest, needs_to_link

pytestmark = needs_gtest
each_registration = pytest.mark.parametrize("prefix", ["whole::", "each."])


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("shards")).copy("shards")


def short(run):
    return {name.rpartition(".")[2]: status for name, status in run.statuses.items()}


@each_registration
@pytest.mark.parametrize("isolate", ["shard", "test"])
def test_a_crash_loses_no_other_test_or_leak(shards, prefix, isolate):
    run = shards.test("-k", f"{prefix}Crash", "--isolate", isolate, "-j", "1").expect(3)
    assert run.blamed == {
        ("heap-buffer-overflow", "overflow", f"{prefix}Crash.Overflows", f"{prefix}Crash.OverflowsAgain"),
        ("leak", "lose", f"{prefix}Crash.LeaksBefore"),
    }
    rest = {name.removeprefix("DISABLED_"): status for name, status in short(run).items() if status != "finding"}
    assert rest == {
        **dict.fromkeys(["Before", "After", "Last"], "passed"),
        "Aborts": "crashed",
        "Exits": "crashed",
        "Fails": "failed",
        "Skips": "skipped",
        "Off": "skipped",
    }
    assert "as planned" in run.test(f"{prefix}Crash.Fails")["output"]


def test_a_bad_destructor_is_narrowed_to_its_test(shards):
    run = shards.test("-k", "whole::AtExit").expect(3)
    assert run.blamed == {("heap-buffer-overflow", "overflow", "whole::AtExit.HasBadDestructor")}


@each_registration
@pytest.mark.parametrize("isolate", ["shard", "test"])
def test_a_bad_exit_after_passing_tests_is_narrowed_too(shards, prefix, isolate):
    run = shards.test("-k", f"{prefix}ExitCode", "--isolate", isolate).expect(1)
    assert short(run) == {"First": "passed", "Spoils": "failed", "Last": "passed", "Spare": "passed"}


@pytest.mark.parametrize("options", [("-j", "1"), ("-j", "3"), ("--isolate", "test")])
def test_an_order_dependent_failure_gets_the_projects_own_verdict(shards, options):
    run = shards.test("-k", "Company", *options).expect(1)
    assert [name for name, status in run.statuses.items() if status != "passed"] == ["whole::Company.NeedsClean"]
    assert "passes alone, and fails after whole::Company.Dirties." in run.test("whole::Company.NeedsClean")["note"]


def test_a_case_does_not_inherit_what_hides_its_bug(shards):
    for _ in range(2):  # with and without the history
        run = shards.test("-k", "each.Lazy", "-j", "1", "-v").expect(3)
        assert run.blamed == {("heap-buffer-overflow", "overflow", "each.Lazy.BuildsItWrongly")}
    assert "[ RUN      ] Lazy.BuildsIt" in run.output


def test_each_rerun_says_why(shards):
    run = shards.test("-k", "each.Pair", "-j", "1", "-v").expect(0)
    assert "a case changed shared" in run.output
    assert any("a case changed shared" in shard["reason"] for shard in run.report["shards"])


def test_a_finding_that_needs_two_tests_names_both(shards):
    run = shards.test("-k", "whole::Pair", "-j", "1").expect(3)
    assert [(f["kind"], f["tests"]) for f in run.findings] == [
        ("heap-use-after-free", ["whole::Pair.Frees", "whole::Pair.Uses"])
    ]
    assert shards.shell(run.findings[0]["reproduce"]) == 3


def test_splitting_does_not_fail_a_test_that_relies_on_an_earlier_one(shards):
    run = shards.test("-k", "whole::Order", "--isolate", "test").expect(0)
    assert "fails alone" in run.test("whole::Order.ReliesOnIt")["note"]


@each_registration
def test_a_death_test_excuses_only_a_signal_or_the_report_that_it_asks_for(shards, prefix):
    run = shards.test("-k", f"{prefix}Deaths").expect(3)
    assert run.blamed == {("heap-buffer-overflow", "overflow", f"{prefix}Deaths.OverflowsOnItsWay")}
    excused = {
        test for entry in run.report["set_aside"] if entry["kind"] == "expected-death" for test in entry["tests"]
    }
    assert excused == {f"{prefix}Deaths.OnPurpose", f"{prefix}Deaths.ReadsTheReport"}
    assert [run.statuses[test] for test in excused] == ["passed", "passed"]


def test_the_time_limit_is_for_each_test(shards):
    run = shards.test("-k", "whole::Hang", "--timeout", "0.5").expect(1)
    assert short(run) == {"Before": "passed", "Forever": "timeout", "After": "passed"}


def test_a_leak_outside_the_tests_blames_none(shards):
    run = shards.test("-k", "whole::All/Many", env={"LEAK_IN_MAIN": "1"}).expect(3)
    assert run.blamed == {("leak", "lose")}
    assert set(run.statuses.values()) == {"passed"}


def test_a_program_with_its_own_printer_is_judged_by_exit_codes(shards):
    run = shards.test("-k", r"whole::Crash\.(Before|Fails|Last)", env={"OWN_PRINTER": "1"}).expect(1)
    assert short(run) == {"Before": "passed", "Fails": "failed", "Last": "passed"}


@pytest.mark.parametrize(
    ("options", "variables", "processes", "is_forked"),
    [
        ([], {}, 1, False),
        (["--isolate", "test"], {}, 12, True),
        (["--isolate", "test"], {"EARLY_THREAD": "1"}, 12, False),
    ],
)
def test_how_many_processes_start_and_from_where(shards, tmp_path, options, variables, processes, is_forked):
    env = {"NOTES": str(tmp_path / "notes"), **variables}
    process = shards.start("test", "-k", "each.All/Many", "-j", "1", *options, env=env)
    shards.finish(process).expect(0)
    pids, parents = zip(*(line.split() for line in (tmp_path / "notes").read_text().splitlines()), strict=True)
    assert (len(pids), len(set(pids))) == (12, processes)
    assert (str(process.pid) not in parents) == is_forked


def test_a_shard_over_the_memory_limit_is_split_and_the_size_remembered(shards):
    options = ("-k", "whole::All/Heavy", "--max-rss", "150", "-j", "1")
    first, second = shards.test(*options).expect(0), shards.test(*options).expect(0)
    assert max(shard["tests"] for shard in first.report["shards"]) == 8
    assert max(shard["tests"] for shard in second.report["shards"]) < 5


@needs_to_link("g++ -m32 -fsanitize=address", "g++-multilib")
def test_a_32_bit_shard_that_runs_out_of_address_space_is_split(project):
    # Speaks just enough of GoogleTest's protocol, which has no 32-bit library here.
    source = r"""
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        void* volatile kept[9];
        int main(int argc, char** argv) {
          char all[] = "=A.a:A.b:A.c:A.d:A.e:A.f:A.huge";
          if (argc == 1) argv[1] = all;
          if (!strcmp(argv[1], "--gtest_list_tests")) return puts("A.\n  a\n  b\n  c\n  d\n  e\n  f\n  huge") < 0;
          int count = 0;
          for (char* name = strtok(strchr(argv[1], '=') + 1, ":"); name; name = strtok(0, ":")) {
            printf("[ RUN      ] %s\n", name), fflush(stdout);
            for (int i = strstr(name, "huge") ? 8 : 1; i > 0; i--) kept[count++ % 9] = malloc(900u << 20);
            printf("[       OK ] %s (0 ms)\n", name), fflush(stdout);
          }
          return sizeof(void*) != 4;
        }
    """
    run = project.cmake("add_executable(a a.c)\nadd_test(t a)", {"a.c": source}).test("--arch", "x86").expect(1)
    assert short(run) == {**dict.fromkeys("abcdef", "passed"), "huge": "crashed"}
    assert "memory" in run.test("t::A.huge")["note"]
