"""Keeps gtest_discover_tests quick for programs with thousands of cases.

Since 4.2, CMake parses a suite's whole JSON listing again for each case in it. Its older reader of the text listing
is linear, so the scripts that CMake generates in the build folder are made to use that one for a long listing.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from sanrig.build.systems.cmake import driver
from sanrig.build.tree import Tree
from sanrig.core import files

_CALL = "gtest_discover_tests_impl("
_OVERRIDE = """\
if(COMMAND parse_tests_from_json AND COMMAND parse_tests_from_output)
  macro(parse_tests_from_json listing callback)
    file(SIZE "${listing}" sanrig_listing_size)
    if(sanrig_listing_size GREATER 200000)
      parse_tests_from_output(${callback})
    else()
      _parse_tests_from_json("${listing}" ${callback})
    endif()
  endmacro()
endif()
"""
# ctest may include several of the scripts, and a second definition would call itself.
_ONCE = f"if(NOT COMMAND _parse_tests_from_json)\n{_OVERRIDE}endif()\n"


def speed_up(tree: Tree, env: Mapping[str, str]) -> None:
    """Patch the generated discovery scripts. Call it just before the build."""
    if _scripts(tree):
        driver.regenerate(tree, env)  # or the build would, and write the scripts anew
    for script in map(Path, _scripts(tree)):
        text = os.fsdecode(script.read_bytes()) if script.is_file() else ""
        if _CALL in text and _ONCE not in text:
            files.write_text(script, text.replace(_CALL, _ONCE + _CALL, 1))


def _scripts(tree: Tree) -> list[str]:
    def find() -> list[str]:
        return [str(path) for path in tree.native.rglob("*_discovery.cmake")]

    return list(files.cached(tree.state("gtest-discovery"), files.signature(driver.plan_file(tree)), find))
