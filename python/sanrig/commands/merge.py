from pathlib import Path

import click

from sanrig.commands import options
from sanrig.commands.help import SectionedCommand

EXAMPLES = """\b
Examples:
  sanrig merge reports/1 reports/2 --report-dir merged
  sanrig merge reports --report-dir merged --expect linux --expect windows
"""


@click.command("merge", cls=SectionedCommand, epilog=EXAMPLES)
@click.argument("reports", metavar="REPORT_DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--report-dir", type=options.FOLDER, required=True, help="Where the merged report goes.")
@click.option("--expect", metavar="VARIANT", multiple=True, help="Exit 4 if no report is of this variant. Repeatable.")
@click.option("--baseline", type=options.FILE, help="Default: the one that the runs had.")
def command(reports: tuple[Path, ...], report_dir: Path, expect: tuple[str, ...], baseline: Path | None) -> int:
    """Join the reports of several machines into one.

    The report and the exit code are those that one machine would have given. Exits 4 if a partition is missing,
    repeated or from another run, or 3 if there is also a finding. Give a parent folder to merge every report in it.
    """
    from sanrig.stages.merging import merge

    return merge(reports, report_dir, expect, baseline).exit_code
