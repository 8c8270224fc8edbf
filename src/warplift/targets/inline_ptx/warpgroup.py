"""Instruction selection for the warpgroup's ops."""

from collections.abc import Sequence
from itertools import chain, takewhile

from warplift.ir import ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import FALSE, Function, Value
from warplift.ir.identities import uncast
from warplift.ir.ops import Format, GroupProduct, RegisterLimit
from warplift.ir.types import F32, I32, I64, VOID, Type
from warplift.ir.warpgroup import inputs_and_addends
from warplift.targets.inline_ptx.assembly import ASSEMBLY, Assembly, assemble

_ARCH = "sm_90a"
_ADDRESS_MASK = 0x3FFFF  # leaves out the block's rank in its cluster
_PRODUCTS = Rules()


def rules(arch: str) -> Rules:
    def limit_registers(b: Builder, value: Value) -> Value:
        trade, registers = value.attr_as(RegisterLimit)
        text = f"setmaxnreg.{trade}.sync.aligned.u32 {registers};"
        needed = arch if arch[-1] in "af" else _ARCH
        return b.emit(ASSEMBLY, VOID, attr=Assembly(text, needed))

    return _PRODUCTS.then(Rules({ops.LIMIT_REGISTERS: (limit_registers,)}))


def absolute_descriptor(b: Builder, descriptor: Value, origin: Value) -> Value:
    """A matrix's descriptor whose address is the GPU's own, from one that counts from `origin`."""
    start = b.lshr(b.and_(b.low(b.bits(origin)), _ADDRESS_MASK), 4)
    return b.pack(b.add(b.low(descriptor), start), b.high(descriptor))


def _held(type: Type) -> Type:
    return type if type in (F32, I64) else I32


def _vector(start: int, count: int) -> str:
    return "{" + ", ".join(f"${number}" for number in range(start, start + count)) + "}"


def _mnemonic(form: GroupProduct) -> str:
    name = f"wgmma.mma_async{'.sp' * form.sparse}.sync.aligned.m64n{form.n}k{form.k}"
    suffix = ".and.popc" if form.a is Format.B1 else ".satfinite" * form.saturate
    return f"{name}.{'s32' if form.sums is I32 else form.sums}.{form.a}.{form.b}{suffix}"


def _immediates(form: GroupProduct) -> list[int]:
    if form.sums is I32:
        return []
    signs = [-1 if negate else 1 for negate in (form.negate_a, form.negate_b)]
    transposes = [int(form.transpose_a), int(form.transpose_b)][form.a_in_registers :]
    return signs + transposes if form.a.padded_bits == 16 else signs


@_PRODUCTS.on(ops.GROUP_MMA)
def _multiply(b: Builder, value: Value) -> Value:
    form, ((origin, *factors, adds), addends) = (
        value.attr_as(GroupProduct),
        inputs_and_addends(value),
    )
    args = [
        absolute_descriptor(b, x, origin) if x.type is I64 else b.cast(x, _held(x.type))
        for x in factors
    ]
    count, left = len(addends), len(form.a_types)
    operands = [_vector(0, count), _vector(count, left) if left > 1 else f"${count}"]
    operands += [f"${count + n}" for n in range(left, len(args))]
    operands += [str(form.selector)] * form.sparse
    if adds.op is ops.CONST:
        operands.append(str(adds.imm))
    else:
        operands.append(f"${count + len(args)}")
        args.append(adds)
    text = f"{_mnemonic(form)} {', '.join([*operands, *map(str, _immediates(form))])};"
    held = _held(form.result_types[0])
    sums = [b.cast(x, held) for x in addends] * (adds is not FALSE)
    results = assemble(b, Assembly(text, _ARCH, (held,) * count, len(sums)), *sums, *args)
    return b.emit(ops.OUTPUTS, VOID, *map(b.cast, results, form.result_types))


@_PRODUCTS.on(ops.COMMIT_PRODUCTS, ops.AWAIT_PRODUCTS)
def _group(b: Builder, value: Value) -> Value:
    commits = value.op is ops.COMMIT_PRODUCTS
    text = "commit_group.sync.aligned" if commits else f"wait_group.sync.aligned {value.imm}"
    return b.emit(ASSEMBLY, VOID, attr=Assembly(f"wgmma.{text};", _ARCH))


def select_fences(function: Function, pin_apart: bool) -> None:
    """Accumulators pass through their fence, or a compiler would set them among the products.

    With `pin_apart`, those of each product pass through an empty instruction just before it.
    """
    for block in function.blocks:
        if any(value.op is ops.FENCE_PRODUCTS for value in block.body):
            b, body, block.body = Builder(block), block.body, []
            for index, value in enumerate(body):
                if value.op is ops.FENCE_PRODUCTS:
                    b.location = value.location
                    _fence(b, body[index + 1 :], pin_apart)
                else:
                    block.body.append(value)


def _fence(b: Builder, rest: Sequence[Value], pin_apart: bool) -> None:
    fenced = takewhile(lambda value: value.op is not ops.FENCE_PRODUCTS, rest)
    unready = set(rest)
    places = [
        [
            (product, index)
            for index in range(len(inputs_and_addends(product)[0]), len(product.args))
            if (x := uncast(product.args[index])) not in unready and x.op is not ops.UNDEF
        ]
        for product in fenced
        if product.op is ops.GROUP_MMA
    ]
    for of_product in filter(None, places) if pin_apart else ():
        _pass_through(b, "", of_product)
    _pass_through(b, "wgmma.fence.sync.aligned;", [] if pin_apart else [*chain(*places)])


def _pass_through(b: Builder, text: str, places: Sequence[tuple[Value, int]]) -> None:
    sums = [b.cast(uncast(x := product.args[n]), _held(x.type)) for product, n in places]
    types = tuple(x.type for x in sums)
    results = assemble(b, Assembly(text, _ARCH, types, len(types)), *sums)
    for (product, index), result in zip(places, results):
        product.args = args = list(product.args)
        args[index] = b.cast(result, args[index].type)
