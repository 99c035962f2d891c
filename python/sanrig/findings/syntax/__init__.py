"""Reads C and C++ sources, to tell which function owns a block."""
