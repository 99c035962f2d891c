"""The project's source files, and the copies of them in which some builds run."""
