"""`sanrig ci` writes what the settings ask for, and notices when the file has drifted."""

import shlex
import subprocess
import tomllib

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sanrig import ci
from sanrig.ci.plan import OLDEST_PYTHON, make_plan
from sanrig.ci.scripts import Scripts
from sanrig.core.errors import UsageError
from sanrig.settings import Settings
from sanrig.settings.schema import CiSettings, JobSettings
from support import ROOT, Project, needs

SOURCE = ("--requirement", "./tools/sanrig")


@pytest.fixture
def repository(project):
    (project.path / ".git").mkdir()
    return project.cmake("", {"tools/sanrig/pyproject.toml": ""})


def plan(**values):
    return make_plan(Settings(ci=CiSettings(**values)), "", "./sanrig")


@pytest.mark.parametrize("provider", ci.PROVIDERS)
def test_a_pipeline_is_written_checked_and_mended(repository, provider):
    path = repository.path / ci.PROVIDERS[provider].file
    assert "does not exist" in repository.sanrig("ci", provider, "--check", *SOURCE).expect(1).output
    assert not path.exists()
    repository.sanrig("ci", provider, *SOURCE).expect(0)
    path.write_text(before := path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert "is current" in repository.sanrig("ci", provider, "--check").expect(0).output

    drift = repository.write({"sanrig.toml": "[ci]\npartitions = 7"}).sanrig("ci", provider, "--check").expect(1).output
    assert '/7"' in drift
    assert f"run: sanrig ci {provider}\n" in drift
    assert path.read_text(encoding="utf-8-sig") == before
    repository.sanrig("ci", provider).expect(0)
    assert '/7"' in path.read_text()


@pytest.mark.parametrize("file", [".github/workflows/sanrig.yml", "ci/gitlab.yml", "ci/azure.yml"])
def test_this_repositorys_pipelines_have_not_drifted(file):
    _, *arguments = shlex.split((ROOT / file).read_text().splitlines()[1].removeprefix("#"))
    assert f"{file} is current" in Project(ROOT).sanrig(*arguments, "--check").expect(0).output


def test_a_project_in_a_folder_of_the_repository(repository):
    Project(repository.path / "my lib").cmake("").sanrig("ci", "gitlab", *SOURCE).expect(0)
    assert "sanrig build 'my lib' -p asan" in (repository.path / ".gitlab-ci.yml").read_text()
    repository.sanrig("ci", "gitlab", "my lib", "--check").expect(0)


def pushes_to(repository):
    repository.sanrig("ci", "azure", *SOURCE).expect(0)
    return yaml.safe_load((repository.path / "azure-pipelines.yml").read_text())["trigger"]


@needs("git")
def test_the_pipeline_starts_on_the_real_default_branch(repository):
    commit = "git -c user.name=n -c user.email=n@example.invalid commit -q --allow-empty -m first"
    assert repository.shell(f"git init -q -b master && {commit} && git checkout -q -b feature") == 0
    assert pushes_to(repository) == ["master"]
    assert repository.shell("git checkout -q --detach && git branch -q -D master feature") == 0  # as in a job
    repository.sanrig("ci", "azure", "--check").expect(0)
    assert repository.shell("git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/develop") == 0
    assert pushes_to(repository) == ["develop"]
    assert pushes_to(repository.write({"sanrig.toml": '[ci]\nbranches = ["stable"]'})) == ["stable"]


def test_options_that_only_the_last_run_had_are_named(repository):
    repository.test("-D", 'WITH_TESTS=a "b"', "--leaks", "off", "-j", "1").expect(4)
    lines = repository.sanrig("ci", "github", *SOURCE).expect(0).output.partition("sanrig.toml:\n")[2]
    assert tomllib.loads(lines) == {"defines": {"WITH_TESTS": 'a "b"'}, "leaks": "off"}
    assert "lacks" not in repository.write({"sanrig.toml": lines}).sanrig("ci", "github").expect(0).output


def test_the_oldest_python_is_the_one_that_sanrig_asks_for():
    assert f'requires-python = ">=3.{OLDEST_PYTHON}"' in (ROOT / "pyproject.toml").read_text()


def test_a_job_gets_what_its_checker_needs():
    msan, valgrind = plan(platforms=("linux", "windows"), profiles=("msan", "valgrind")).jobs
    assert msan.compiler == "clang"
    assert "valgrind" in valgrind.packages


def test_an_autotools_project_gets_its_tools_and_no_windows_job():
    assert "automake" in make_plan(Settings(kind="autotools"), "", "./sanrig").jobs[0].packages
    with pytest.raises(UsageError, match="is for Windows"):
        make_plan(Settings(kind="autotools", ci=CiSettings(platforms=("windows",))), "", "./sanrig")


def test_a_pipeline_of_the_users_is_kept(repository):
    run = repository.write({".gitlab-ci.yml": "mine: {}"}).sanrig("ci", "gitlab", *SOURCE).expect(2)
    assert "--output" in run.output
    assert (repository.path / ".gitlab-ci.yml").read_text() == "mine: {}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "where to install sanrig from"),
        (["--requirement", "sanrig>=0.1"], "package index"),
        ([*SOURCE, "--settings", "absent.toml"], "does not exist"),
        (["--requirement", "./tools/absent[extra]"], "./tools/absent, which is not in"),
    ],
)
def test_wrong_options(repository, options, message):
    assert message in repository.sanrig("ci", "github", *options).expect(2).output
    assert not (repository.path / ".github").exists()


def test_the_matrix_leaves_out_what_a_platform_lacks():
    jobs = plan(platforms=("linux", "windows", "macos"), compilers=("gcc", "clang-19"), profiles=("asan", "tsan")).jobs
    linux = [f"linux-{compiler}-{profile}" for compiler in ("gcc", "clang-19") for profile in ("asan", "tsan")]
    assert [job.name for job in jobs] == [*linux, "windows-asan", "macos-asan", "macos-tsan"]
    assert "libclang-rt-19-dev" in jobs[2].packages


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"partitions": 0}, "0 partitions"),
        ({"python": "3.1x"}, "is not valid for 'python'"),
        ({"python": "3.10"}, "cannot be installed on Python 3.10"),
        ({"packages": ("a; b",)}, "is not valid for 'packages'"),
        ({"job": {"${{ a }}": JobSettings()}}, "is not valid for 'job'"),
        ({"job": {"Linux_asan": JobSettings()}}, "Two CI jobs"),
        ({"job": {"a": JobSettings(platform="macos", image="debian")}}, "only Linux"),
        ({"platforms": ("windows",), "profiles": ("tsan",)}, "would test nothing"),
    ],
    ids=str,
)
def test_wrong_settings(values, message):
    with pytest.raises(UsageError, match=message):
        plan(**values)


@pytest.mark.parametrize("provider", ci.PROVIDERS)
def test_the_merge_expects_each_tested_build(provider):
    text = ci.render(provider, plan(job={"tsan": JobSettings("tsan"), "only-built": JobSettings(test=False)}))
    assert "--report-dir .sanrig-ci/report --expect linux-asan --expect tsan\n" in text
    assert all(f"--variant {name} " in text for name in ("linux-asan", "tsan"))


WORDS = st.sampled_from(["${{ github.sha }}", "$(Build.Reason)", "a'b\"c`d`", "a: #b", "a\nb", "$", ""]) | st.text(
    st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=8
)


@given(WORDS)
def test_an_option_reaches_sanrig_as_it_was_written(word):
    made = plan(platforms=(), job={"odd": JobSettings(options=(word,), test=False), "plain": JobSettings()})
    line = yaml.safe_load(ci.render("gitlab", made))["sanrig-build-odd"]["script"][-1]
    assert line == Scripts(made, made.jobs[0]).build()[-1]
    assert "${{" not in line and "$(" not in line
    printed = subprocess.check_output(["bash", "-c", line.replace("./.sanrig-ci/venv/bin/sanrig", r"printf '%s\0'", 1)])
    assert printed.decode().split("\0")[:-1] == ["build", "-p", "asan", word]
