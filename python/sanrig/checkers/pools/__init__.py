"""Checks the slots of a project's own arenas and pools. `inside/pools/` is the part that runs in the tests."""
