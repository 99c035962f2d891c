"""The binaries inside the cmake, ninja and uv wheels. Their Python wrappers would add a start-up to each call."""

import shutil
import sys
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from sanrig.core.errors import CannotVouch


@cache
def tool(name: str) -> str:
    spec = find_spec("cmake")
    wheel = [str(Path(folder, "data", "bin")) for folder in (spec and spec.submodule_search_locations) or ()]
    for folder in (*wheel, sysconfig.get_path("scripts"), str(Path(sys.executable).parent), None):
        if path := shutil.which(name, path=folder):
            return path
    raise CannotVouch(f"{name} was not found.", "Install sanrig again, with its dependencies.")
