"""Workarounds for a correct program that a checker breaks. docs/remedies.md describes them."""
