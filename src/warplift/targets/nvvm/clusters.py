"""Instruction selection for the ops of clusters."""

from warplift.ir.builder import Rules


def rules(arch: str) -> Rules:
    return Rules()
