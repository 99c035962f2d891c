"""The leak checks inside a Python process. docs/leaks.md explains the method."""
