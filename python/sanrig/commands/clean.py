from typing import Any

import click

from sanrig.commands import options
from sanrig.commands.help import SectionedCommand

EXAMPLES = """\b
Examples:
  sanrig clean            every build of this project
  sanrig clean -p tsan
"""


@click.command("clean", cls=SectionedCommand, epilog=EXAMPLES)
@options.project
def command(directory: str, **given: Any) -> None:
    """Delete the build trees that sanrig made: all, or the named profiles'."""
    from sanrig.settings import Request
    from sanrig.stages import runs

    for line in runs.clean(Request.create(directory, **given)):
        click.echo(line)
