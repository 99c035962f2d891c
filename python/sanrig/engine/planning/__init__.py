"""Selects the tests, and divides them among machines, shards and workers."""
