"""A release wheel that is fit to ship: stripped, audited, and with its symbols kept."""

from pathlib import Path

from sanrig.build.result import Build
from sanrig.core.errors import UsageError
from sanrig.release.audit import Audit, audit
from sanrig.release.symbols import Store, split_wheel
from sanrig.settings import Settings


def ship_wheel(build: Build, settings: Settings, folder: Path) -> tuple[Path, Audit]:
    """Write the stripped wheel into `folder` and its symbols into `folder/symbols`, and audit it."""
    if not build.installed:
        raise UsageError(
            "--wheel-dir needs a Python package.", "Use 'sanrig audit' and 'sanrig symbols' on its binaries."
        )
    wheel = folder / build.installed.wheel.name
    split_wheel(build.installed.wheel, Store(folder / "symbols"), wheel, [build.tree.native])
    return wheel, audit([wheel], settings.audit.waive)
