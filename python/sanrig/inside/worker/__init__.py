"""The process that runs Python tests."""
