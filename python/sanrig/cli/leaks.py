from typing import Any

import click

from sanrig.cli import options

EXAMPLES = """\b
Examples:
  sanrig leaks -- .venv/bin/python repro.py
  sanrig leaks -- python -m pytest tests
  sanrig leaks --leaks growth -- python serve_one_request.py
  sanrig leaks -- ./converter input.png
"""


@click.command(
    "leaks", cls=options.WithRest, epilog=EXAMPLES, short_help="Find leaks in installed code, without building."
)
@click.option(
    "--leaks",
    type=click.Choice(["check", "growth"]),
    default="check",
    help="growth repeats a script or each test, and also finds memory that is still held.",
)
@click.option("--suppressions", type=options.FILE, multiple=True, help="A file of type:pattern rules. Repeatable.")
@click.option("--baseline", type=options.FILE, help="Findings that do not fail. Default: ./sanrig-baseline.toml.")
@click.option("--no-baseline", is_flag=True, help="Count every finding as new.")
@click.option("--report-dir", type=options.FOLDER, help="Default: ./.sanrig/report.")
@click.option("--build-dir", type=options.FOLDER, help="For sanrig's helpers. Default: ./.sanrig/build.")
@click.option("-k", "pattern", metavar="PATTERN", help="Only tests whose id contains this regular expression.")
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Parallel workers. Default: the usable cores.")
@click.option("--timeout", type=click.FloatRange(0, min_open=True), metavar="S", help="For each test, in seconds.")
def command(rest: tuple[str, ...], **given: Any) -> int:
    """Find leaks in the command after --: a Python script, pytest, unittest or a native program.

    Nothing is rebuilt, and the environment is left as it is. A command that seems to leak is run again.
    """
    from sanrig.pipeline.leaks import find_leaks
    from sanrig.settings import Request

    if not rest:
        raise click.UsageError("Give the command after --, as in: sanrig leaks -- python repro.py")
    return find_leaks(Request.create(".", **given), rest).exit_code
