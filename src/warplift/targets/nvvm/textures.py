"""Instruction selection for textures and surfaces."""

from warplift.ir.builder import Rules


def rules(arch: str) -> Rules:
    return Rules()
