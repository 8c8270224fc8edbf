"""Expansions of bulk and tensor copies."""

from warplift.ir.builder import Rules

BULK = Rules()
