"""A project with findings can be green, until it gets a new one."""

import tomllib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.core.errors import UsageError
from sanrig.core.model import Baseline, KnownFinding, Loss
from sanrig.report import baseline
from support.reports import essence, read

FILE = "sanrig-baseline.toml"


@pytest.fixture(scope="module")
def recorded(built_ring):
    built_ring.test().expect(3)
    assert "3 added" in built_ring.sanrig("record", "baseline").expect(0).output
    text = (built_ring.path / FILE).read_text()
    (built_ring.path / FILE).unlink()
    return text


def test_known_findings_pass_and_say_what_they_hide(ring, recorded):
    run = ring.write({FILE: recorded}).test("--fail-fast").expect(0)
    assert [finding["known"] for finding in run.findings] == [True] * 3
    assert "FOUND" not in run.output
    assert "The rest of script" in run.unchecked
    assert "<failure" not in (ring.path / ".sanrig/report/junit.xml").read_text()
    assert ring.shell(run.findings[0]["reproduce"]) == 3
    ring.test(env={"RING_FAILS": "1"}).expect(1)


def test_moved_lines_a_fix_and_a_new_bug_in_another_checkout(project, recorded):
    source = project.copy("ring").path / "ring.c"
    text = "// A new heading.\n\n\n" + source.read_text().replace("items[index]", "items[index % ring->size]")
    project.write({"ring.c": text, FILE: recorded.replace('kind = "leak"', 'kind = "leak"\nnote = "Ask Kim"')})
    run = project.test().expect(0)
    assert [entry["function"] for entry in run.report["fixed"]] == ["ring_at"]
    assert "0 added, 1 fixed" in project.sanrig("record", "baseline").expect(0).output
    entries = tomllib.loads((project.path / FILE).read_text())["finding"]
    assert [(entry["function"], entry.get("note")) for entry in entries] == [
        ("ring_first", None),
        ("ring_resize", "Ask Kim"),
    ]

    run = project.write({"ring.c": text.replace(" + 1) % ring->size", " + 1)")}).test().expect(3)
    assert [f["location"]["function"] for f in run.findings if not f["known"]] == ["ring_push"]
    assert ["in ring_push" in line for line in run.output.splitlines() if "FOUND" in line] == [True]


@pytest.mark.parametrize("options", [["-k", "wraps"], ["--leaks", "off"], ["--partition", "1/3"]], ids=" ".join)
def test_what_was_not_looked_for_is_not_fixed(ring, recorded, options):
    assert ring.write({FILE: recorded}).test(*options).expect(0).report["fixed"] == []
    ring.sanrig("record", "baseline").expect(0)
    assert (ring.path / FILE).read_text() == recorded


def test_a_merge_lists_what_is_fixed(ring, recorded, tmp_path):
    gone = '[[finding]]\nid = "gone"\nfile = "ring.c"\ncode = "gone();"\ntest = "wraps"\n'
    ring.write({FILE: recorded + gone})
    for number in (1, 2):
        ring.test("--partition", f"{number}/2", "--report-dir", tmp_path / str(number)).expect(0)
    ring.sanrig("merge", tmp_path, "--report-dir", tmp_path / "merged").expect(0)
    assert [entry["id"] for entry in read(tmp_path / "merged")["fixed"]] == ["gone"]
    assert essence(read(tmp_path / "merged")) == essence(ring.test().report)


def test_a_known_leak_is_new_if_a_test_loses_more_or_was_clean(project, tmp_path):
    source = """
        #include <stdlib.h>
        typedef struct Link { struct Link* next; } Link;
        Link* volatile kept;
        void lose(int links) {
          for (Link* link; links-- && (link = malloc(sizeof *link)); kept = link) link->next = kept;
          kept = 0;
        }
        void other(void) { kept = malloc(1); kept = 0; }
        int main(int count, char** words) {
          if (getenv(words[1])) lose(atoi(getenv(words[1])));
          if (getenv("OTHER")) other();
        }
    """
    lists = "add_executable(t t.c)\n" + "".join(f"add_test({name} t {name})\n" for name in "ABC")
    project.cmake(lists, {"t.c": source}).test("-k", "A|B", env={"A": "5", "OTHER": "1"}).expect(3)
    project.sanrig("record", "baseline").expect(0)

    def excesses(*options, **env):
        run = project.test(*options, env=env)
        assert run.code == (3 if any(finding["excesses"] for finding in run.findings) else 0), run.output
        return [tuple(excess.values()) for finding in run.findings for excess in finding["excesses"]]

    assert excesses(A="5", C="50") == []  # fixing the other leak adds nothing to this one, and C is a new test
    assert excesses(A="4", B="1") == [("B", 1, 0)]
    assert excesses(A="6") == [("A", 6, 5)]
    merged = project.sanrig("merge", ".sanrig/report", "--report-dir", tmp_path / "merged").expect(3)
    assert "but A now loses 6 blocks, and lost 5." in merged.output

    assert excesses("-k", "C", C="2") == []
    project.sanrig("record", "baseline").expect(0)
    assert excesses(A="5", C="3") == [("C", 3, 2)]
    project.write({FILE: (project.path / FILE).read_text().replace('kind = "leak"', 'kind = "leak"\nvaries = true')})
    project.sanrig("record", "baseline").expect(0)
    assert excesses(A="50", B="50") == []


def test_a_known_finding_excuses_no_failure_of_the_test(project):
    program = "int main(int count, char** words) { int sum = 2147483647; sum += count; return sum != 0; }"
    project.cmake("add_executable(both both.c)\nadd_test(both both)", {"both.c": program})
    project.test("-p", "ubsan").expect(3)
    project.sanrig("record", "baseline").expect(0)
    assert project.test("-p", "ubsan").expect(1).test("both")["own_status"] == "failed"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_any_editors_baseline_reads_the_same(recorded, tmp_path, encoding):
    (tmp_path / "plain").write_text(recorded)
    untidy = "\n\n" + recorded.replace("[[finding]]", "[[Finding]]").replace("id =", "  ID=").replace(
        "version", "Version"
    )
    (tmp_path / "saved").write_text(untidy, encoding=encoding, newline="\r\n")
    assert baseline.read_baseline(tmp_path / "saved") == baseline.read_baseline(tmp_path / "plain")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 1\n<<<<<<< HEAD\n", "line 2"),
        ("version = 4", "Upgrade sanrig"),
        ('version = 1\n[[finding]]\nid = "a"\nknid = "leak"', "Did you mean 'kind'"),
        ('version = 3\n[[finding]]\nid = "a"\nblocks = 4', "for each test"),
        ("version = 1\n[[finding]]\nid = 123456789012", "Put it in quotes"),
    ],
)
def test_a_damaged_baseline_is_explained_and_kept(ring, text, message):
    assert message in ring.write({FILE: text}).test().expect(2).output
    ring.test("--no-baseline", "-k", "resizes").expect(3)
    ring.sanrig("record", "baseline").expect(2)
    assert (ring.path / FILE).read_text() == text


def test_recording_needs_a_run(project):
    assert "no report.json" in project.copy("ring").sanrig("record", "baseline").expect(4).output
    assert not (project.path / FILE).exists()


@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_any_text_survives_the_file(tmp_path_factory, text):
    entry = KnownFinding("ab", text, text, code=text, note=text, blocks=(Loss(text, 3),))
    path, stored = tmp_path_factory.getbasetemp() / "any.toml", Baseline((entry,), ("0123abcd", "ffff0000"))
    path.write_text(baseline.render(stored), encoding="utf-8")
    assert baseline.read_baseline(path) == stored


@given(st.integers(0, 1000), st.integers(0, 30), st.binary(max_size=4) | st.sampled_from([b"[]", b"{}", b"1", b"="]))
def test_any_damage_is_read_or_refused(recorded, tmp_path_factory, start, length, junk):
    path, data = tmp_path_factory.getbasetemp() / "damaged.toml", recorded.encode()
    path.write_bytes(data[: start % len(data)] + junk + data[start % len(data) + length :])
    with suppress(UsageError):
        assert len(baseline.read_baseline(path).entries) <= 3
