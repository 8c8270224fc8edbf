"""Instruction selection for the ops of tensor memory."""

from warplift.ir.builder import Rules


def rules(arch: str) -> Rules:
    return Rules()
