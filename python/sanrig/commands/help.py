"""Lays out `--help`: the options in sections by purpose, and then the examples.

An option from `click.option` is listed first, among the common ones. `RUNNING.option(...)` takes the same
arguments, and lists it in that section.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


class Section:
    def __init__(self, title: str) -> None:
        self.title = title

    def option(self, *names: str, **settings: Any) -> Callable[[F], F]:
        return click.option(*names, cls=_SectionOption, section=self, **settings)


COMMON = Section("Common options")
SELECTING = Section("Selecting tests")
CHECKING = Section("What to check")
RUNNING = Section("Running tests")
BUILDING = Section("Building")
CI = Section("CI and baselines")
FOLDERS = Section("Folders")
_ORDER = (COMMON, SELECTING, CHECKING, RUNNING, BUILDING, CI, FOLDERS)
_WIDEST_NAME = 26  # a wider one gets a line to itself


class _SectionOption(click.Option):
    def __init__(self, *arguments: Any, section: Section, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.section = section


class SectionedCommand(click.Command):
    """A command with its options in sections. Its `epilog` holds the examples."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows: dict[Section, list[tuple[str, str]]] = {section: [] for section in _ORDER}
        for option in self.get_params(ctx):
            row = option.get_help_record(ctx) if isinstance(option, click.Option) else None
            if row:
                rows[option.section if isinstance(option, _SectionOption) else COMMON].append(row)
        used = [section for section in _ORDER if rows[section]]
        width = max(len(name) for section in used for name, _ in rows[section] if len(name) <= _WIDEST_NAME)
        for section in used:
            with formatter.section(section.title if len(used) > 1 else "Options"):
                formatter.write_dl([(name.ljust(width), text) for name, text in rows[section]], col_max=width)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Print the examples as they are written. Click would indent them and wrap them."""
        formatter.write_paragraph()
        formatter.write((self.epilog or "").removeprefix("\b\n"))


class SectionedGroup(SectionedCommand, click.Group):
    command_class = SectionedCommand

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        super().format_options(ctx, formatter)
