"""The logs that a test process leaves, and their parsers."""
