"""Rewrites that choose one form among equal ones: the one that a programmer would write.

They also keep the text the same when a compiler only exchanges operands or inverts a predicate.
"""

from warplift.analysis.accesses import base_and_offset
from warplift.analysis.loops import find_loops
from warplift.ir import cfg, ops
from warplift.ir.builder import IDENTITIES, Builder, Rules
from warplift.ir.core import FALSE, TRUE, ZERO, Function, Module, Value, const, signed_value
from warplift.ir.floats import FRACTION_BITS
from warplift.ir.identities import complement_of, is_const
from warplift.ir.op import Op
from warplift.ir.ops import FloatCC, IntCC
from warplift.ir.types import F32, F64, I1, I32, PARAM, VOID
from warplift.passes.legalize.guards import negated_test
from warplift.passes.rewrite import rewrite
from warplift.targets.cuda_cpp.addresses import is_object
from warplift.targets.cuda_cpp.intervals import Intervals

_RULES = Rules()
_DEEPEST_NEGATION = 3
_SPECIALS = (*ops.CTAID, *ops.NCTAID, *ops.NTID, *ops.TID)
_KEY_ENDS = 3  # how much of each end of an expression decides its order


def drop_decided_tests(function: Function, module: Module) -> None:
    """A compiler leaves tests that the thread's indices, or the branches before, already decide."""
    intervals, decided = Intervals(function, module), {}
    for value in function.values():
        if (
            value.op is ops.ICMP
            and value.args[0].type.kind == "int"
            and value.args[0].type is not I1
        ):
            if (truth := intervals.outcome(value)) is not None:
                decided[value] = TRUE if truth else FALSE
        elif (
            value.op is ops.ABS and value.block and intervals.at(value.args[0], value.block)[0] >= 0
        ):
            decided[value] = value.args[0]

    def replace(_: Builder, value: Value) -> Value | None:
        return decided[value].resolved() if value in decided else None

    if decided:
        rewrite(function, Rules(dict.fromkeys((ops.ICMP, ops.ABS), (replace,))).then(IDENTITIES))


def canonicalise(function: Function) -> None:
    rewrite(function, IDENTITIES.then(_RULES).then(_own_parameters(function)))
    _order_operands(function)


def _own_parameters(function: Function) -> Rules:
    """Machine code may reach one struct from the address of another, which C++ may not."""
    structs = [each for each in function.arguments if each.type is PARAM and is_object(each)]
    if len(structs) < 2:
        return Rules()
    indexed = {value.args[0] for value in function.values() if value.op is ops.ELEMENT}

    def rebase(b: Builder, address: Value) -> Value | None:
        root, offset = base_and_offset(address)
        for other in structs if root in structs and address not in indexed else ():
            within = root.slot.offset + offset - other.slot.offset
            if other is not root and 0 <= within < other.slot.size:
                start = (
                    other if address.type is PARAM else b.emit(ops.SPACECAST, address.type, other)
                )
                return b.offset(start, within)
        return None

    return Rules({ops.ELEMENT: (rebase,)})


@_RULES.on(ops.XOR)
def _push_negation(b: Builder, value: Value) -> Value | None:
    test = complement_of(value) if value.type is I1 else None
    return _negated(b, test) if test and _has_opposite(test, _DEEPEST_NEGATION) else None


def _has_opposite(test: Value, depth: int) -> bool:
    if test.op is ops.AND or test.op is ops.OR:
        return depth > 0 and all(_has_opposite(arg, depth - 1) for arg in test.args)
    return test.op is ops.ICMP or test.op is ops.FCMP or complement_of(test) is not None


def _negated(b: Builder, test: Value) -> Value:
    """By De Morgan's laws, down to the comparisons."""
    if test.op is not ops.AND and test.op is not ops.OR:
        return complement_of(test) or negated_test(b, test)
    dual = ops.AND if test.op is ops.OR else ops.OR
    return b.binary(dual, *(_negated(b, arg) for arg in test.args))


@_RULES.on(ops.SELECT)
def _choose_by_ordered_test(b: Builder, value: Value) -> Value | None:
    test, yes, no = value.args
    is_negative = isinstance(test.attr, FloatCC) and not test.attr.is_ordered
    if (is_negative and test.attr is not FloatCC.UNO) or complement_of(test):
        return b.select(_negated(b, test), no, yes)
    return None


@_RULES.on(ops.ADD, ops.SUB, ops.MUL)
def _arithmetic_on_bools(b: Builder, value: Value) -> Value | None:
    if value.type is not I1:
        return None
    return b.binary(ops.AND if value.op is ops.MUL else ops.XOR, *value.args)


@_RULES.on(ops.MUL)
def _negation(b: Builder, value: Value) -> Value | None:
    return b.sub(const(value.type, 0), value.args[0]) if is_const(value.args[1], -1) else None


@_RULES.on(ops.STORE)
def _small_integer(b: Builder, store: Value) -> None:
    """In memory that also holds floats, a stored 1 may have been taken for 1e-45."""
    address, data, guard = store.args
    if data.op is ops.CONST and data.type is F32 and 0 < data.imm < 1 << FRACTION_BITS[F32]:
        store.args = (address, b.bits(data), guard)


@_RULES.on(ops.ICMP)
def _order_of_bools(b: Builder, value: Value) -> Value | None:
    order = value.attr_as(IntCC)
    if value.args[0].type is not I1 or order.is_equality:
        return None
    return b.icmp(order, *(b.resize(arg, I32, order.is_signed) for arg in value.args))


@_RULES.on(ops.ICMP)
def _divisibility(b: Builder, value: Value) -> Value | None:
    """Times the inverse of an odd d, just the multiples of d give a quotient that can occur."""
    (product, limit), order = value.args, value.attr_as(IntCC)
    if (
        product.op is not ops.MUL
        or limit.op is not ops.CONST
        or order.is_signed
        or order.is_equality
    ):
        return None
    (x, factor), mask = product.args, product.type.mask
    if factor.op is not ops.CONST or not factor.imm % 2:
        return None
    divisor = pow(factor.imm, -1, mask + 1)
    if divisor >= factor.imm or limit.imm - (order.relation in ("lt", "ge")) != mask // divisor:
        return None
    return b.icmp(IntCC.EQ if order.is_less else IntCC.NE, b.divide(ops.UREM, x, divisor), 0)


@_RULES.on(ops.SITOF, ops.UITOF)
def _float_from_bool(b: Builder, value: Value) -> None:
    if value.args[0].type is I1:
        value.args = (b.resize(value.args[0], I32, value.op is ops.SITOF),)


def _order_operands(function: Function) -> None:
    """What varies most comes first, as in `i * n` and `i < n`, and then by where it is from."""
    position = {argument: number for number, argument in enumerate(function.arguments)}
    origins: dict[Value, tuple[int, ...]] = {}
    varying: set[Value] = set()

    def origin(value: Value) -> tuple[int, ...]:
        if value.op is ops.CONST:
            return (signed_value(value),)
        return origins.get(value) or (len(_SPECIALS) + position.get(value, 0),)

    def key(value: Value, user: Value) -> tuple[bool, bool, bool, tuple[int, ...]]:
        is_thread = user.op is ops.ICMP and value.op is ops.SPECIAL and value.attr in ops.TID
        return value.op is ops.CONST, not is_thread, value not in varying, origin(value)

    for value in function.values():
        op, args = value.op, list(value.args)
        if op is ops.SPECIAL:
            origins[value] = (_SPECIALS.index(value.attr) if value.attr in _SPECIALS else -1,)
            varying.update([value] * (value.attr not in (*ops.NTID, *ops.NCTAID)))
        elif op is ops.PHI:
            origins[value] = (-1,)
            varying.add(value)
        elif args:
            if _commutes(value) and key(args[1], value) < key(args[0], value):
                args[:2] = args[1], args[0]
                value.args = args
                if isinstance(value.attr, IntCC):
                    value.attr = value.attr.swapped
            parts = sum(map(origin, args[: 1 if op is ops.LOAD else 2]), ())
            origins[value] = parts[:_KEY_ENDS] + parts[_KEY_ENDS:][-_KEY_ENDS:]
            varying.update([value] * (not op.pure or not varying.isdisjoint(args)))


def _commutes(value: Value) -> bool:
    """The order of doubles decides which NaN is passed on."""
    op: Op = value.op
    return op is ops.ICMP or ((op.commutative or op is ops.FMA) and value.type is not F64)


def keep_endless_loops(function: Function) -> None:
    """C++ may assume that a loop with no effect ends. One that cannot end gets a pause."""
    cfg.sort_blocks(function)
    for loop in find_loops(function):
        if all(loop.blocks.issuperset(block.succs) for block in loop.blocks):
            pause = Value(ops.SLEEP, VOID, (ZERO,), None, loop.header.terminator.location)
            pause.block = loop.header
            loop.header.body.insert(-1, pause)
