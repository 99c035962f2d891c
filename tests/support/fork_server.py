"""Starts sanrig by forking a process that has imported it, since the imports are most of a short run.

Run as a script, this file is that process. The child is a whole `sanrig` command, with its own arguments, environment,
folder and output.
"""

import atexit
import gc
import itertools
import json
import os
import pkgutil
import re
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from importlib import import_module

_READ_AT_START = re.compile(r"PYTHON.*|LD_.*|LANG|LC_.*|HOME")  # by the loader or the interpreter
_LIBRARIES = ("ctypes", "psutil", "tomllib", "tree_sitter", "zipfile", "packaging.metadata", "packaging.requirements")
_MESSAGE_SIZE = 1 << 20
# Each has its own hash seed, so a result that depends on the order of a set still differs from one run to the next.
_turns = itertools.cycle(range(2))


def can_fork(env, usual_env):
    return sys.platform == "linux" and _read_at_start(env) == _read_at_start(usual_env)


def _read_at_start(env):
    return tuple(sorted(item for item in env.items() if _READ_AT_START.fullmatch(item[0])))


@cache
def _server(_number, variables):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    argv = [sys.executable, "-P", __file__, str(theirs.fileno())]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with theirs:
        process = subprocess.Popen(argv, env=dict(variables), cwd="/", pass_fds=[theirs.fileno()], **pipes)
    assert ours.recv(1), process.stdout.read().decode()
    atexit.register(process.communicate)
    atexit.register(ours.close)
    return ours


class Forked:
    """What `Project.finish` uses of `subprocess.Popen`."""

    def __init__(self, arguments, folder, env):
        self._server, self.returncode = _server(next(_turns), _read_at_start(env)), None
        request = {"arguments": arguments, "folder": str(folder), "env": env}
        self._output, writer = os.pipe()
        socket.send_fds(self._server, [json.dumps(request).encode()], [writer])
        os.close(writer)

    def communicate(self, timeout):
        pid, deadline, chunks = int(self._server.recv(32)), time.monotonic() + timeout, []
        try:
            while select.select([self._output], [], [], max(0, deadline - time.monotonic()))[0]:
                chunks.append(os.read(self._output, 1 << 16))
                if not chunks[-1]:
                    return b"".join(chunks).decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n"), None
            raise subprocess.TimeoutExpired("sanrig", timeout, b"".join(chunks))
        except BaseException:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            raise
        finally:
            os.close(self._output)
            self.returncode = int(self._server.recv(32))


def _import_sanrig():
    import sanrig

    for module in pkgutil.walk_packages(sanrig.__path__, "sanrig."):
        if not re.search(r"\.inside\b|__main__|windows|dbghelp", module.name):
            import_module(module.name)
    for name in _LIBRARIES:
        import_module(name)
    gc.freeze()


def _serve(client):
    """Return in a child, with its request. The server itself exits when the client does."""
    client.send(b"!")
    while True:
        message, descriptors, _, _ = socket.recv_fds(client, _MESSAGE_SIZE, 1)
        if not message:
            sys.exit()
        if (pid := os.fork()) == 0:
            client.close()
            return json.loads(message), descriptors[0]
        os.close(descriptors[0])
        client.send(b"%d" % pid)
        client.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _become_sanrig(request, output):
    from sanrig.commands import main

    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv = ["sanrig", *request["arguments"]]
    main()


if __name__ == "__main__":
    _import_sanrig()
    _become_sanrig(*_serve(socket.socket(fileno=int(sys.argv[1]))))
