"""Watches running processes for what piles up. docs/growth.md explains the method."""
