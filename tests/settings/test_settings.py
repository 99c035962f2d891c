import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sanrig.core.errors import UsageError
from sanrig.settings import Request, Settings, load, resolve_profile

CLEAN = """timeout-factor = 2
leaks = "off"
defines = { Mixed_Case = true }

[profile.my-asan]
inherits = "asan"
compile-flags = ["-DX"]
"""


def read(folder, data, name="sanrig.toml"):
    (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return load(folder)


def test_no_file_is_needed(tmp_path):
    assert load(tmp_path) == Settings()


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("-f", "_f"),
        CLEAN.replace("leaks", "LEAKS").replace('"off"', '"Off"').replace("[profile", "[Profile"),
        CLEAN.replace('["-DX"]', '"-DX"'),
        "[tool.sanrig]\n" + CLEAN.replace("[profile", "[tool.sanrig.profile"),
    ],
    ids=range(10),
)
def test_files_as_people_save_them_mean_the_same(tmp_path, data):
    settings = read(tmp_path, data)
    assert (settings.timeout_factor, settings.leaks, settings.defines) == (2, "off", {"Mixed_Case": "ON"})
    assert settings == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("data", "message", "hint"),
    [
        ("timout = 1", "no setting 'timout'", "Did you mean 'timeout'?"),
        ("[profile.x]\nsanitizers = ['adress']", "profile: x: sanitizers", "Did you mean 'address'?"),
        ("jobs = 'many'", "jobs: 'many' is not a whole number", ""),
        ("jobs = 0", "not above 0", ""),
        ("max-rss = 1\nmax_rss = 2", "twice", ""),
        ("version = 99", "newer", "Upgrade"),
        ("leaks = \n", "line 1", ""),
        (b"a = 1\n# caf\xe9\n", "line 2", "UTF-8"),
        (b"#" * (5 << 20), "larger than the limit", ""),
        ("allocation-budget = 0", "not above 0", ""),
        ("[tool.sanrigg]\nprofiles = 'tsan'", "no setting 'tool'", ""),
        ("jobs = " + "1" * 5000, "not valid TOML", ""),
    ],
    ids=range(12),
)
def test_a_mistake_is_named(tmp_path, data, message, hint):
    with pytest.raises(UsageError) as caught:
        read(tmp_path, data)
    assert "sanrig.toml" in caught.value.message
    assert message in caught.value.message
    assert hint in caught.value.hint


def test_an_empty_copied_table_is_no_mistake(tmp_path):
    assert read(tmp_path, "[tool.sanrig]") == Settings()


def test_a_pattern_with_a_huge_count_is_refused(tmp_path):
    with pytest.raises(UsageError, match="not a regular expression"):
        Request.create(tmp_path, pattern="a{99999999999999999999}")


def test_two_settings_files_are_refused(tmp_path):
    read(tmp_path, "[tool.sanrig]\njobs = 1", "pyproject.toml")
    with pytest.raises(UsageError, match="Both"):
        read(tmp_path, "jobs = 2")


def test_options_beat_settings_and_paths_start_at_the_file(tmp_path):
    read(tmp_path, "jobs = 1\ntimeout = 5\nbuild-dir = 'out'\ndefines = {A = '1', B = '1'}")
    request = Request.create(tmp_path, jobs=3, timeout=None, defines={"B": "2"})
    assert (request.settings.jobs, request.settings.timeout) == (3, 5)
    assert request.settings.defines == {"A": "1", "B": "2"}
    assert request.build_dir == tmp_path.resolve() / "out"


def test_profiles_inherit(tmp_path):
    custom = read(
        tmp_path, CLEAN + "[profile.deeper]\ninherits = 'My_ASan'\noptimize = 0\ncompile-flags = '-DY'"
    ).profile
    profile = resolve_profile("deeper", custom)
    assert (profile.sanitizers, profile.optimize, profile.compile_flags) == (("address",), "0", ("-DX", "-DY"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[profile.a]\ninherits = 'b'\n[profile.b]\ninherits = 'a'", "circle"),
        ("[profile.a]\nsanitizers = ['address', 'thread']", "combines"),
        ("[profile.a]\ninherits = 'absent'", "no profile 'absent'"),
    ],
)
def test_an_impossible_profile_is_refused(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        resolve_profile("a", read(tmp_path, text).profile)


KEYS = st.sampled_from(["jobs", "profile", "profile.a", "defines", "tests", "leaks", "audit.waive", "root", "tool"])
VALUES = st.sampled_from(
    ["1", "-1", "nan", "true", "'x'", "'~no'", "[]", "[[1]]", "{a = {b = 1}}", "1979-05-27", '"\\u0000"']
)


@given(st.one_of(st.binary(), st.lists(st.builds("{} = {}".format, KEYS, VALUES)).map("\n".join)))
@example(data="tests = '~no'")
def test_any_file_loads_or_is_refused_in_words(tmp_path_factory, data):
    try:
        assert isinstance(read(tmp_path_factory.getbasetemp(), data), Settings)
    except UsageError as error:
        assert error.hint


@pytest.mark.parametrize("text", ["tool = 1", "build-system = []", "[tool]\nsetuptools = 2"])
def test_a_pyproject_whose_tables_are_not_tables(project, text):
    assert "is not a table" in project.write({"pyproject.toml": text}).test().expect(2).output
