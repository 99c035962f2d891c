"""Starts sanrig's hook in interpreters outside its own environment. A copy of this file is put on PYTHONPATH."""

import importlib
import os
import sys
from importlib.machinery import PathFinder


def _run_hidden_one() -> None:
    """Run the interpreter's own sitecustomize, which this one hides."""
    here = os.path.dirname(os.path.abspath(__file__))
    spec = PathFinder.find_spec("sitecustomize", [folder for folder in sys.path if os.path.abspath(folder) != here])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


importlib.import_module("sanrig_inside.bootstrap").start()
_run_hidden_one()
