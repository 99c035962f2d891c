"""The names of types and attributes. A traced program imports this too, so it has to stay light."""

import sys


def forget_attribute_names() -> None:
    """Empty the interpreter's cache of recent look-ups, which holds up to 4,096 names."""
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()


def name_of(kind: type) -> str:
    return f"{getattr(kind, '__module__', '')}.{kind.__qualname__}".removeprefix("builtins.")
