"""`sanrig leaks`: checks a command as it is installed, with no build."""

import shlex
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from sanrig.build.given_command import GivenCommand, locate, python_command
from sanrig.commands import options
from sanrig.commands.help import CI, FOLDERS
from sanrig.core import binary
from sanrig.core.errors import CannotVouch, UsageError
from sanrig.core.events import Emit
from sanrig.core.model import Baseline
from sanrig.core.platforms import HOST
from sanrig.report.growth import ranking
from sanrig.settings import Request
from sanrig.stages import runs

EXAMPLES = """\b
Examples:
  sanrig leaks -- .venv/bin/python repro.py
  sanrig leaks -- python -m pytest tests
  sanrig leaks --leaks growth -- ./long-job input.csv
  sanrig leaks --load 'python client.py' -- ./server
  sanrig leaks --pid 4242 --timeout 600
"""


@click.command("leaks", cls=options.WithRest, epilog=EXAMPLES)
@click.option(
    "--leaks",
    type=click.Choice(["check", "growth"]),
    default="check",
    help="growth also finds what piles up while it is still held. It repeats a short script, and each test.",
)
@click.option("--load", metavar="CMD", help="A shell command that gives a server one round of work. Implies growth.")
@click.option(
    "--pid", type=click.IntRange(1), metavar="PID", help="Watch a process that is already running. Implies growth."
)
@click.option(
    "--repeat",
    type=click.IntRange(1),
    metavar="N",
    help="Allow up to N runs of a script, to tell a leak from set-up. With --load, the number of rounds.",
)
@click.option("--suppressions", type=options.FILE, multiple=True, help="A file of type:pattern rules. Repeatable.")
@CI.option("--baseline", type=options.FILE, help="Findings that do not fail. Default: ./sanrig-baseline.toml.")
@CI.option("--no-baseline", is_flag=True, help="Count every finding as new.")
@FOLDERS.option("--report-dir", type=options.FOLDER, help="Where the reports go. Default: ./.sanrig/report.")
@FOLDERS.option("--build-dir", type=options.FOLDER, help="For sanrig's helpers. Default: ./.sanrig/build.")
@click.option("-k", "pattern", metavar="PATTERN", help="Only tests whose id contains this regular expression.")
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Parallel workers. Default: the usable cores.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="S",
    help="Seconds until the verdict, or for each test.",
)
def command(rest: tuple[str, ...], load: str | None, pid: int | None, repeat: int | None, **given: Any) -> int:
    """Find leaks and growth in the command after --: a program, a script, a server or pytest.

    Nothing is rebuilt, and the environment is left as it is. The command runs once, with its children, unless an option
    allows more. Ctrl-C ends it with a verdict.
    """
    if bool(rest) == bool(pid):
        raise click.UsageError("Give either --pid, or the command after --, as in: sanrig leaks -- python repro.py")
    if load is not None and not load.strip():
        raise click.UsageError("--load needs a command, such as: --load 'curl -s localhost:8000'")
    if not HOST.has_leak_sanitizer:
        raise CannotVouch("'sanrig leaks' needs Linux.", "On Windows, use WSL.")
    chosen = {"--leaks": given["leaks"] == "growth" and "growth", "--load": load, "--pid": pid, "--repeat": repeat}
    words = tuple(word for name, value in chosen.items() if value for word in (name, str(value)))
    request = Request.create(".", **given | ({"leaks": "growth"} if load or pid else {}))
    finds_growth = request.settings.leaks == "growth"
    target = replace(_running(pid) if pid else _given(rest, finds_growth), load=load, most_runs=repeat, options=words)
    pytest_args = target.python and target.python.pytest_args
    # A project's settings in this folder describe its own tests, and not this command.
    settings = replace(request.settings, tests=(), toolchain=None, pytest_args=pytest_args or (), parallel_threads=None)
    request = replace(request, settings=settings)
    summary = runs.reported(request, lambda emit: [lambda *more: _check(request, target, pid, emit, *more)])
    if finds_growth:
        print(*ranking(summary), sep="\n")
    return summary.exit_code


def _check(
    request: Request, target: GivenCommand, pid: int | None, emit: Emit, cancelled: threading.Event, known: Baseline
) -> None:
    from sanrig.growth.ending import StopControl
    from sanrig.stages.hunting import hunt_in_command, hunt_in_process
    from sanrig.stages.installed import InstalledRun

    run = InstalledRun(request, target, emit, cancelled, known)
    ending = StopControl(request.settings.timeout if "timeout" in request.options else None)
    is_pytest = target.python is not None and target.python.pytest_args is not None
    if pid:
        hunt_in_process(run, pid, ending)
    elif request.settings.leaks == "growth" and not is_pytest:
        hunt_in_command(run, ending)
    else:
        run.check_leaks(may_repeat=(target.most_runs or 1) > 1, ending=ending)


def _given(words: tuple[str, ...], finds_growth: bool) -> GivenCommand:
    program, python = Path(locate(words[0])), python_command(words)
    facts = None if python else binary.read(program)
    if facts and facts.runtimes:
        raise UsageError(f"{program} has a sanitizer already.", "Run it with 'sanrig exec', or by itself.")
    if facts and not facts.needed and not finds_growth:
        hint = "Use 'sanrig test'. With --leaks growth, the kernel's counts show whether it grows."
        raise UsageError(f"{program} is linked statically, so its malloc cannot be watched.", hint)
    return GivenCommand(words, " ".join(shlex.join([Path(words[0]).name, *words[1:]]).split()), python)


def _running(pid: int) -> GivenCommand:
    folder = Path("/proc", str(pid))
    try:
        next((folder / "fd").iterdir(), None)
        return GivenCommand((), f"{(folder / 'comm').read_text(errors='replace').strip()} (pid {pid})")
    except PermissionError as error:
        raise UsageError(f"Process {pid} belongs to another user.", "Run sanrig as that user.") from error
    except OSError as error:
        raise UsageError(f"There is no process {pid}.", "Check the number with ps.") from error
