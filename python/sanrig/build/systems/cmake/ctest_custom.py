"""The commands that CTestCustom.cmake puts before and after the tests. They become a fixture of every test."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sanrig.build.tools import tool
from sanrig.build.tree import Tree
from sanrig.core import files
from sanrig.core.errors import CannotVouch
from sanrig.core.process import Command, capture
from sanrig.frameworks.suite import Rules, Suite, Test

_FIXTURE = frozenset({"CTestCustom.cmake"})
_HOOKS = {
    "CTEST_CUSTOM_PRE_TEST": Rules(fixtures_setup=_FIXTURE),
    "CTEST_CUSTOM_POST_TEST": Rules(fixtures_cleanup=_FIXTURE),
}
_PRINT = 'foreach(command IN LISTS {0})\n  message("{0} ${{command}}")\nendforeach()\n'


def with_hooks(suites: Sequence[Suite], tree: Tree) -> list[Suite]:
    commands = _commands(tree) if suites else []
    if not commands:
        return list(suites)
    hooks: list[Suite] = []
    for number, (variable, command) in enumerate(commands, start=1):
        is_unique = [variable for variable, _ in commands].count(variable) == 1
        name = variable if is_unique else f"{variable}#{number}"
        rules = replace(_HOOKS[variable], after=frozenset(hook.name for hook in hooks))
        hooks.append(Suite(name, (Test(name),), _words(command), tree.native, rules))
    tests = (replace(s, rules=replace(s.rules, fixtures_required=s.rules.fixtures_required | _FIXTURE)) for s in suites)
    return [*(h for h in hooks if h.rules.fixtures_setup), *tests, *(h for h in hooks if h.rules.fixtures_cleanup)]


def _words(command: str) -> tuple[str, ...]:
    """Split a command into arguments as CTest does, which lets a quote stay open to the end."""
    for closing in ("", "'", '"'):
        with suppress(ValueError):
            return tuple(shlex.split(command + closing))
    return tuple(command.split())


def _commands(tree: Tree) -> list[tuple[str, str]]:
    paths = (tree.native / name for name in ("CTestCustom.cmake", "CTestCustom.ctest"))
    custom = next(filter(Path.is_file, paths), None)
    if not custom:
        return []
    script = tree.path / "ctest-custom.cmake"
    files.update_text(script, f"include([==[{custom}]==])\n" + "".join(map(_PRINT.format, _HOOKS)))
    done = capture(Command((tool("cmake"), "-P", str(script)), tree.native))
    if done.returncode and any(name.encode() in custom.read_bytes() for name in _HOOKS):
        message = f"{custom.name} has commands to run around the tests, and cannot be read:\n{done.stderr.strip()}"
        raise CannotVouch(message, "Correct the file, or let ctest run the tests with --test-command ctest.")
    pairs = (line.partition(" ") for line in done.stderr.splitlines())
    return [(variable, command) for variable, _, command in pairs if variable in _HOOKS and command.strip()]
