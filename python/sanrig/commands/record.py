from typing import Any

import click

from sanrig.commands import options
from sanrig.commands.help import SectionedCommand

EXAMPLES = """\b
Examples:
  sanrig record baseline                       from now on, only new findings fail a run
  sanrig record timings --report-dir merged    balance the partitions by a pipeline's durations
"""


@click.command("record", cls=SectionedCommand, epilog=EXAMPLES)
@click.argument("what", type=click.Choice(["baseline", "timings"]))
@options.directory
@click.option("--report-dir", type=options.FOLDER, help="The report to read. Default: DIR/.sanrig/report.")
@click.option(
    "--prune", is_flag=True, help="Also drop baseline entries that were not seen, though their code is unchanged."
)
@options.recorded
def command(what: str, directory: str, prune: bool, **given: Any) -> None:
    """Save a report's findings or test durations in a file to commit."""
    from sanrig.settings import Request
    from sanrig.stages.merging import record_baseline, record_timings

    if prune and what != "baseline":
        raise click.UsageError("--prune is for 'sanrig record baseline'.")
    request = Request.create(directory, **given)
    click.echo(record_baseline(request, prune) if what == "baseline" else record_timings(request))
