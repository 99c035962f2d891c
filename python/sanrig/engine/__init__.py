"""Decides what to run next, and which test is to blame for what. It touches no file, process or clock."""
