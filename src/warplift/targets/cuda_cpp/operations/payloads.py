"""Changes of sign that must keep the rest of a NaN.

To nvcc, `-x` and `fabsf(x)` are arithmetic, which gives a NaN of its own. So is a plain xor of a
float's sign bit. They serve only where the result goes on to more arithmetic.
"""

from warplift.ir import cfg, nans, ops
from warplift.ir.builder import IDENTITIES, Builder, Rules, float_const
from warplift.ir.core import Function, Value
from warplift.ir.identities import is_const
from warplift.ir.op import Op
from warplift.passes.library.calls import LIBRARY, LIBRARY_PAIR
from warplift.passes.rewrite import rewrite
from warplift.passes.simplify.cleanup import remove_unused
from warplift.targets.cuda_cpp.operations.instructions import Instruction, spell_instruction
from warplift.targets.cuda_cpp.operations.spelling import Spelling
from warplift.targets.cuda_cpp.operations.table import spells

FLIP_SIGN = Op("cuda.flip_sign", "F -> F", "An `fneg` whose bits can be seen.")
CLEAR_SIGN = Op("cuda.clear_sign", "F -> F", "An `fabs` whose bits can be seen.")
_EXACT: dict[Op, Op] = {ops.FNEG: FLIP_SIGN, ops.FABS: CLEAR_SIGN}
_MOVES = frozenset({*_EXACT, ops.PHI, ops.SELECT, ops.VECTOR, ops.EXTRACT})
_BLIND = nans.ARITHMETIC | {
    ops.FCMP, ops.APPROX, ops.FTOSI, ops.FTOUI, ops.SATURATE, ops.FLUSH, LIBRARY, LIBRARY_PAIR,
}  # fmt: skip


def keep_payloads(function: Function) -> None:
    if any(map(_flipped_float, function.values())):
        rewrite(function, IDENTITIES.then(Rules({ops.XOR: (_as_negation,)})))
    users = (v for v in function.values() if v.op not in _BLIND and v.op not in _MOVES)
    seen = cfg.reachable(
        [arg for user in users for arg in user.args if arg.type.element.kind == "float"],
        lambda value: value.args if value.op in _MOVES else (),
    )
    twins = {
        value: Value(_EXACT[value.op], value.type, value.args, None, value.location)
        for value in seen
        if value.op in _EXACT and value.args[0].op not in (ops.SITOF, ops.UITOF)
    }
    if twins:
        _insert(function, twins, seen)


def _insert(function: Function, twins: dict[Value, Value], seen: set[Value]) -> None:
    """Arithmetic keeps the plain op, which there is a modifier of the instruction."""
    for block in function.blocks:
        block.body = [x for value in block.body for x in (value, twins.get(value)) if x]
        for value in block.body:
            value.block = block
    for value in function.values():
        is_hidden = value.op in _BLIND or (value.op in _MOVES and value not in seen)
        if not is_hidden and value not in twins:
            value.args = [twins.get(arg, arg) for arg in value.args]
    remove_unused(function)


def _flipped_float(value: Value) -> Value | None:
    if value.op is not ops.XOR or value.args[0].op is not ops.BITCAST:
        return None
    (x,) = value.args[0].args
    return x if x.type.kind == "float" and is_const(value.args[1], x.type.sign_bit) else None


def _as_negation(b: Builder, value: Value) -> Value | None:
    x = _flipped_float(value)
    return x and b.bits(b.unary(ops.FNEG, x))


@spells(FLIP_SIGN, CLEAR_SIGN)
def _edit_sign(value: Value) -> Spelling:
    type, signs = value.type, float_const(value.type, -0.0).imm
    mnemonic, mask = ("xor", signs) if value.op is FLIP_SIGN else ("and", signs ^ type.mask)
    name = f"{value.op.name.removeprefix('cuda.')}_{type}"
    text = f"{mnemonic}.b{type.bits} $0, $1, {mask:#x};"
    return spell_instruction(value, Instruction(name, text, pure=True))
