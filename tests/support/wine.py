"""A Wine prefix that the tests of one process share, and the Windows programs that .ci/platforms.sh installs."""

import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

from support import needs

TOOLS = Path(os.environ.get("SANRIG_PLATFORM_TOOLS", "absent"))
WINDOWS_PYTHON = TOOLS / "windows"
COMPILER_RT = WINDOWS_PYTHON / "lib/clang/22/lib/windows"

needs_wine = needs("x86_64-w64-mingw32-g++-posix", "wine", "wineserver")
needs_windows_tools = pytest.mark.skipif(not COMPILER_RT.is_dir(), reason="needs 'source .ci/platforms.sh'")


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


@cache
def shared_prefix(config):
    return new_prefix(config)


def new_prefix(config):
    """Its variables. With the server kept running, a program starts in milliseconds."""
    prefix = tempfile.mkdtemp(prefix="sanrig-wine-")
    # These would show dialogs. winebus would poll for game controllers for as long as the prefix is up.
    disabled = "winedbg.exe,winemenubuilder.exe,mscoree,mshtml,winebus.sys=d"
    variables = {"WINEPREFIX": prefix, "WINEDEBUG": "-all", "WINEDLLOVERRIDES": disabled}

    def call(*command, check=True):
        nothing = subprocess.DEVNULL
        subprocess.run(command, env=os.environ | variables, stdin=nothing, stdout=nothing, stderr=nothing, check=check)

    def remove():
        call("wineserver", "--kill", check=False)
        call("wineserver", "--wait", check=False)
        shutil.rmtree(prefix)

    config.add_cleanup(remove)
    call("wineserver", "--persistent")
    call("wine", "wineboot", "--init")
    call("wine", "winecfg", "-v", "win10")
    return variables
