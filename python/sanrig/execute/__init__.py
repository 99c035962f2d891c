"""Starts and watches the processes that the engine asks for."""
