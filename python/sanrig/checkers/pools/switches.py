"""The variables that make a well-known library take each block from malloc, and not from a pool of its own."""

from sanrig.checkers.options import Option

POOL_SWITCHES = (
    Option("G_SLICE", "always-malloc", "turns off the slice allocator of GLib before 2.76"),
    Option("GLIBCXX_FORCE_NEW", "1", "turns off libstdc++'s __pool_alloc and __mt_alloc"),
    Option("NSS_DISABLE_ARENA_FREE_LIST", "1", "keeps NSS from reusing freed arenas"),
    Option("USE_ZEND_ALLOC", "0", "turns off PHP's memory manager"),
)
