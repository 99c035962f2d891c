"""Starts the worker: `python -m sanrig_inside [JOB.json]`."""

import os
import sys

from . import config

first_folder = config.host().first_folder
if first_folder is not None:  # as the user's own command would have it, for `sanrig leaks`
    sys.path[: not getattr(sys.flags, "safe_path", False)] = [first_folder]
else:  # last, not first as under `python -m`: folders such as cmake/ and build.py must not hide installed packages
    sys.path.append(sys.path.pop(0) if os.path.samefile(sys.path[0] or ".", ".") else os.getcwd())

if __name__ == "__main__":
    if config.host().script:
        from .worker.script_worker import main
    else:
        from .worker.pytest_worker import main
    sys.exit(main())
