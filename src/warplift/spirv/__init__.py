"""A SPIR-V toolkit that needs nothing else in warplift."""

from warplift.spirv import enums
from warplift.spirv.assembler import assemble
from warplift.spirv.builder.block import Block, Phi
from warplift.spirv.builder.body import Body, Local
from warplift.spirv.builder.function import Function
from warplift.spirv.builder.module import Module
from warplift.spirv.disassembler import disassemble
from warplift.spirv.errors import BinaryError, TextError
from warplift.spirv.operands import Forward, ForwardPointer, Id, Type, Value
from warplift.spirv.validator import validate

__all__ = [
    "BinaryError",
    "Block",
    "Body",
    "Forward",
    "ForwardPointer",
    "Function",
    "Id",
    "Local",
    "Module",
    "Phi",
    "TextError",
    "Type",
    "Value",
    "assemble",
    "disassemble",
    "enums",
    "validate",
]
