"""What the user asks for: settings files, profiles and options."""

from sanrig.settings.loading import load
from sanrig.settings.profiles import resolve_profile
from sanrig.settings.request import Partition, Request
from sanrig.settings.schema import Settings

__all__ = ["Partition", "Request", "Settings", "load", "resolve_profile"]
