"""Thread-block clusters, whose blocks reach each other's shared memory.

A `ptr.shared` may point into any block of the cluster. Blocks lie 2^RANK_SHIFT bytes apart there.
"""

RANK_SHIFT = 24
