"""All that is particular to pytest."""
