"""The options that several commands share. Their names are those of `Settings` and `Request`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from sanrig.commands.help import BUILDING, CHECKING, CI, FOLDERS, F, SectionedCommand
from sanrig.settings.build_systems import KindName
from sanrig.settings.schema import parse_size

FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)
FILE = click.Path(dir_okay=False, resolve_path=True, path_type=Path)


class WithRest(SectionedCommand):
    """Keeps what follows `--` apart from the command's own arguments, as the parameter `rest`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        remaining = super().parse_args(ctx, args[:cut])
        ctx.params["rest"] = tuple(args[cut + 1 :])
        return remaining


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _defines(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    pairs = [value.partition("=") for value in values]
    if wrong := [name + equals + value for name, equals, value in pairs if not (name and equals)]:
        raise click.BadParameter(f"'{wrong[0]}' is not KEY=VALUE.")
    return {name: value for name, _, value in pairs}


def _profiles(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    from sanrig.settings.profiles import BUILT_IN

    return [name for name in BUILT_IN if name.startswith(typed)]


def directory(function: F) -> F:
    return click.argument("directory", metavar="[DIR]", default=".", type=click.Path())(function)


def project(function: F) -> F:
    return together(
        directory,
        click.option(
            "-p",
            "--profile",
            "profiles",
            metavar="NAME",
            multiple=True,
            shell_complete=_profiles,
            help="asan (default), ubsan, asan-ubsan, tsan, lsan, msan, valgrind, cuda-memcheck, debug, release, "
            "or your own. Repeatable.",
        ),
        FOLDERS.option("--build-dir", type=FOLDER, help="Where the builds are kept. Default: DIR/.sanrig/build."),
    )(function)


def building(function: F) -> F:
    return together(
        project,
        click.option(
            "-D",
            "defines",
            metavar="KEY=VALUE",
            multiple=True,
            callback=_defines,
            help="An option for CMake, Meson, configure or make.",
        ),
        BUILDING.option("--kind", type=click.Choice(get_args(KindName)), help="The build system. Default: detected."),
        BUILDING.option("--build-command", metavar="CMD", help="A shell command that builds a copy of the sources."),
        BUILDING.option(
            "--test-command", metavar="CMD", help="A shell command to run in place of the registered tests."
        ),
        BUILDING.option("--preset", metavar="NAME", help="A CMake configure preset."),
        BUILDING.option("--toolchain", type=FILE, help="A CMake toolchain file."),
        BUILDING.option("--arch", type=click.Choice(["x86"]), help="Build for 32-bit x86."),
        BUILDING.option("--python", metavar="EXE", help="The Python to build a package for, or its version."),
        BUILDING.option("--with", "test_with", metavar="PACKAGE", multiple=True, help="One more test dependency."),
        BUILDING.option("--cuda", is_flag=True, default=None, help="Build the project's CUDA code too."),
        CHECKING.option("--coverage", is_flag=True, default=None, help="Measure which lines run under the checker."),
        CHECKING.option("--pools", is_flag=True, default=None, help="Also check the project's own arenas and pools."),
        BUILDING.option(
            "--ccache/--no-ccache", default=None, help="Compile through ccache. Default: if it is installed."
        ),
        click.option(
            "-j", "--jobs", type=click.IntRange(1), metavar="N", help="Parallel workers. Default: the usable cores."
        ),
    )(function)


def checking(function: F) -> F:
    return together(
        CHECKING.option(
            "--leaks",
            type=click.Choice(["off", "check", "growth"]),
            help="Default: check. growth also finds what piles up while it is still held.",
        ),
        CHECKING.option("--suppressions", type=FILE, multiple=True, help="A file of type:pattern rules. Repeatable."),
    )(function)


def recorded(function: F) -> F:
    return together(
        CI.option("--baseline", type=FILE, help="Findings that do not fail. Default: DIR/sanrig-baseline.toml."),
        CI.option("--timings", type=FILE, help="Balances the partitions. Default: DIR/sanrig-timings.json."),
    )(function)


def trust(function: F) -> F:
    text = "Use the commands and options in a report from elsewhere, without asking."
    return click.option("--trust-report", is_flag=True, help=text)(function)


class _Mebibytes(click.ParamType):  # type: ignore[type-arg]
    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        size = parse_size(str(value))
        if not size:
            self.fail(f"'{value}' is not a size such as 512 (MiB) or 2G.", param, ctx)
        return size


MEBIBYTES = _Mebibytes()
