"""`--help` of every command."""

import re
import shlex
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from sanrig.commands import COMMANDS, sanrig

PATHS = [(), *((name,) for name in COMMANDS), ("symbols", "split"), ("symbols", "symbolize")]


def help_of(*path):
    result = CliRunner().invoke(sanrig, [*path, "--help"], prog_name="sanrig")
    assert result.exit_code == 0, result.output
    return result.output


def command_at(words):
    command = sanrig
    for word in words:
        if isinstance(command, click.Group):
            command = command.get_command(None, word)
    return command


@pytest.mark.parametrize("path", PATHS, ids=" ".join)
def test_each_option_is_listed_once_and_examples_come_last(path):
    listing, _, examples = help_of(*path).partition("\nExamples:\n")
    shown = [option for option in command_at(path).params if isinstance(option, click.Option) and not option.hidden]
    assert len(re.findall(r"(?m)^  -", listing)) == len(shown) + 1  # and --help
    assert all(line.startswith("  ") for line in examples.splitlines())

    calls = re.findall(r"(?<!')sanrig ([^)\n]*?)(?:  |\)|$)", examples, re.MULTILINE)
    assert calls
    for call in calls:
        words = shlex.split(call.partition(" -- ")[0])
        known = {name for option in command_at(words).params for name in option.opts} | {"--help"}
        assert {word for word in words if word.startswith("-")} <= known, call


def test_the_options_of_test_are_grouped_with_the_common_ones_first():
    sections = dict(re.findall(r"(?m)^(\w[\w ]*):\n((?:  .*\n)+)", help_of("test")))
    assert next(iter(sections)) == "Common options"
    assert {"-p", "-D", "-k"} <= set(re.findall(r"(?m)^  (-\w)", sections["Common options"]))
    assert "--partition" in sections["CI and baselines"]


def test_the_list_of_commands_imports_none_of_them():
    script = "import sys, sanrig.commands as c; c.sanrig(['--help'], standalone_mode=False); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert set(COMMANDS) <= set(re.findall(r"(?m)^  (\w+)  ", output))
    assert not {f"sanrig.commands.{name}" for name in COMMANDS} & set(output.split())
