"""Expansions of the ops of tensor memory."""

from warplift.ir.builder import Rules

TENSOR_MEMORY = Rules()
