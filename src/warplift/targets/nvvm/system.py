"""Instruction selection for the ops of the whole system."""

from warplift.ir.builder import Rules


def rules(arch: str) -> Rules:
    return Rules()
