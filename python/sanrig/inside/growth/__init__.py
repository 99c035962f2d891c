"""Reads and judges the counts that `tracer/` keeps. sanrig does so from outside, and the pytest worker for itself."""
