"""The CPU target: a warp runs as masked vectors, and a barrier suspends it.

`compile.py` lists the steps; docs/architecture.md explains them.
"""
