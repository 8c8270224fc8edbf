"""Expansions of the ops of the whole system."""

from warplift.ir.builder import Rules

SYSTEM = Rules()
