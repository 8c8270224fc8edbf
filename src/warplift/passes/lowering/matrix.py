"""Expansions of the tensor-core ops."""

from warplift.ir.identities import Rules

MATRIX = Rules()
