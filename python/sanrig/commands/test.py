import os
from typing import Any

import click

from sanrig.commands import options
from sanrig.commands.help import BUILDING, CHECKING, CI, FOLDERS, RUNNING, SELECTING
from sanrig.core.errors import ExitCode

EXAMPLES = """\b
Examples:
  sanrig test                              this folder, with ASan and leak checks
  sanrig test ../lib -p ubsan -p tsan -D LIB_TESTS=ON
  sanrig test -k 'Ring\\.' --isolate test
  sanrig test -- tests/test_io.py -m 'not slow'
  sanrig test --archive asan.zip --partition 2/4 --report-dir reports/2
"""
SECONDS = click.FloatRange(0, min_open=True)


@click.command("test", cls=options.WithRest, epilog=EXAMPLES)
@options.building
@options.checking
@options.recorded
@click.option("-k", "pattern", metavar="PATTERN", help="Only tests whose id contains this regular expression.")
@click.option("-v", "--verbose", is_flag=True, help="Show why each process starts, and its output as it comes.")
@SELECTING.option("-E", "--exclude", metavar="PATTERN", help="Skip tests whose id contains this regular expression.")
@SELECTING.option("-L", "--label", metavar="PATTERN", help="Only tests with a matching CTest label or Meson suite.")
@SELECTING.option("--exclude-label", metavar="PATTERN", help="Skip tests with a matching label or suite.")
@SELECTING.option("--rerun-failed", is_flag=True, help="Only the tests that failed or had findings last time.")
@SELECTING.option("--list", "only_list", is_flag=True, help="Print the selected tests' ids, and run none.")
@CHECKING.option("--fail-allocations", is_flag=True, default=None, help="Also make each allocation site fail once.")
@CHECKING.option("--allocation", metavar="SITE", help="Fail only this one: FILE:LINE, or as a finding names it.")
@CHECKING.option("--allocation-budget", type=SECONDS, metavar="S", help="Stop failing allocations after this long.")
@CHECKING.option("--delay-threads", is_flag=True, default=None, help="Also delay a thread at each lock and wait.")
@CHECKING.option("--delay", metavar="SITE", help="Delay only there: FILE:LINE, or as a finding names it.")
@CHECKING.option("--delay-budget", type=SECONDS, metavar="S", help="Stop delaying after this long. Default: 300.")
@CHECKING.option("--parallel-threads", type=click.IntRange(1), metavar="N", help="Run each pytest test in N threads.")
@RUNNING.option("--timeout", type=SECONDS, metavar="S", help="The limit for each test, in seconds.")
@RUNNING.option("--max-rss", type=options.MEBIBYTES, metavar="SIZE", help="Each process's limit, in MiB or as 2G.")
@RUNNING.option("--isolate", type=click.Choice(["shard", "test"]), help="Split pytest too, or run each test alone.")
@RUNNING.option("--retries", type=click.IntRange(0), metavar="N", help="Retry failures. Findings are never retried.")
@RUNNING.option("--repeat", type=click.IntRange(1), metavar="N", help="Run each test N times; the worst result counts.")
@RUNNING.option("--fail-fast", is_flag=True, help="Stop at the first failure or finding.")
@RUNNING.option("--plain-build/--no-plain-build", default=None, help="Try failures without the checker. Default: on.")
@BUILDING.option("--no-build", is_flag=True, help="Test what was built before, even if it is stale.")
@BUILDING.option("--save", is_flag=True, help="Save the build options in sanrig.toml.")
@CI.option("--no-baseline", is_flag=True, help="Count every finding as new.")
@CI.option("--archive", type=options.FILE, help="Test the build in this file, from 'sanrig build --archive'.")
@CI.option("--partition", metavar="I/N", help="This machine's share, or 'auto' to ask GitLab, Azure or Slurm.")
@CI.option("--variant", metavar="NAME", help="This build's name in a merged report. Default: its compiler.")
@FOLDERS.option("--report-dir", type=options.FOLDER, help="Where the reports go. Default: DIR/.sanrig/report.")
def command(directory: str, rest: tuple[str, ...], only_list: bool, no_build: bool, save: bool, **given: Any) -> int:
    """Build what is stale, run the tests in separate processes, and report each bug with its test and its line.

    Arguments after -- go to pytest.
    """
    from sanrig.settings import Partition, Request, saving
    from sanrig.stages import runs

    if given["partition"] == "auto":
        given["partition"] = Partition.from_environment(os.environ)
    request = Request.create(directory, pytest_args=rest, **given)
    if only_list:
        from sanrig.stages.listing import list_tests

        click.echo("\n".join(list_tests(request, compile=not no_build)))
        return 0
    code = runs.test(request, compile=not no_build).exit_code
    if code in (ExitCode.CLEAN, ExitCode.TEST_FAILED, ExitCode.FINDING):  # so the options have worked
        text = saving.save(request) if save else saving.offer(request)
        if text:
            click.echo(text, err=True)
    return code
