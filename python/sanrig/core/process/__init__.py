"""Starting programs, watching them, and leaving none behind."""

from sanrig.core.process.children import Child, Command, capture, spawn, spawn_on_terminal
from sanrig.core.process.supervision import supervise

__all__ = ["Child", "Command", "capture", "spawn", "spawn_on_terminal", "supervise"]
