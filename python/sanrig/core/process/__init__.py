"""Starting programs, watching them, and leaving none behind."""

from sanrig.core.process.children import Child, Command, capture, spawn, spawn_on_terminal
from sanrig.core.process.supervision import Exit, Stop, supervise

__all__ = ["Child", "Command", "Exit", "Stop", "capture", "spawn", "spawn_on_terminal", "supervise"]
