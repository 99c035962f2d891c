"""Keeps Wine running for as long as sanrig does.

Left alone, the first test would start Wine's server as its own child. It would then pay for the start, share its
output with Wine's services, and take every other test down with it when it is killed.
"""

import atexit
import os
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from sanrig.core.errors import CannotVouch
from sanrig.toolchain import Toolchain

START_SECONDS = 600  # the first start fills the prefix
_READY = b"sanrig-is-ready"
_shells: dict[str, subprocess.Popen[bytes]] = {}


def keep_running(toolchain: Toolchain) -> None:
    """Start an idle shell. It ends when its input closes, even if sanrig is killed, and Wine's server follows."""
    prefix = toolchain.emulator_env["WINEPREFIX"]
    if prefix in _shells and _shells[prefix].poll() is None:
        return
    argv = (*toolchain.emulator, "cmd", "/q", "/k", "echo", _READY.decode())
    env = os.environ | toolchain.emulator_env
    pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
    hint = "Install Wine (wine and wine64 on Debian), or correct CMAKE_CROSSCOMPILING_EMULATOR."
    try:
        Path(prefix).mkdir(parents=True, exist_ok=True)
        shell = subprocess.Popen(argv, env=env, stdin=pipe, stdout=pipe, stderr=nothing, start_new_session=True)
    except OSError as error:
        raise CannotVouch(f"Cannot start {argv[0]}: {error.strerror}: {error.filename}.", hint) from error
    _shells[prefix] = shell
    if not _answers(shell):
        raise CannotVouch(
            f"Wine does not start in {prefix}.", f"Run 'wine cmd' with that WINEPREFIX to see why. {hint}"
        )


def _answers(shell: subprocess.Popen[bytes]) -> bool:
    heard = threading.Event()

    def listen() -> None:
        if any(_READY in line for line in shell.stdout or ()):
            heard.set()

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    listener.join(START_SECONDS)
    return heard.is_set()


@atexit.register
def release() -> None:
    while _shells:
        shell = _shells.popitem()[1]
        with suppress(OSError):
            if shell.stdin:
                shell.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            shell.wait(5)
