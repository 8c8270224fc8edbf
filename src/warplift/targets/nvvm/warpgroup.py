"""Instruction selection for the warpgroup's ops."""

from warplift.ir.builder import Rules


def rules(arch: str) -> Rules:
    return Rules()
