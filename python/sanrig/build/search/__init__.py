"""Finds the project in a folder, a way to build it that has tests, and the tests that no runner knows."""
