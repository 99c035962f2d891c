"""Watches running processes for growth in memory, descriptors and threads. docs/growth.md explains the method."""
