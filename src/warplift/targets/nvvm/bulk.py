"""Instruction selection for bulk and tensor copies."""

from warplift.ir.builder import Rules


def rules(arch: str) -> Rules:
    return Rules()
