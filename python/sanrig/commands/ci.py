"""`sanrig ci`: writes a pipeline, or checks that the one in the repository is current."""

import json
import os
import re
import shlex
from contextlib import suppress
from dataclasses import replace
from difflib import unified_diff
from importlib import metadata
from pathlib import Path

import click

from sanrig import ci
from sanrig.build.search.identify import identify
from sanrig.ci.plan import make_plan
from sanrig.ci.system_packages import used_packages
from sanrig.commands import options
from sanrig.commands.help import SectionedCommand
from sanrig.core import files, owned
from sanrig.core.errors import ExitCode, UsageError
from sanrig.core.frozen import frozen
from sanrig.core.process import Command, capture
from sanrig.settings import Request, Settings
from sanrig.settings.loading import read_toml
from sanrig.settings.validation import structure
from sanrig.stages.last_options import unsaved_settings
from sanrig.stages.partitioning import folder_in_repository

MARK = "# Written by sanrig, pipeline format 1."
_REQUIREMENT = "# sanrig is installed from: "
_BRANCH = "# The default branch is: "
_PACKAGES = "# The last build used these packages: "
_USUAL_BRANCHES = ("main", "master", "trunk")
_SOURCE_HINT = (
    "Give --requirement, or set ci.requirement: a git URL (git+https://HOST/sanrig@COMMIT), a wheel's URL, "
    "or a path in your repository (./tools/sanrig)."
)
EXAMPLES = """\b
Examples:
  sanrig ci github --requirement ./tools/sanrig    write .github/workflows/sanrig.yml
  sanrig ci gitlab --output ci/sanrig.yml          a file for .gitlab-ci.yml to include
  sanrig ci azure --check                          exit 1 if azure-pipelines.yml has drifted
"""


@click.command("ci", cls=SectionedCommand, epilog=EXAMPLES)
@click.argument("provider", type=click.Choice(["github", "gitlab", "azure"], case_sensitive=False))
@options.directory
@click.option("--check", is_flag=True, help="Write nothing. Print how the file differs, and exit 1 if it does.")
@click.option("-o", "--output", type=options.FILE, help="Default: where the service looks for it.")
@click.option(
    "--requirement", metavar="SOURCE", help="The URL or path that jobs install sanrig from. It is remembered."
)
@click.option(
    "--settings", "jobs", type=options.FILE, help="A file with the [ci] table. Default: the project's settings."
)
def command(
    provider: str, directory: str, check: bool, output: Path | None, requirement: str | None, jobs: Path | None
) -> int:
    """Write a pipeline from the [ci] settings: each build once, its tests on several machines, and one report."""
    request = Request.create(directory)
    pipeline = generate(
        request, provider, output, requirement, jobs, None if check else used_packages(request.build_dir)
    )
    if not check:
        pipeline.write()
        click.echo(f"Wrote {pipeline.path}")
        if not request.build_dir.is_dir() and request.settings.ci.packages is None:
            click.echo("To add the system packages that the project needs, run 'sanrig build' and then this again.")
        if lines := unsaved_settings(request):
            click.echo("Your last run had options that the pipeline lacks. To keep them, put this into sanrig.toml:")
            click.echo("\n".join(f"  {line}" for line in lines))
    elif pipeline.drift:
        fault = "does not exist" if pipeline.present is None else f"has drifted from the settings:\n{pipeline.drift}"
        click.echo(f"{pipeline.path} {fault}\nIn the repository's root, run: {pipeline.command}")
        return ExitCode.TEST_FAILED
    else:
        click.echo(f"{pipeline.path} is current.")
    return ExitCode.CLEAN


@frozen
class Pipeline:
    path: Path
    text: str
    present: str | None  # what the file holds now
    command: str  # writes it, from the repository's root

    @property
    def drift(self) -> str:
        """The diff between the file and the settings. Empty if the file is current."""
        lines = ((self.present or "").splitlines(), self.text.splitlines())
        return "\n".join(unified_diff(*lines, str(self.path), "from the settings", lineterm=""))

    def write(self) -> None:
        if self.present and not self.present.startswith(MARK.partition(",")[0]):
            raise UsageError(f"{self.path} exists, and sanrig did not write it.", "Name another file with --output.")
        owned.edit(self.path, self.text)


def generate(
    request: Request,
    provider: str,
    output: Path | None,
    requirement: str | None,
    jobs: Path | None,
    packages: list[str] | None,
) -> Pipeline:
    """Generate the pipeline. `jobs` is a settings file whose [ci] table is used in place of the project's.

    `packages` are the system's that the project needs. With None, those that the file records are kept.
    """
    project = identify(request.directory, request.settings)
    folder = folder_in_repository(request.directory)
    root = request.directory.parents[folder.count("/")] if folder else request.directory
    path = output or root / ci.PROVIDERS[provider].file
    present = files.read_user_text(path) if path.exists() else None
    settings = _with_jobs(request.settings, jobs) if jobs else request.settings
    source = _checked(requirement or settings.ci.requirement or _recorded(_REQUIREMENT, present) or _installed_from())
    _check_path(source, root)
    branch = _default_branch(root, present)
    options = {"--settings": jobs, "--output": None if path == root / ci.PROVIDERS[provider].file else path}
    named = (word for name, file in options.items() if file for word in (name, _from(root, file)))
    command = shlex.join(["sanrig", "ci", provider, *filter(None, [folder]), *named])
    heading = [
        f"{MARK} Change the settings instead of this file, then run:",
        f"#   {command if command.isprintable() else ascii(command)}",
        _REQUIREMENT + json.dumps(source),
    ]
    if settings.ci.branches is None and branch != "main":
        heading.append(_BRANCH + json.dumps(branch))
    packages = _recorded(_PACKAGES, present).split() if packages is None else packages
    if packages and settings.ci.packages is None:
        heading.append(_PACKAGES + json.dumps(" ".join(packages)))
    text = ci.render(provider, make_plan(replace(settings, kind=project.kind), folder, source, branch, packages))
    return Pipeline(path, "\n".join([*heading, "", text]), present, command)


def _default_branch(root: Path, present: str | None) -> str:
    """Find the default branch. A CI job's checkout often has none, so the one recorded in the file is used there."""
    if remote := _git(root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD"):
        return remote.removeprefix("origin/")
    if recorded := _recorded(_BRANCH, present):
        return recorded
    refs = _git(root, "for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes/origin").split()
    usual = (name for name in _USUAL_BRANCHES if name in refs or f"origin/{name}" in refs)
    current = "" if present else _git(root, "symbolic-ref", "--short", "HEAD")
    return next(usual, current or "main")


def _git(root: Path, *arguments: str) -> str:
    done = capture(Command(("git", *arguments), root))
    return "" if done.returncode else done.stdout.strip()


def _from(root: Path, file: Path) -> str:
    return Path(os.path.relpath(file, root)).as_posix()


def _with_jobs(settings: Settings, path: Path) -> Settings:
    table = {key.lower(): value for key, value in read_toml(path).items()}
    if "ci" not in table:
        fault = "has no [ci] table" if path.exists() else "does not exist"
        raise UsageError(f"{path} {fault}.", "Check --settings.")
    return replace(settings, ci=structure(table, path).ci)


def _recorded(label: str, text: str | None) -> str:
    """Read a value from the file's heading, so that --requirement has to be given only once."""
    with suppress(ValueError):
        return str(json.loads((text or "").partition(label)[2].partition("\n")[0]))
    return ""


def _installed_from() -> str:
    """Return the repository that sanrig was installed from, unless its URL has a login.

    See "Direct URL Data Structure" in the packaging specifications.
    """
    with suppress(metadata.PackageNotFoundError, ValueError, KeyError):
        origin = json.loads(metadata.distribution("sanrig").read_text("direct_url.json") or "")
        if re.fullmatch(r"https://[^@?]+", origin["url"]):
            return f"{origin['vcs_info']['vcs']}+{origin['url']}@{origin['vcs_info']['commit_id']}"
    return ""


def _checked(requirement: str) -> str:
    requirement = requirement.strip()
    if not requirement:
        raise UsageError("The pipeline has to know where to install sanrig from.", _SOURCE_HINT)
    is_place = re.match(r"[./]|[^\s<>=!~;]*(/|\.whl$|\.tar\.gz$)|[\w.-]+ *@ *\S+:", requirement)
    if not is_place or requirement.startswith("-"):
        message = f"'{requirement}' would be looked up in a package index, where that name may be a stranger's."
        raise UsageError(message, _SOURCE_HINT)
    return requirement


def _check_path(requirement: str, root: Path) -> None:
    """Check that a relative path exists in the repository's root, where jobs start. An absolute one is the runner's."""
    path = re.sub(r"\[[\w, -]*\]$", "", requirement)  # without its extras
    if ":" not in path and not os.path.isabs(path) and not os.path.exists(root / path):
        raise UsageError(f"The jobs would install sanrig from {path}, which is not in {root}.", _SOURCE_HINT)
