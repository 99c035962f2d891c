"""A test that compiles or links something gets the build's compilers, so that it can use the instrumented libraries."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from sanrig.build.tree import Tree
from sanrig.core import files
from sanrig.frameworks.suite import Rules, Suite
from sanrig.inside.launcher.main import OWN_WARNINGS

_FOR_COMPILERS = re.compile(r"CC|CXX|CUDAHOSTCXX|CMAKE_\w+_LAUNCHER|CMAKE_POLICY_VERSION_MINIMUM|CCACHE_EXTRAFILES")


def note_compilers(tree: Tree, env: Mapping[str, str]) -> None:
    variables = {name: value for name, value in env.items() if _FOR_COMPILERS.fullmatch(name)}
    if files.recall(_note(tree), "") != variables:
        files.remember(_note(tree), "", variables)


def with_compilers(suites: Sequence[Suite], tree: Tree) -> list[Suite]:
    """Give each suite the build's compiler variables. A test's own variables win."""
    variables = files.recall(_note(tree), "")
    if not variables:
        return list(suites)

    @cache
    def extended(rules: Rules) -> Rules:
        own = dict(rules.environment)
        path = os.pathsep.join([str(tree.path / "bin"), own.get("PATH") or os.environ.get("PATH", os.defpath)])
        return replace(rules, environment=tuple((variables | {OWN_WARNINGS: "1"} | own | {"PATH": path}).items()))

    return [replace(suite, rules=extended(suite.rules)) for suite in suites]


def _note(tree: Tree) -> Path:
    """Return the file of those variables. It lies where an archive takes it along."""
    return tree.inside / "compilers.json"
