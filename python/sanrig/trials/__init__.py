"""Fault injection: a survey lists the call sites that passing tests reach, and each trial injects a fault at one."""
