from pathlib import Path
from typing import Any

import click

from sanrig.commands import options
from sanrig.commands.help import SectionedCommand

EXAMPLES = """\b
Examples:
  sanrig build -p release -D LIB_TOOLS=OFF
  sanrig build --archive asan.zip          for 'sanrig test --archive' on other machines
  sanrig build -p release --wheel-dir dist
"""


@click.command("build", cls=SectionedCommand, epilog=EXAMPLES)
@options.building
@click.option("--report-dir", type=options.FOLDER, hidden=True)  # so that one list of options serves `test` too
@click.option("--configure-only", is_flag=True, help="Stop before compiling.")
@click.option("--archive", type=options.FILE, help="Also put the build, and all that its tests need, into this file.")
@click.option("--wheel-dir", type=options.FOLDER, help="Put a package's stripped, audited wheel and its symbols here.")
def command(directory: str, configure_only: bool, wheel_dir: Path | None, **given: Any) -> int:
    """Build what is stale, and check that it is instrumented."""
    from sanrig.settings import Request
    from sanrig.stages import runs

    request = Request.create(directory, **given)
    if wheel_dir and len(request.profiles) > 1:
        raise click.UsageError("--wheel-dir takes one profile: the wheels of several would have the same name.")
    builds = runs.build(request, compile=not configure_only)
    if not (wheel_dir and builds):
        return 0
    from sanrig.release.audit import render
    from sanrig.stages.shipping import ship_wheel

    wheel, audit = ship_wheel(builds[0], request.settings, wheel_dir)
    click.echo(f"Wrote {wheel}, and its symbols beside it.\n{render(audit)}")
    return audit.exit_code
