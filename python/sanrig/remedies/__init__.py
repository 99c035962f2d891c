"""What to do about a correct program that a checker breaks. docs/remedies.md describes it."""
