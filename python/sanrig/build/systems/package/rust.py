"""Builds the Rust in a package with symbols, and with ASan where the installed rustc can."""

import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from sanrig.build.tree import Tree
from sanrig.core import files
from sanrig.core.platforms import HOST
from sanrig.core.process import Command, capture
from sanrig.core.profile import Profile
from sanrig.toolchain import Toolchain

_SYMBOLS = ("-Cdebuginfo=2", "-Cstrip=none", "-Cforce-frame-pointers=yes")
# The runtime is the C compiler's, which the rest of the process uses. These options are not stable yet, and
# RUSTC_BOOTSTRAP unlocks them. Only rustc sees that variable: a build script would take it for a nightly compiler.
_ASAN = ("-Zsanitizer=address", "-Zexternal-clangrt")
_PROBE = '#[no_mangle] pub unsafe extern "C" fn peek(p: *const u8) -> u8 { *p }'
# With a target named, cargo tells the package's code from build scripts and macros, which run uninstrumented.
_WRAPPER = """\
#!/bin/sh
case " $* " in
  *" --print"*) ;;
  *" --target "*) exec env {variables} "$@" {flags} ;;
esac
exec "$@"
"""


def cargo_variables(tree: Tree, profile: Profile, toolchain: Toolchain, source: Path) -> dict[str, str]:
    """Return the environment variables for cargo. `source` matters because rustup chooses the compiler by folder."""
    variables = {"CARGO_TARGET_DIR": str(tree.path / "cargo")}
    rustc = shutil.which(os.environ.get("RUSTC", "rustc"))
    version = capture(Command((rustc, "-vV"), source)).stdout if rustc else ""
    host = re.search(r"(?m)^host: (\S+)", version)
    if not rustc or not host or not HOST.has_shell_scripts:
        return variables
    runtime = toolchain.libraries.get("address") if "address" in profile.sanitizers else None
    flags, unlock = list(_SYMBOLS), ""
    if runtime and toolchain.platform.runs_own_code:
        asan = [*_ASAN, f"-Clink-arg={runtime}"]
        if files.cached(tree.state("rust"), files.digest(version, asan), lambda: _links(rustc, asan, tree, source)):
            flags, unlock = [*flags, *asan], "RUSTC_BOOTSTRAP=1"
    wrapper = tree.path / "bin" / "wrap-rustc"
    files.write_executable(wrapper, _WRAPPER.format(variables=unlock, flags=shlex.join(flags)))
    return variables | {
        "RUSTC_WRAPPER": str(wrapper),
        "CARGO_BUILD_TARGET": os.environ.get("CARGO_BUILD_TARGET", host[1]),
        "CARGO_PROFILE_RELEASE_LTO": "false",
        "CARGO_PROFILE_RELEASE_OPT_LEVEL": profile.optimize.replace("g", "1"),
    }


def _links(rustc: str, flags: list[str], tree: Tree, source: Path) -> bool:
    """Return whether rustc takes the flags, and the runtime has all that its instrumentation calls."""
    with tempfile.TemporaryDirectory(dir=tree.path) as folder:
        probe = Path(folder, "probe.rs")
        probe.write_text(_PROBE)
        argv = (rustc, "--crate-type=cdylib", "-Clink-arg=-Wl,--no-undefined", *flags, str(probe), "--out-dir", folder)
        return not capture(Command(argv, source, {**os.environ, "RUSTC_BOOTSTRAP": "1"})).returncode
