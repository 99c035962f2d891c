"""Valgrind's Memcheck."""
