"""Writes what a launch's warps do as the traces that Accel-Sim simulates."""
