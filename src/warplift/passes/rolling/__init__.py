"""Rolls unrolled code back into loops."""
