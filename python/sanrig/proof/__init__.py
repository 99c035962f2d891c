"""Proves that the host can find bugs, and that the code which ran was instrumented."""
