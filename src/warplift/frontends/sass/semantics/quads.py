"""Gradients by quads of lanes, as ptxas writes some texture fetches before sm_90.

For each lane of a quad in turn, the code wakes all four, shuffles that lane's operands to them,
spreads them by its gradients, and lets the texture unit take the differences. A masked move then
keeps the result in that lane alone. Lifted, each lane makes its own fetch in every turn, so the
shuffles move nothing.
"""

from warplift.binary.cubin import INSTRUCTION_BYTES
from warplift.frontends.sass.operands import Operands
from warplift.frontends.sass.semantics.registry import semantics
from warplift.frontends.sass.syntax import Refusal
from warplift.frontends.sass.thread import Thread
from warplift.ir import ops
from warplift.ir.builder import NEAREST, float_const
from warplift.ir.core import Value
from warplift.ir.types import F32

_WITHIN_QUAD = 0x1C03  # a shuffle's bounds
_ALONG_X, _ALONG_Y = "ZPPPZPPP", "ZPZPPPPP"  # for each lane, whether its first addend is zero
_PLAIN_SUM = "PPPPPPPP"
_LONGEST_TURN = 256  # instructions


def is_in_turn(thread: Thread) -> bool:
    here = thread.address // INSTRUCTION_BYTES
    before = thread.code.instructions[max(here - _LONGEST_TURN, 0) : here]
    return "PQUAD" in next((text for _, text in reversed(before) if "MACTIVE" in text), "")


def wakes_quads(i: Operands) -> bool:
    """Lifts a BMOV that saves, widens or restores the active lanes, if this is one."""
    names = [operand.text for operand in i.operands]
    if "MACTIVE" not in names or i.kind(1 - names.index("MACTIVE")) != "barrier":
        return False
    if names[0] == "MACTIVE":
        known = i.has("PQUAD") or is_in_turn(i.thread)
    else:
        following = i.thread.next_address // INSTRUCTION_BYTES
        soon = i.thread.code.instructions[following : following + _LONGEST_TURN]
        known = "PQUAD" in next((text for _, text in soon if "MACTIVE" in text), "")
    if not known:
        raise Refusal("the active lanes are known to change only for a texture's gradients")
    i.operand(0)
    i.operand(1)
    return True


def stays_in_lane(i: Operands, bounds: Value) -> bool:
    """Whether a shuffle is one of a turn's."""
    return bounds.op is ops.CONST and bounds.imm == _WITHIN_QUAD and is_in_turn(i.thread)


def move_in_quad(i: Operands) -> None:
    """A MOV whose last operand has a bit for each lane of a quad."""
    b = i.b
    bit = b.lshr(i.integer(2), b.and_(b.special(ops.Special.LANEID), 3))
    i.write(0, b.select(b.icmp(ops.IntCC.NE, b.and_(bit, 1), 0), i.integer(1), i.integer(0)))


@semantics("FSWZADD")
def spread(i: Operands) -> None:
    """Gives the last lane's sum. It is not simplified, so that `spread_from` can read it."""
    i.require("NDV")
    if (pattern := i.operand(3, "name").text) == _PLAIN_SUM:  # integer results pass through one
        i.write(0, i.b.fadd(i.float(1), i.float(2)))
        return
    if pattern not in (_ALONG_X, _ALONG_Y) or not is_in_turn(i.thread):
        raise Refusal("it is known only as a step along a texture's gradient")
    total = Value(ops.FADD, F32, (i.float(2), i.float(1)), NEAREST, i.b.location)
    total.block = i.b.block
    total.block.body.append(total)
    i.write(0, total)


def spread_from(coordinate: Value) -> tuple[Value, Value, Value]:
    """The coordinate before it was spread, and its gradients along x and y."""
    if coordinate.op is ops.CONST:
        return coordinate, float_const(F32, 0), float_const(F32, 0)
    steps = []
    for pattern in (_ALONG_Y, _ALONG_X):
        source = coordinate.location.text if coordinate.location else ""
        if coordinate.op is not ops.FADD or not source.endswith(pattern):
            raise Refusal("its coordinates are not spread over a quad by gradients")
        coordinate, step = coordinate.args
        steps.append(step)
    return coordinate, steps[1], steps[0]
