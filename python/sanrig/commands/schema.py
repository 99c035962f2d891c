"""`sanrig schema`"""

import json

import click

from sanrig.commands.help import SectionedCommand
from sanrig.settings.json_schema import json_schema

EXAMPLES = """\b
Examples:
  sanrig schema > sanrig.schema.json    then start sanrig.toml with the line  #:schema ./sanrig.schema.json
"""


@click.command("schema", cls=SectionedCommand, epilog=EXAMPLES)
def command() -> None:
    """Print the JSON schema of the settings, with which an editor completes and checks sanrig.toml."""
    click.echo(json.dumps(json_schema(), indent=2))
