"""Hopper's matrix products by four warps, and the registers that warps trade."""

from warplift.frontends.ptx.errors import Refusal
from warplift.frontends.ptx.operands import Operands
from warplift.frontends.ptx.semantics.matrix import FACTORS, SUMS, read_fragment, write_fragment
from warplift.frontends.ptx.semantics.registry import semantics
from warplift.ir import ops
from warplift.ir.core import Value
from warplift.ir.ops import Format, GroupProduct, RegisterLimit, Trade
from warplift.ir.types import I32, I64, VOID
from warplift.ir.warpgroup import product_problem, start_product

_SHAPES = {f"m64n{n}k{k}": (n, k) for n in range(8, 257, 8) for k in (8, 16, 32, 64, 256)}
_SWIZZLE_PERIOD = 1024


def descriptor_origin(i: Operands) -> Value:
    """The shared pointer that a descriptor's address 0 stands for.

    A swizzle depends on the low bits of an address, so those must be the same in an offset.
    """
    start = i.thread.kernel.shared.address
    start.variable.align = max(start.variable.align, _SWIZZLE_PERIOD)
    return start


def _flag(i: Operands, index: int, no: int, yes: int) -> bool:
    number = i.immediate(index) & I64.mask
    if number not in (no, yes & I64.mask):
        raise Refusal(f"operand {index + 1} is neither {no} nor {yes}")
    return number != no


def _with_immediates(i: Operands, form: GroupProduct, index: int) -> GroupProduct:
    """The last operands negate floats, and transpose 16-bit ones in shared memory."""
    if form.sums is not I32:
        form = form._replace(negate_a=_flag(i, index, 1, -1), negate_b=_flag(i, index + 1, 1, -1))
    if form.a.padded_bits == 16:
        if not form.a_in_registers:
            form, index = form._replace(transpose_a=_flag(i, index + 2, 0, 1)), index + 1
        form = form._replace(transpose_b=_flag(i, index + 2, 0, 1))
    return form


@semantics("wgmma.mma_async", needs_branch=True)
def multiply(i: Operands) -> None:
    i.require("sync", "aligned")
    (columns, depth), sums, sparse = i.choice(_SHAPES, (0, 0)), i.choice(SUMS), i.has("sp")
    form = GroupProduct(columns, i.choice(FACTORS), i.choice(FACTORS), sums, sparse=sparse)
    if form.a is Format.B1:
        i.require("and", "popc")
    form = form._replace(
        selector=i.immediate(4) if sparse else 0,
        a_in_registers=i.kind(1) == "vector",
        saturate=form.a in (Format.S8, Format.U8) and i.has("satfinite"),
    )
    if problem := product_problem(form, depth):
        raise Refusal(problem)
    adds = 5 if sparse else 3  # the operand that says so
    form = _with_immediates(i, form, adds + 1)
    factors = *read_fragment(i, 1, form.a_types), i.read(2, I64)
    layout = [i.word_at(3)] if sparse else []
    inputs = descriptor_origin(i), *factors, *layout, i.predicate(adds)
    write_fragment(i, start_product(i.b, form, inputs, read_fragment(i, 0, form.result_types)))


@semantics("wgmma.fence", "wgmma.commit_group", needs_branch=True)
def order_products(i: Operands) -> None:
    i.require("sync", "aligned")
    i.b.emit(ops.FENCE_PRODUCTS if i.name == "wgmma.fence" else ops.COMMIT_PRODUCTS, VOID)


@semantics("wgmma.wait_group", needs_branch=True)
def await_products(i: Operands) -> None:
    i.require("sync", "aligned")
    i.b.emit(ops.AWAIT_PRODUCTS, VOID, attr=i.immediate(0))


@semantics("setmaxnreg", types=("u32",), needs_branch=True)
def trade_registers(i: Operands) -> None:
    i.require("sync", "aligned")
    limit = RegisterLimit(Trade(i.word(tuple(Trade))), i.immediate(0))
    if limit.registers not in range(24, 257, 8):
        raise Refusal("its count is not a multiple of 8 from 24 to 256")
    i.b.emit(ops.LIMIT_REGISTERS, VOID, attr=limit)
