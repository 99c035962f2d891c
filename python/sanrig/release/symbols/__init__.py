"""Keeps the debug information of release binaries in a store, and reads crash logs with it."""

from sanrig.release.symbols.batch import split_all
from sanrig.release.symbols.log import Symbolized, symbolize_log
from sanrig.release.symbols.split import SplitResult, split_binary
from sanrig.release.symbols.store import Store
from sanrig.release.symbols.wheel import split_wheel

__all__ = ["SplitResult", "Store", "Symbolized", "split_all", "split_binary", "split_wheel", "symbolize_log"]
