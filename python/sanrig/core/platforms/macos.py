"""macOS. See dyld(1) and dsymutil(1)."""

from sanrig.core.platforms.facts import Loader, Platform

MACOS = Platform(
    name="darwin",
    title="macOS",
    python_name="darwin",
    loader=Loader("DYLD_INSERT_LIBRARIES", "DYLD_LIBRARY_PATH"),
    uses_dsyms=True,
    signs_binaries=True,
    module_link_flags="-bundle -undefined dynamic_lookup",
)
