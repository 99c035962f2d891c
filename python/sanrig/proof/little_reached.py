"""Notices when the tests can reach only a small part of the code, which a clean run would otherwise hide.

It follows the symbols from the programs that ran through the objects, so it costs the tests nothing. A file counts as
reached if any of its symbols is used, which makes the figure an upper bound.
"""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from sanrig.build import freshness
from sanrig.build.project import is_side_folder
from sanrig.build.result import Build
from sanrig.build.steps import Steps
from sanrig.checkers.logs.processes import read_processes
from sanrig.core import files
from sanrig.core.process import Command, capture
from sanrig.findings.roles import is_named_as_test_file

LITTLE = 0.25
FEWEST_FILES = 4
MOST_OBJECTS = 2000  # for one call of nm


def little_reached(build: Build, folders: Iterable[Path], tests: Sequence[str]) -> str:
    """Say what the tests leave out, if that is most of the code. `folders` are the logs of a run of all `tests`."""
    if build.installed or build.profile.coverage or not build.toolchain.platform.runs_own_code:
        return ""
    freshness.catch_up(build.tree)
    key = files.digest(files.signature(build.tree.state("steps")), tests)
    return str(files.cached(build.tree.state("reach"), key, lambda: [_describe(build, folders)])[0])


def _describe(build: Build, folders: Iterable[Path]) -> str:
    steps = Steps.load(build.tree)
    sources = {
        os.path.realpath(output): inputs[0]
        for output, inputs in steps.compiled.items()
        if inputs and output not in steps.linked and os.path.isfile(output) and os.path.isfile(inputs[0])
    }
    if not FEWEST_FILES <= len(sources) <= MOST_OBJECTS or not shutil.which("nm"):
        return ""
    processes = (process for folder in folders for process in read_processes(folder).values())
    started = {os.path.basename(each.invocation.program).removeprefix("lt-") for each in processes if each.invocation}
    links = (inputs for output, inputs in steps.linked.items() if os.path.basename(output) in started)
    roots = [
        os.path.realpath(path) for inputs in links for path in inputs if not path.endswith(".a") and ".so" not in path
    ]
    roots = [path for path in roots if not os.path.basename(path).startswith("_sanrig_")]
    if not roots or not sources.keys() >= set(roots):  # as when one call both compiles and links
        return ""
    definers, uses = _symbols(list(sources))
    reached = list(dict.fromkeys(roots))
    seen = set(reached)
    for name in reached:
        more = {other for symbol in uses[name] for other in definers[symbol]} - seen
        seen |= more
        reached += more
    if any("dlopen" in uses[name] for name in reached):
        return ""
    own = {source for name, source in sources.items() if name not in definers["main"] and _is_product(source, build)}
    used = own & {sources[name] for name in reached}
    share = sum(map(os.path.getsize, used)) / max(1, sum(map(os.path.getsize, own)))
    if len(own) < FEWEST_FILES or share >= LITTLE:
        return ""
    amount = f"{len(used)} of its {len(own)} source files, or {share:.0%} by size"
    return f"Most of the code: the test programs call into only {amount}. --coverage lists what never ran."


def _symbols(objects: Sequence[str]) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """Return the objects that define each symbol, and the symbols that each object uses."""
    definers: dict[str, set[str]] = defaultdict(set)
    uses: dict[str, set[str]] = defaultdict(set)
    for line in capture(
        Command(("nm", "--extern-only", "--portability", "--print-file-name", *objects))
    ).stdout.splitlines():
        name, _, entry = line.rpartition(": ")
        symbol, kind, *_ = [*entry.split(), "", ""]
        if kind == "U":
            uses[name].add(symbol)
        else:
            definers[symbol].add(name)
    return definers, uses


def _is_product(source: str, build: Build) -> bool:
    """Whether it is the project's own code, and neither a test nor an example."""
    top = build.tree.native if build.project.is_built_in_a_copy else build.project.directory
    path = Path(os.path.relpath(os.path.realpath(source), top.resolve()))
    is_inside = not any(part.startswith(".") for part in path.parts)
    return is_inside and not is_named_as_test_file(path.as_posix()) and not any(map(is_side_folder, path.parents))
