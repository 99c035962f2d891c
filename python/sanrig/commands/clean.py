from typing import Any

import click

from sanrig.commands import options


@click.command("clean", epilog="Example: sanrig clean -p tsan")
@options.project
def command(directory: str, **given: Any) -> None:
    """Delete the build trees that sanrig made: all, or the named profiles'."""
    from sanrig.settings import Request
    from sanrig.stages import runs

    for line in runs.clean(Request.create(directory, **given)):
        click.echo(line)
