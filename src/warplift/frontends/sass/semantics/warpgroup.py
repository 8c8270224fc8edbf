"""Hopper's matrix products by four warps, and the resources that warps trade."""

from warplift.frontends.sass.operands import Operands
from warplift.frontends.sass.semantics.registry import semantics
from warplift.frontends.sass.syntax import Operand, Refusal
from warplift.ir import ops
from warplift.ir.core import TRUE, Value
from warplift.ir.identities import is_const
from warplift.ir.ops import Format, GroupProduct, RegisterLimit, Trade
from warplift.ir.types import F16, F32, I32, VOID, Type
from warplift.ir.warpgroup import product_problem, start_product

_SHAPES = {f"64x{n}x{k}": (n, k) for n in range(8, 257, 8) for k in (8, 16, 32, 64, 256)}
_BYTES = Format.spelled(S8="s8", U8="u8")
_SMALL_FLOATS = Format.spelled(E4M3="e4m3", E5M2="e5m2")
_DESCRIPTOR_FLAGS = {"negA", "negB", "tnspA", "tnspB"}


def _types(i: Operands) -> tuple[Format, Format, Type]:
    """Those of A, B and the sums."""
    if i.opcode == "BGMMA":
        i.require("AND", "POPC")
        return Format.B1, Format.B1, I32
    if i.opcode == "IGMMA":
        return i.choice(_BYTES), i.choice(_BYTES), I32
    sums = i.choice({"F16": F16, "F32": F32})
    if i.opcode == "QGMMA":
        return i.choice(_SMALL_FLOATS), i.choice(_SMALL_FLOATS), sums
    element = i.choice(Format.spelled(BF16="bf16", TF32="tf32"), Format.F16)
    return element, element, sums


def _check_scoreboard(operand: Operand) -> None:
    if operand.text != "gsb0":
        raise Refusal("only the scoreboard gsb0 is known")


def _take_commit(i: Operands) -> bool:
    """Whether it counts on the scoreboard, as the last product of a group does."""
    if commits := i.kind(last := len(i.operands) - 1) == "name":
        _check_scoreboard(i.remove(last))
    return commits


def _take_factors(i: Operands, form: GroupProduct) -> tuple[GroupProduct, list[Value]]:
    """Four uniform registers hold the descriptors of both matrices."""
    left: list[Value] = []
    flags: set[str] = set()
    if i.kind(1) == "register":
        first = i.remove(1)
        i.expect_plain(first, "-")
        left = i.registers(first.number, 4)
        flags = {"negA"} if first.prefix else set()
    words = i.registers(i.operand(1, "descriptor").number, 4)
    flags.update(filter(None, i.remove(1).suffix.split(".")))
    if unknown := flags - _DESCRIPTOR_FLAGS:
        raise Refusal(f"the operand suffix .{unknown.pop()} is not expected there")
    form = form._replace(
        a_in_registers=bool(left),
        negate_a="negA" in flags,
        negate_b="negB" in flags,
        transpose_a="tnspA" in flags,
        transpose_b="tnspB" in flags,
    )
    return form, [*(left or [i.b.pack(*words[:2])]), i.b.pack(*words[2:])]


def descriptor_origin(i: Operands) -> Value:
    """The shared pointer that a descriptor's address 0 stands for.

    Descriptors hold plain numbers as addresses, so shared memory must lie where it did.
    """
    kernel = i.thread.kernel
    kernel.module.shared_origin = kernel.cubin.reserved_shared
    return i.b.offset(kernel.shared.address, -kernel.cubin.reserved_shared)


@semantics("HGMMA", "QGMMA", "IGMMA", "BGMMA", needs_branch=True)
def multiply_matrices(i: Operands) -> None:
    b, (columns, depth), commits = i.b, i.choice(_SHAPES, (0, 0)), _take_commit(i)
    saturates = i.opcode == "IGMMA" and i.has("SAT")
    form = GroupProduct(columns, *_types(i), sparse=i.has("SP"), saturate=saturates)
    form, inputs = _take_factors(i, form)
    adds = i.take_predicate(2)
    if form.sparse:
        form = form._replace(selector=i.immediate(3) if i.kind(3) else 0)
        inputs.append(i.integer(2))
    if problem := product_problem(form, depth):
        raise Refusal(problem)
    addends = i.words(1, len(form.result_types))
    # ptxas closes an empty group with a product of no matrices. Unoptimised, it has a destination.
    if not (i.discards(0) or all(is_const(x, 0) for x in inputs)):
        first = i.operand(0).number
        if first + len(addends) > 255:
            raise Refusal("its result does not fit the registers")
        sums = start_product(b, form, [descriptor_origin(i), *inputs, adds], addends)
        for register, result in enumerate(sums, first):
            i.write_variable(register, b.bits(result))
    if commits:
        b.emit(ops.COMMIT_PRODUCTS, VOID)


@semantics("WARPGROUP", needs_branch=True)
def order_products(i: Operands) -> None:
    if i.has("ARRIVE"):
        i.b.emit(ops.FENCE_PRODUCTS, VOID)
        return
    i.require("DEPBAR", "LE")
    _check_scoreboard(i.operand(0, "name"))
    i.b.emit(ops.AWAIT_PRODUCTS, VOID, attr=i.immediate(1))


@semantics("USETMAXREG", needs_branch=True)
def trade_registers(i: Operands) -> None:
    """ptxas tries again until it gets them. PTX's instruction waits, so it always succeeds."""
    i.require("CTAPOOL")
    kernel, trade = i.thread.kernel, i.choice(Trade.spelled(TRY_ALLOC="inc", DEALLOC="dec"))
    if trade is Trade.INCREASE:
        i.write(i.remove(0), TRUE)
    kernel.module.registers = kernel.info.registers
    i.b.emit(ops.LIMIT_REGISTERS, VOID, attr=RegisterLimit(trade, i.immediate(0)))


@semantics("USETSHMSZ")
def release_shared_memory(i: Operands) -> None:
    """Gives up shared memory early, so that other blocks can start. It changes no result."""
    if not i.has("FLUSH"):
        i.integer(0)
