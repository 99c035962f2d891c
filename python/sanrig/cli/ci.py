from pathlib import Path

import click

from sanrig.cli import options
from sanrig.errors import ExitCode

EXAMPLES = """\b
Examples:
  sanrig ci github --requirement ./tools/sanrig    write .github/workflows/sanrig.yml
  sanrig ci gitlab --output ci/sanrig.yml          a file for .gitlab-ci.yml to include
  sanrig ci azure --check                          exit 1 if azure-pipelines.yml has drifted
"""


@click.command("ci", epilog=EXAMPLES, short_help="Write a pipeline for GitHub, GitLab or Azure.")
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
    from sanrig.pipeline.ci import generate
    from sanrig.pipeline.last_options import unsaved_settings
    from sanrig.settings import Request

    request = Request.create(directory)
    pipeline = generate(request, provider, output, requirement, jobs)
    if not check:
        pipeline.write()
        click.echo(f"Wrote {pipeline.path}")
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
