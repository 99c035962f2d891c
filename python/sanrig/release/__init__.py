"""Audits release binaries, and keeps their symbols."""
