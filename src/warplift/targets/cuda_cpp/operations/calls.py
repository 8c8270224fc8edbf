"""Ops that stand for calls of CUDA's functions, which have other operands than the IR's ops."""

from typing import NamedTuple

from warplift.ir.core import Value
from warplift.ir.op import Op
from warplift.targets.cuda_cpp.operations.spelling import Operand, Sign, Spelling
from warplift.targets.cuda_cpp.operations.types import unsigned_if_integer


class Call(NamedTuple):
    template: str  # as a spelling's, with every operand in it
    header: str = ""
    signed: bool = False  # its result
    variadic: bool = False  # so nothing converts its operands


CALL = Op("cuda.call", "* -> T", "A function of CUDA.", "writes", attr=Call)
PURE_CALL = Op("cuda.pure_call", "* -> T", "One that only computes.", attr=Call)


def spell_call(value: Value) -> Spelling:
    template, header, signed, variadic = value.attr_as(Call)
    operands = (Operand(exact=variadic),) * len(value.args)
    sign = Sign.SIGNED if signed else unsigned_if_integer(value.type)
    return Spelling(template, operands, sign, headers=(header,) * bool(header))
