"""Linux, with glibc."""

from sanrig.core.platforms.facts import Loader, Platform

LINUX = Platform(
    name="linux",
    title="Linux",
    python_name="linux",
    loader=Loader("LD_PRELOAD", "LD_LIBRARY_PATH"),
    has_leak_sanitizer=True,
    runs_own_code=True,
    has_proc=True,
)
