"""Catch2 and doctest cases are listed, sharded and blamed, whatever their names."""

import os
import shutil

import pytest

from support import PROJECTS, needs_header

CATCH2_V3 = os.environ.get("SANRIG_TESTS_CATCH2_V3", "")
OVERFLOWS = 'whole::commas, [brackets] and "quotes"'
PASSING = ("plain", "star*", "~tilde é", "#hash", "-dash?", "last, of all")
EXPECTED = {
    **{f"whole::{name}": "passed" for name in PASSING},
    "one:plain": "passed",
    "one:last, of all": "passed",
    "one:star leaks": "finding",
    OVERFLOWS: "finding",
    "whole::star leaks": "finding",
    "whole::<tags> & back\\slash": "failed",
}


@pytest.mark.parametrize(
    ("name", "options", "more"),
    [
        pytest.param("catch2", [], {}, marks=[needs_header("catch2/catch.hpp", "catch2"), pytest.mark.slow], id="v2"),
        pytest.param(
            "catch2",
            ["-D", f"Catch2_DIR={CATCH2_V3}/lib/cmake/Catch2"],
            {},
            marks=pytest.mark.skipif(not CATCH2_V3, reason="needs Catch2 v3's prefix in SANRIG_TESTS_CATCH2_V3"),
            id="v3",
        ),
        pytest.param(
            "doctest",
            [],
            {"whole::twin": "passed", "whole::twin#2": "failed"},
            marks=needs_header("doctest/doctest.h", "doctest-dev"),
            id="doctest",
        ),
    ],
)
def test_each_case_gets_its_own_verdict(project, name, options, more):
    shutil.copy(PROJECTS / "catch2" / "named.h", project.copy(name).path)
    project.write({"sanrig.toml": '[profile.asan]\noptimize = "0"'})  # the frameworks compile much faster so
    for isolate in ("shard", "test"):
        run = project.test(*options, "--isolate", isolate).expect(3)
        assert run.statuses == EXPECTED | more
        assert run.blamed == {
            ("heap-buffer-overflow", "overflow", OVERFLOWS),
            ("leak", "lose", "one:star leaks", "whole::star leaks"),
        }
    assert "2 == 3" in run.test("whole::<tags> & back\\slash")["output"]
    assert project.shell(run.findings[0]["reproduce"]) == 3
