"""Expansions of the ops of clusters."""

from warplift.ir.builder import Rules

CLUSTERS = Rules()
