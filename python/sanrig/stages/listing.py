"""`sanrig test --list`."""

import tempfile
import threading
from pathlib import Path

from sanrig.build.project import identify
from sanrig.build.workspace import cache_dir
from sanrig.core.errors import CannotVouch
from sanrig.settings import Request
from sanrig.stages import testing
from sanrig.stages.runs import aside, preparations, session


def list_tests(request: Request, compile: bool = True) -> list[str]:
    project, ids = identify(request.directory, request.settings), list[str]()
    with session(request, aside), tempfile.TemporaryDirectory(dir=cache_dir(request)) as logs:
        for prepare in preparations(request, project, aside, compile):
            prepared = prepare()
            found = testing.discover(prepared, testing.open_executor(prepared, Path(logs), threading.Event()))
            if found.python:
                found.python.server.close()
            ids += (test.id for suite in testing.choose(found.suites, prepared) for test in suite.tests)
    if not ids:
        raise CannotVouch("No test matches the selection.", "Run without --list to see why.")
    return list(dict.fromkeys(ids))
