"""The `sanrig` command. Each subcommand is a module here that is imported only when it is needed."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

import click

from sanrig.commands.help import SectionedGroup
from sanrig.core.errors import ExitCode, SanrigError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# The summaries stand here, so that `sanrig --help` imports no command.
SECTIONS = {
    "Find bugs": {
        "test": "Build a project with a sanitizer, run its tests, and report.",
        "leaks": "Find leaks in installed code, without building.",
        "exec": "Run a script or a debugger on the build.",
    },
    "Fix them": {
        "debug": "Start a debugger, stopped at the bug.",
        "bisect": "Find the commit that brought a finding.",
    },
    "Gate CI": {
        "record": "Save a report's findings as a baseline, or its test durations.",
        "ci": "Write a pipeline for GitHub, GitLab or Azure.",
        "merge": "Join the reports of several machines into one.",
    },
    "Build and set up": {
        "build": "Build what is stale, and check that it is instrumented.",
        "clean": "Delete the build trees that sanrig made.",
        "doctor": "Try each compiler and sanitizer on deliberate bugs.",
        "flags": "Print a profile's compiler flags, each with its reason.",
        "env": "Print the tests' environment, each variable with its reason.",
        "schema": "Print the JSON schema of the settings, for an editor.",
    },
    "Release": {
        "audit": "Check that binaries are fit for release.",
        "symbols": "Keep the symbols of release builds, and read crash logs with them.",
    },
}
COMMANDS = {name: summary for section in SECTIONS.values() for name, summary in section.items()}
EXAMPLES = """\b
Examples:
  sanrig test                        check the project in this folder
  sanrig record baseline             from now on, only new findings fail a run
  sanrig leaks -- python repro.py    hunt a leak in installed packages
  sanrig test --help                 the options and examples of one command
"""
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class _Commands(SectionedGroup):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"sanrig.commands.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in commands.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        names = [CompletionItem(name, help=text) for name, text in COMMANDS.items() if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)


@click.group(
    cls=_Commands, epilog=EXAMPLES, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="sanrig")
def sanrig() -> None:
    """Build a native project with sanitizers, run its tests, and learn which test hit which bug.

    \b
    Exit codes: 0 clean, 1 a test failed, 2 wrong usage, 3 a finding, 4 cannot vouch, 130 interrupted.
    Shell completion: eval "$(_SANRIG_COMPLETE=bash_source sanrig)", or zsh_source, or fish_source.
    """


def main(arguments: list[str] | None = None) -> None:
    _open_standard_streams()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if not os.environ.get("PATH"):  # gcc would not find its assembler and linker
        os.environ["PATH"] = os.defpath
    # Importing makes many objects and no garbage, so collecting would only slow the start.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    sys.exit(_run(arguments))


def _open_standard_streams() -> None:
    """Reopen closed standard streams. After `>&-`, the next file that was opened would become stdout."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def _run(arguments: list[str] | None) -> int:
    try:
        return int(sanrig.main(arguments, prog_name="sanrig", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return ExitCode.USAGE
    except (click.Abort, KeyboardInterrupt):
        return ExitCode.INTERRUPTED
    except SanrigError as error:
        from sanrig.core.masking import Secrets

        first = f"First run: {error.run_first}" if error.run_first else ""
        lines = filter(None, [f"error: {error.message}", error.hint, first])
        click.echo(Secrets.around().mask("\n".join(lines)), err=True)
        return error.exit_code
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitCode.INTERRUPTED
    except OSError as error:
        click.echo(f"error: {error}", err=True)
        return ExitCode.CANNOT_VOUCH
    except Exception:  # Python's own exit code, 1, would say that a test failed
        import traceback

        click.echo(f"{traceback.format_exc()}error: Internal error in sanrig. Please report it.", err=True)
        return ExitCode.CANNOT_VOUCH
