"""Leaks are grouped by the structure that was never destroyed."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.findings.syntax import owners, trees
from support import ROOT

FILE = "sanrig-baseline.toml"
FILLERS = {
    "void f(int n, T* t) { t->data = (char*)get(n); }": (1, "data", False),
    "void f(T* t) { t->in.data = get(9); }": (0, "data", False),
    "void f(T* t) { free(t->data); t->data = get(9); }": (0, "data", True),
    "int f(T* t) { char* p = get(9); if (!p) return 1; t->data = p; return 0; }": (0, "data", False),
    "int f(T* t) { if (get(&t->name, 9) < 0) return 1; return 0; }": (0, "name", False),
    "int f(T* t) { if (!OPEN(t->left, 9)) return 1; return 0; }": (0, "left", False),
    "int f(T* t) { char* p = get(9); if (bad(t)) return 1; t->data = p; return 0; }": None,
    "void f(T* t) { char* p = GET(t->size); use(p); }": None,
    "void f(T* t) { get(t->size); }": None,
    "void f(void) { global->data = get(9); }": None,
}
UNDESTROYED = (
    "void f(void) { T t; get(&t); get(&t); use(t.data); }",
    "void f(void) { T t; get(&t); free(t.other); }",
    "int f(void) { T t; get(&t); if (bad()) return 1; t_close(&t); return 0; }",
    "void f(void) { T t; get(&t); if (good()) t_close(&t); }",
    "void f(void) { T t; for (;;) { get(&t); if (bad()) continue; t_close(&t); } }",
    "void f(void) { T t; get(&t); if (bad()) goto out; t_close(&t); out: ; }",
    "void f(void) { T* t = malloc(8); get(t); free(t); }",
)
NOT_AT_FAULT = (
    "int f(void) { T t; if (get(&t)) return 1; t_close(&t); return 0; }",
    "int f(void) { T t; get(&t); if (bad()) { t_close(&t); return 1; } free(t.data); return 0; }",
    "void f(void) { T t; get(&t); if (bad()) goto out; use(&t); out: t_close(&t); }",
    "void f(void) { T t; get(&t); for (;;) { if (bad()) break; } t_close(&t); }",
    "char* f(void) { T t; get(&t); return t.data; }",
    "void f(T* out) { T t; get(&t); *out = t; }",
    "void f(void) { static T t; get(&t); }",
    "void f(void) { T* t = find(); get(t); }",
)
DATA = owners.Member(0, "data", replaces_safely=True)


def call_in(folder, source):
    path = folder / f"{abs(hash(source))}.c"
    path.write_text(source, encoding="utf-8")
    return trees.call_at(path, 1, "get")


def test_a_block_is_followed_into_a_member(tmp_path):
    assert {source: owners.filled_member(call_in(tmp_path, source)) for source in FILLERS} == FILLERS


@pytest.mark.parametrize("source", UNDESTROYED + NOT_AT_FAULT)
def test_a_function_owns_a_leak_if_a_path_leaves_its_structure_undestroyed(tmp_path, source):
    assert bool(owners.undestroyed_variable(call_in(tmp_path, source), 0, DATA)) == (source in UNDESTROYED)


@given(
    st.sampled_from([*FILLERS, *UNDESTROYED, *NOT_AT_FAULT]),
    st.integers(0, 90),
    st.integers(0, 12),
    st.text("(){};*&=!t,:", max_size=3),
)
def test_source_that_does_not_parse_raises_nothing(tmp_path_factory, source, start, length, junk):
    if call := call_in(tmp_path_factory.getbasetemp(), source[:start] + junk + source[start + length :]):
        member, variable = owners.filled_member(call), owners.undestroyed_variable(call, 0, DATA)
        assert member is None or member.position in (0, 1, 2)
        assert variable is None or variable.first_line == 1


def test_one_finding_for_each_owner_and_a_baseline_of_version_2_still_matches(project):
    stored = (ROOT / "tests/repository/released" / "owners-baseline.toml").read_text()
    run = project.copy("owners").write({FILE: stored}).test().expect(0)
    assert {(finding["location"]["function"], *finding["tests"]) for finding in run.findings} == {
        ("heading", "heading"),
        ("footer", "footer"),
        ("table_open", "embedded"),
        ("table_open", "unclosed"),
        ("count_rows", "early_return"),
    }
    assert len(run.findings) == 5
    assert "Whether a known leak has grown" in run.unchecked

    assert "5 findings: 0 added, 0 fixed" in project.sanrig("record", "baseline").expect(0).output
    recorded = (project.path / FILE).read_text()
    assert all("blocks" in entry for entry in tomllib.loads(recorded)["finding"])
    assert "has grown" not in project.test().expect(0).unchecked

    source = (project.path / "table.c").read_text()
    moved = "// Other lines.\n\n" + source.replace("table->widths = calloc(4,", "table->widths = calloc(5,")
    run = project.write({"table.c": moved}).test().expect(3)
    assert {finding["tests"][0] for finding in run.findings if finding["new_sites"]} == {"embedded", "unclosed"}
    assert sum(finding["known"] for finding in run.findings) == 3
