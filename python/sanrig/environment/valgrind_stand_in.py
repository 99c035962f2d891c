"""Lets a Makefile or a script that starts its tests under Valgrind run them without it.

Valgrind cannot run code that has a sanitizer, which takes over its job.
"""

import shlex
import shutil
from collections.abc import Iterator, Mapping

from sanrig.build.result import Build
from sanrig.checkers.logs.log_files import VALGRIND_SKIPPED
from sanrig.core import files
from sanrig.environment.run_env import EnvVariable

_SCRIPT = """#!/bin/sh
options=0
for word; do
  case $word in
    -*) options=$((options + 1)) ;;
    *) [ -d "$SANRIG_LOGS" ] && : > "$SANRIG_LOGS/{marker}"; shift $options; exec "$@" ;;
  esac
done
exec {real} "$@"
"""


def stand_in_entries(build: Build, inherited: Mapping[str, str]) -> Iterator[EnvVariable]:
    """Yield the variables for that. Where Valgrind is absent, a stand-in would turn on tests that need the real one."""
    folder = build.tree.inside / "without-valgrind"
    real = shutil.which("valgrind", path=inherited.get("PATH"))
    if not (real and build.toolchain.platform.runs_own_code and build.toolchain.runtime(build.profile.sanitizers)):
        return
    files.write_executable(folder / "valgrind", _SCRIPT.format(marker=VALGRIND_SKIPPED, real=shlex.quote(real)))
    yield EnvVariable("PATH", str(folder), ("has a 'valgrind' that only starts the program, as the real one cannot",))
    if "USE_VALGRIND" not in inherited:
        yield EnvVariable("USE_VALGRIND", "0", ("for test scripts that would read Valgrind's log",))
