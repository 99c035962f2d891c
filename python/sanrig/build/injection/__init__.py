"""Puts sanrig's flags, and its own code, into a build."""
