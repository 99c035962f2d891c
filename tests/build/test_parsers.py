import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.build.search.identify import identify
from sanrig.core.errors import UsageError
from sanrig.core.model import Status
from sanrig.runners import automake, programs
from sanrig.settings import Request, Settings, saving


@given(st.lists(st.sampled_from(["PASS", "XFAIL", "SKIP", "FAIL", "XPASS", "ERROR"]) | st.text()))
def test_a_driver_passes_a_test_only_with_results_that_are_all_good(words):
    status, reason = automake.verdict(words)
    is_good = bool(words) and set(words) <= {"PASS", "XFAIL", "SKIP"}
    assert (status in (Status.PASSED, Status.SKIPPED), not reason) == (is_good, is_good)


@given(st.lists(st.binary(max_size=300) | st.just(b"12"), min_size=6, max_size=9), st.binary(max_size=4))
def test_any_record_of_a_program_gives_a_short_printable_id(tmp_path_factory, fields, ending):
    folder = tmp_path_factory.getbasetemp() / "0001.p7-0"
    folder.mkdir(exist_ok=True)
    (folder / "program").write_bytes(b"".join(field + b"\0" for field in fields))
    (folder / "ending").write_bytes(ending)
    if program := programs.read_program(folder):
        name = program.id(folder, folder, str)
        assert len(name.encode()) < 5 * programs.ID_LIMIT
        assert "\n" not in name


@pytest.mark.parametrize(
    ("names", "kind", "root"),
    [
        (["meson.build", "configure.ac", "Makefile", "a.c"], "meson", "."),
        (["configure", "Makefile", "a.c"], "autotools", "."),
        (["GNUmakefile", "src/a.c", "build/cmake/CMakeLists.txt"], "make", "."),
        (["lib/CMakeLists.txt", "lib/tests/CMakeLists.txt", "examples/CMakeLists.txt"], "cmake", "lib"),
    ],
)
def test_the_kind_and_the_root_are_told_from_the_files(project, names, kind, root):
    found = identify(project.write(dict.fromkeys(names, "project(p)")).path, Settings())
    assert (found.kind, found.root) == (kind, project.path / root)


@pytest.mark.parametrize(
    ("names", "advice"), [(["a/meson.build", "b/CMakeLists.txt"], "a, b"), (["Makefile", "x.py"], "--build-command")]
)
def test_an_unclear_folder_is_refused(project, names, advice):
    with pytest.raises(UsageError) as raised:
        identify(project.write(dict.fromkeys(names, "project(p)")).path, Settings())
    assert advice in raised.value.hint


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"sanrig.toml": 'defines = { A = "1" }\n[ci]\npartitions = 3\n'},
        {"pyproject.toml": '[project]\nname = "x"\n[tool.sanrig.defines]\nA = "1"\n'},
    ],
)
def test_saved_options_are_read_back(project, files):
    request = Request.create(project.write(files).path, defines={"B.c": 'a "b"\n'}, test_command="echo '\\'")
    saving.save(request)
    assert Request.create(project.path).settings == request.settings
