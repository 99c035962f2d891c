"""Turns the reports that a process logged into findings: symbolized, located and identified."""
