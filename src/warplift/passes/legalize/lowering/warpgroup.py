"""Expansions of the warpgroup's ops."""

from warplift.ir.builder import Rules

WARPGROUP = Rules()
