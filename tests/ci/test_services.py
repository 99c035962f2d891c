"""Generated pipelines, given to each service's own kind of tool. .ci/pipelines.sh installs those."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, Project, Run, environment, needs
from support.reports import RING_BUGS, essence, read

pytestmark = pytest.mark.slow

EVERYTHING = """
    [ci]
    requirement = "git+https://example.invalid/sanrig@v1"
    platforms = ["linux", "windows", "macos"]
    compilers = ["gcc", "clang-19", "cl", "clang-cl"]
    profiles = ["asan", "ubsan"]
    branches = ["main", "release/*"]
    setup = ["git lfs pull"]
    [ci.job.odd]
    options = ["-D", "NAME=it's ${{ a }} $(b) <c>: #d"]
    image = "debian:12"
    runner = "self-hosted"
    partitions = 1
    wheel = true
"""


def run(project, *argv):
    argv = [str(word) for word in argv]
    done = subprocess.run(argv, cwd=project.path, env=environment(), capture_output=True, text=True, timeout=900)
    return Run(done.returncode, done.stdout + done.stderr, {})


@pytest.fixture(scope="module")
def pipeline_of(tmp_path_factory):
    """One with every setting in use."""
    project = Project(tmp_path_factory.mktemp("everything")).cmake("", {"sanrig.toml": EVERYTHING})

    def write(provider):
        project.sanrig("ci", provider, "--output", f"{provider}.yml").expect(0)
        return project.path / f"{provider}.yml"

    return write


def spoiled(file, folder, old, new):
    (folder / file.name).write_text(file.read_text().replace(old, new))
    return folder / file.name


@needs("actionlint", "shellcheck")
def test_github_workflows_pass_actionlint(pipeline_of, project):
    run(project, "actionlint", file := pipeline_of("github"), ROOT / ".github/workflows/sanrig.yml").expect(0)
    run(project, "actionlint", spoiled(file, project.path, "matrix.partition", "matrix.absent")).expect(1)


@pytest.mark.parametrize(
    ("provider", "schema", "ours", "key"),
    [
        ("github", "github-workflows", ".github/workflows/sanrig.yml", "needs:"),
        ("gitlab", "gitlab-ci", "ci/gitlab.yml", "needs:"),
        ("azure", "azure-pipelines", "ci/azure.yml", "dependsOn:"),
    ],
)
def test_pipelines_fit_the_published_schemas(pipeline_of, project, provider, schema, ours, key):
    check = (sys.executable, "-m", "check_jsonschema", "--builtin-schema", f"vendor.{schema}")
    dialect = ("--regex-variant", "nonunicode") if provider == "azure" else ()
    run(project, *check, *dialect, file := pipeline_of(provider), ROOT / ours).expect(0)
    run(project, *check, *dialect, spoiled(file, project.path, key, "after:")).expect(1)


def commit(project):
    identity = ("-c", "user.name=A", "-c", "user.email=a@example.invalid", "-c", "commit.gpgsign=false")
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Add ring"]):
        run(project, "git", *identity, *command).expect(0)


@needs("gitlab-ci-local", "rsync", "git")
def test_a_gitlab_pipeline_gives_the_single_runs_report(project, tmp_path):
    uv = shutil.which("uv", path=Path(sys.executable).parent) or "uv"
    run(project, uv, "build", "--wheel", "--no-create-gitignore", "--out-dir", "tools", ROOT).expect(0)
    (wheel,) = (project.path / "tools").glob("*.whl")
    project.copy("ring").write({"sanrig.toml": "[ci]\npartitions = 2\npackages = []"})
    project.sanrig("ci", "gitlab", "--requirement", f"./tools/{wheel.name}").expect(0)
    commit(project)

    locally = ("--force-shell-executor", "--shell-isolation", "--no-color", "--home", tmp_path)
    locally += ("--variable", "PIP_COMPILE=false")  # four jobs would each compile every module that they install
    output = run(project, "gitlab-ci-local", *locally).expect(1).output
    merged = Run(3, output, read(project.path / ".sanrig-ci" / "report"))
    assert merged.blamed == RING_BUGS, output
    assert (output.count("Configuring"), output.count("Unpacking linux-asan.zip")) == (1, 2)
    assert {shard["machine"] for shard in merged.report["shards"]} == {f"linux-asan {n}/2" for n in (1, 2)}
    assert len(list((project.path / ".gitlab-ci-local" / "builds").glob("sanrig-test-*"))) == 2
    assert essence(merged.report) == essence(project.test("-p", "asan").expect(3).report)
