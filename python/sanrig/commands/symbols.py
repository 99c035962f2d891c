"""`sanrig symbols`"""

import json
import sys
from pathlib import Path
from typing import BinaryIO

import click

from sanrig.commands.help import SectionedGroup
from sanrig.core.errors import CannotVouch, UsageError
from sanrig.release.symbols import SplitResult, Store, split_all, symbolize_log

_FOLDER = click.Path(file_okay=False, path_type=Path)
_EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
EXAMPLES = """\b
Examples:
  sanrig symbols split dist/ --store symbols --out stripped    ship stripped/, keep symbols/
  sanrig symbols symbolize crash.log --store symbols           later: where did it crash?
"""


@click.group("symbols", cls=SectionedGroup, epilog=EXAMPLES)
def command() -> None:
    """Keep the symbols of release builds, and read crash logs with them."""


@command.command(epilog=EXAMPLES)
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE...")
@click.option("--store", required=True, type=_FOLDER, help="Add the symbols to this folder.")
@click.option("--out", type=_FOLDER, help="Write the stripped files to this folder.")
@click.option("--in-place", is_flag=True, help="Replace the files with stripped ones instead.")
@click.option("--search", multiple=True, type=_EXISTING_FOLDER, help="Also look below here for PDBs and dSYMs.")
def split(paths: tuple[Path, ...], store: Path, out: Path | None, in_place: bool, search: tuple[Path, ...]) -> None:
    """Move debug information from binaries into a symbol store.

    Each FILE is a program, a library, a wheel, or a folder of them. Exits 4 if none of them had symbols.
    """
    if in_place == bool(out):
        raise UsageError("Say where the stripped files go.", "Give either --out FOLDER or --in-place.")
    outcomes = []
    for outcome in split_all(paths, Store(store), out, search):
        click.echo(_describe(outcome))
        outcomes.append(outcome)
    if not outcomes:
        raise CannotVouch("There is no program or library to split.", "Name linked files, not objects or archives.")
    stored = sum(1 for outcome in outcomes if outcome.stored)
    if not stored:
        raise CannotVouch("No symbols were stored.", "Build with -g (MSVC: /Z7 and /DEBUG), and do not strip.")
    advice = f" Ship the files in {out}." if out else ""
    click.echo(f"{store} has the symbols of {stored} of {len(outcomes)}.{advice}")


@command.command(epilog=EXAMPLES)
@click.argument("log", type=click.File("rb"), default="-")
@click.option("--store", required=True, type=_EXISTING_FOLDER, help="The folder that `split` filled.")
@click.option(
    "--binary",
    "binaries",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A shipped binary, wheel or folder that wrote the log. Needed when the log has no build ids.",
)
@click.option("--assume-only-build", is_flag=True, help="Without a build id, use the store's only build of that name.")
def symbolize(log: BinaryIO, store: Path, binaries: tuple[Path, ...], assume_only_build: bool) -> None:
    """Print LOG (default: standard input) with a function, file and line for each raw frame.

    Exits 4 if no frame could be resolved.
    """
    result = symbolize_log(_decode(log.read()), Store(store), binaries, assume_only_build)
    click.echo(result.text.encode(errors="surrogateescape"), nl=False)
    for note in result.notes:
        click.echo(f"note: {note}", file=sys.stderr)
    if not result.frames:
        raise CannotVouch("The log has no raw frames.", "They look like (lib.so+0x1a2b) or lib.so(+0x1a2b)[0x7f00].")
    if not result.resolved:
        raise CannotVouch(f"{store} resolves none of the log's frames.", "Use the store of the build that crashed.")


def _describe(outcome: SplitResult) -> str:
    if outcome.stored:
        return f"{outcome.file} -> {outcome.stored}"
    return f"{outcome.file} is unchanged: {outcome.why_not}"


def _decode(data: bytes) -> str:
    """Decode a log. Windows PowerShell redirects as UTF-16. In UTF-8, bytes that are no text pass through untouched."""
    data = data.lstrip(b"\0")  # a log that was truncated while it was open starts with a hole
    try:
        return data.decode(json.detect_encoding(data), "surrogateescape")
    except UnicodeDecodeError as error:
        raise UsageError(f"The log is damaged {error.encoding} text: {error.reason}.", "Save it as UTF-8.") from error
