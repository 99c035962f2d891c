"""Starts the launcher as part of its package. Python keeps no bytecode for a script, so this one is short."""

import os
import sys

if __name__ == "__main__":
    parent, package = os.path.split(os.path.dirname(__file__))
    sys.path.append(parent)
    if not __import__(f"{package}.reuse").reuse.replay():
        sys.exit(__import__(f"{package}.main").main.main())
