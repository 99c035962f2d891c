"""`sanrig flags`: every flag with its reason, or as variables for a shell."""

import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from sanrig.build.workspace import choose_toolchain
from sanrig.checkers import flag_set
from sanrig.commands import options
from sanrig.commands.help import SectionedCommand
from sanrig.core import owned
from sanrig.core.errors import UsageError
from sanrig.core.profile import Profile
from sanrig.settings import Request
from sanrig.toolchain import Stage, Toolchain

_HEADINGS = {
    Stage.TARGET: "Every call",
    Stage.DEFAULT: "Compile, unless the project says otherwise",
    Stage.BOTH: "Compile and link",
    Stage.COMPILE: "Compile",
    Stage.LINK: "Link",
    Stage.PROGRAM: "Link programs",
    Stage.DROP: "Dropped from the project's own flags (regular expressions)",
}
_NOT_FOR_LIBRARIES = ("-fPIE", "-pie")  # the same variables reach programs and shared libraries
EXAMPLES = """\b
Examples:
  CC=clang sanrig flags -p release
  eval "$(sanrig flags --shell)" && ./build.sh
"""


@click.command("flags", cls=SectionedCommand, epilog=EXAMPLES)
@options.building
@click.option("--shell", is_flag=True, help="Print CFLAGS, CXXFLAGS and LDFLAGS for a build of your own.")
def command(directory: str, shell: bool, **given: Any) -> None:
    """Print a profile's flags, each with its reason."""
    request = Request.create(directory, **given)
    click.echo("\n".join(shell_variables(request) if shell else explain_flags(request)))


def toolchain_without_build(request: Request, profile: Profile | None = None) -> Toolchain:
    """Choose the toolchain without leaving a folder behind."""
    with tempfile.TemporaryDirectory() as cache:
        return choose_toolchain(request, owned.claim(Path(cache)), profile)


def explain_flags(request: Request) -> Iterator[str]:
    for profile in request.profiles:
        toolchain = toolchain_without_build(request, profile)
        flags = flag_set(profile, toolchain).flags
        yield _title(profile, toolchain)
        for stage, heading in _HEADINGS.items():
            rows = [(" ".join(flag.words), flag.reason) for flag in flags if flag.stage is stage]
            if rows:
                yield f"\n{heading}:"
            for words, why in rows:
                yield f"  {words:<36}  {why}" if len(words) <= 36 else f"  {words}\n{'':40}{why}"
        yield ""


def shell_variables(request: Request) -> Iterator[str]:
    """Yield the flags as shell variables. CC and CXX are included, because the flags are specific to them."""
    if len(request.profiles) > 1 and "profiles" in request.options:
        raise UsageError("--shell takes only one profile.", "Give -p once.")
    profile = request.profiles[0]
    toolchain = toolchain_without_build(request, profile)
    flags = flag_set(profile, toolchain)
    compiling = flags.words(Stage.TARGET, Stage.DEFAULT, Stage.BOTH, Stage.COMPILE)
    linking = flags.words(Stage.TARGET, Stage.BOTH, Stage.LINK, Stage.PROGRAM)
    variables = {
        "CC": toolchain.cc,
        "CXX": toolchain.cxx,
        "CFLAGS": compiling,
        "CXXFLAGS": compiling,
        "LDFLAGS": linking,
    }
    yield f"# {_title(profile, toolchain)}"
    for name, words in variables.items():
        usable = (word for word in words if word not in _NOT_FOR_LIBRARIES)
        yield f"export {name}={shlex.quote(' '.join(usable))}"


def _title(profile: Profile, toolchain: Toolchain) -> str:
    compiler = f"{toolchain.family} {toolchain.version} for {toolchain.system} {toolchain.machine}"
    return f"Profile {profile.name} with {compiler}"
