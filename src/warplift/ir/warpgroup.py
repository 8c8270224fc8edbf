"""Builds and takes apart the warpgroup's products, for front ends and targets."""

from collections.abc import Sequence

from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import FALSE, Value, undef
from warplift.ir.ops import Format, GroupProduct
from warplift.ir.types import F16, F32, I32, VOID

# The formats that may meet in a product, with the types of its sums.
_FAMILIES = {
    (Format.F16,): (F16, F32), (Format.BF16,): (F32,), (Format.TF32,): (F32,),
    (Format.E4M3, Format.E5M2): (F16, F32), (Format.S8, Format.U8): (I32,), (Format.B1,): (I32,),
}  # fmt: skip


def product_problem(form: GroupProduct, k: int) -> str | None:
    """Why there is no such instruction, if there is none."""
    if not any(
        form.a in each and form.b in each and form.sums in _FAMILIES[each] for each in _FAMILIES
    ):
        return "its types do not fit each other"
    if form.n not in range(8, 257, 8) or k != form.k or (form.sparse and form.a is Format.B1):
        return "its shape does not fit its types"
    if form.selector not in range(1 + (form.a.padded_bits > 8)):
        return "its sparsity selector does not fit its types"
    if (form.negate_a or form.negate_b) and form.sums is I32:
        return "only floats can be negated"
    if (form.transpose_a or form.transpose_b) and form.a.padded_bits != 16:
        return "only 16-bit floats can be transposed"
    if form.transpose_a and form.a_in_registers:
        return "only a matrix in shared memory can be transposed"
    return None


def start_product(
    b: Builder, form: GroupProduct, inputs: Sequence[Value], addends: Sequence[Value]
) -> list[Value]:
    """Gives D. If C is never added, the product does not keep it alive."""
    if inputs[-1] is FALSE:
        addends = list(map(undef, form.result_types))
    operands = map(b.cast, (*inputs, *addends), form.operand_types)
    return b.outputs(b.emit(ops.GROUP_MMA, VOID, *operands, attr=form), form.result_types)


def inputs_and_addends(product: Value) -> tuple[Sequence[Value], Sequence[Value]]:
    count = len(product.attr_as(GroupProduct).input_types)
    return product.args[:count], product.args[count:]
