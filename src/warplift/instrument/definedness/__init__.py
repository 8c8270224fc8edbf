"""Carries beside each value which of its bits are undefined, and reports the uses of such bits.

`tracker.py` is the pass. Importing a family of rules registers it.
"""

from warplift.instrument.definedness import accesses, arithmetic, warps

__all__ = ["accesses", "arithmetic", "warps"]
