"""`sanrig audit`"""

from pathlib import Path

import click

from sanrig import settings
from sanrig.commands.help import SectionedCommand
from sanrig.core.errors import UsageError
from sanrig.release.audit import audit, render, render_json, render_rules

EXAMPLES = """\b
Examples:
  sanrig audit dist/
  sanrig audit libring.so --waive lazy-binding
  sanrig audit --rules
"""


@click.command("audit", cls=SectionedCommand, epilog=EXAMPLES)
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="FILE...")
@click.option("--waive", multiple=True, metavar="RULE[:GLOB]", help="Accept this, besides audit.waive in the settings.")
@click.option("--build-tree", is_flag=True, help="The files will run where they were built, so allow any RPATH.")
@click.option("-v", "--verbose", is_flag=True, help="Also list every file, what was waived and what passed.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--rules", is_flag=True, help="List the rules, with their reasons and remedies.")
def command(
    paths: tuple[Path, ...], waive: tuple[str, ...], build_tree: bool, verbose: bool, as_json: bool, rules: bool
) -> None:
    """Check that binaries are fit for release.

    Each FILE is an ELF, PE or Mach-O program or library, a wheel, or a folder of them. Exits 3 if a rule fires,
    and 4 if a file is damaged or there is no binary.
    """
    if rules:
        click.echo(render_rules())
        return
    if not paths:
        raise UsageError("There is nothing to audit.", "Name a binary, a wheel or a folder, as in: sanrig audit dist/")
    result = audit(paths, settings.load(Path.cwd()).audit.waive + waive, build_tree=build_tree)
    click.echo(render_json(result) if as_json else render(result, verbose=verbose))
    raise SystemExit(int(result.exit_code))
