"""`sanrig test --list`."""

import tempfile
import threading
from pathlib import Path

from sanrig.build.search.identify import identify
from sanrig.build.workspace import cache_dir
from sanrig.core.errors import CannotVouch
from sanrig.settings import Request
from sanrig.stages import testing
from sanrig.stages.discovery import discover
from sanrig.stages.history_file import load_history
from sanrig.stages.runs import aside, preparations, session


def list_tests(request: Request, compile: bool = True) -> list[str]:
    project, ids = identify(request.directory, request.settings), list[str]()
    with session(request, aside), tempfile.TemporaryDirectory(dir=cache_dir(request)) as logs:
        for prepare in preparations(request, project, aside, compile):
            executor = testing.open_executor(prepare(), Path(logs), threading.Event())
            context, found = executor.context, discover(executor)
            found.close()
            suites = testing.choose(found.suites, context, load_history(request, context.build.tree))
            ids += (test.id for suite in suites for test in suite.tests)
    if not ids:
        raise CannotVouch("No test matches the selection.", "Run without --list to see why.")
    return list(dict.fromkeys(ids))
