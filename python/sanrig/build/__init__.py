"""Builds a project with sanrig's flags."""
