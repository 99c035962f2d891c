"""`sanrig test --list`."""

import tempfile
import threading
from pathlib import Path

from sanrig.errors import CannotVouch
from sanrig.pipeline import stages
from sanrig.pipeline.commands import aside, preparations, session
from sanrig.project.builder import cache_dir
from sanrig.project.kinds import identify
from sanrig.settings import Request


def list_tests(request: Request, compile: bool = True) -> list[str]:
    project, ids = identify(request.directory, request.settings), list[str]()
    with session(request, aside), tempfile.TemporaryDirectory(dir=cache_dir(request)) as logs:
        for prepare in preparations(request, project, aside, compile):
            prepared = prepare()
            found = stages.discover(prepared, stages.open_executor(prepared, Path(logs), threading.Event()))
            if found.python:
                found.python.server.close()
            ids += (test.id for suite in stages.choose(found.suites, prepared) for test in suite.tests)
    if not ids:
        raise CannotVouch("No test matches the selection.", "Run without --list to see why.")
    return list(dict.fromkeys(ids))
