"""The `sanrig` command. Each subcommand is a module here that is imported only when it is needed."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module

import click

from sanrig.core.errors import ExitCode, SanrigError

COMMANDS = (
    *("test", "debug", "bisect", "build", "clean", "flags", "env", "exec", "leaks", "doctor"),
    *("audit", "symbols", "ci", "merge", "record"),
)
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"sanrig.commands.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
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
    # Importing makes many objects and no garbage. The collector took a sixth of a short run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    sys.exit(_run(arguments))


def _open_standard_streams() -> None:
    """After `>&-`, the next file that was opened would become stdout."""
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

        click.echo(Secrets.around().mask(f"error: {error.message}\n{error.hint}".strip()), err=True)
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
