"""Inspects test processes that make no progress: what each thread waits for, and whether anything can wake it."""
