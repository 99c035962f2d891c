"""Turns addresses into functions and lines."""
