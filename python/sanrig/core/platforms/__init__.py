"""What differs between operating systems. Other code asks a `Platform` what it has, and never for its name.

`HOST` is where sanrig runs. `Toolchain.platform` is where the project's programs run.
"""

import sys

from sanrig.core.platforms.facts import Loader, Platform
from sanrig.core.platforms.linux import LINUX
from sanrig.core.platforms.macos import MACOS
from sanrig.core.platforms.windows import WINDOWS

PLATFORMS = {platform.name: platform for platform in (LINUX, MACOS, WINDOWS)}
HOST = next((platform for platform in PLATFORMS.values() if platform.python_name == sys.platform), LINUX)

__all__ = ["HOST", "PLATFORMS", "Loader", "Platform"]
