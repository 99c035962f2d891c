"""Checks that release binaries are hardened, and carry nothing from a test build."""

from sanrig.release.audit.check import Audit, Violation, audit
from sanrig.release.audit.render import render, render_json, render_rules
from sanrig.release.audit.rules import RULES, AuditRule
from sanrig.release.audit.waivers import Waiver, parse_waivers

__all__ = [
    "RULES",
    "Audit",
    "AuditRule",
    "Violation",
    "Waiver",
    "audit",
    "parse_waivers",
    "render",
    "render_json",
    "render_rules",
]
