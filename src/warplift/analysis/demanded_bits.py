"""Which bits of an operand decide given bits of a result."""

from warplift.ir import ops
from warplift.ir.core import Value

_BITWISE = frozenset({ops.AND, ops.OR, ops.XOR, ops.BITCAST, ops.TRUNC, ops.ZEXT})
_CARRYING = frozenset({ops.ADD, ops.SUB, ops.MUL})
EVERY_BIT = -1


def operand_bits(value: Value, n: int, bits: int) -> int:
    """Those of operand `n` that decide these bits of the result."""
    op, width, last = value.op, value.type.bits, value.args[-1]
    number: int | None = last.imm if last.op is ops.CONST else None
    if op in _BITWISE:
        return bits & number if op is ops.AND and number is not None else bits
    if op in _CARRYING:
        return (1 << bits.bit_length()) - 1
    if op is ops.EXTRACT or op is ops.HIGH:
        return bits << (32 if op is ops.HIGH else width * int(value.imm))
    if op is ops.PACK:
        return bits >> 32 * n
    if op is ops.SEXT:
        return _with_sign(bits, last.type.bits)
    if op is ops.SHUFFLE and not n:
        return bits
    if number is None or number >= width:
        return EVERY_BIT
    if op is ops.SHL or op is ops.LSHR or op is ops.ASHR:
        moved = bits >> number if op is ops.SHL else bits << number
        return _with_sign(moved, width) if op is ops.ASHR else moved
    if op is ops.FSHL or op is ops.FSHR:
        return bits << (32 - number if op is ops.FSHL else number) >> 32 * (1 - n)
    return EVERY_BIT


def _with_sign(bits: int, width: int) -> int:
    """Bits above the width are copies of the sign."""
    return bits | bool(bits >> width) << width - 1
