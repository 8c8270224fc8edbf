"""Blackwell's tensor memory, and the products that work in it. See also `allocator.py`."""

from warplift.binary.cubin import INSTRUCTION_BYTES
from warplift.frontends.sass.allocator import FIND_UNITS
from warplift.frontends.sass.operands import Operands
from warplift.frontends.sass.semantics.registry import semantics
from warplift.frontends.sass.semantics.sync import active_mask
from warplift.frontends.sass.semantics.warpgroup import descriptor_origin
from warplift.frontends.sass.syntax import ZERO_REGISTERS, Operand, Refusal, parse_instruction
from warplift.frontends.sass.waterfall import issued_once
from warplift.ir import ops
from warplift.ir.core import TRUE, ZERO, Value, const
from warplift.ir.ops import Collector, CtaGroup, TmemKind, TmemProduct, TmemShape, TmemSpread
from warplift.ir.types import I32, I64, VOID

_REPEATS = {f"x{1 << power}": 1 << power for power in range(1, 8)}
_LOWER, _UPPER = "16dp32bit_t0_t15", "16dp32bit_t16_t31"  # each moves half of a 16x32bx2
_SHAPES = {f"16dp{bits}bit": TmemShape(f"16x{bits}b") for bits in (64, 128, 256)}
_SPREADS = {
    "4dp256bit": TmemSpread.FOUR_ROWS,
    "128dp128bit": TmemSpread.NARROW,
    "2x64dp128bit_lw02_lw13": TmemSpread.ALTERNATE,
    "2x64dp128bit_lw01_lw23": TmemSpread.NEIGHBOURS,
    "4x32dp128bit": TmemSpread.EVERY_QUARTER,
}
_KINDS = {"UTCHMMA": TmemKind.F16, "UTCQMMA": TmemKind.F8F6F4, "UTCIMMA": TmemKind.I8}
_COLLECTORS = {
    (False, False): Collector.DISCARD, (False, True): Collector.FILL,
    (True, True): Collector.USE, (True, False): Collector.LAST_USE,
}  # fmt: skip
_ALL_UNITS = (1 << ops.TMEM_COLUMNS // ops.TMEM_UNIT) - 1


def _word(i: Operands, operand: Operand) -> Value:
    """The number in an operand like tmem[UR4+0x10]."""
    total = const(I32, operand.number)
    for term in operand.terms:
        i.expect_plain(term)
        total = i.b.add(i.bits(term, I32), total)
    return total


def _tensor(i: Operands, index: int) -> Value:
    i.expect_plain(operand := i.operand(index, "tensor"))
    return _word(i, operand)


def _descriptor(i: Operands, index: int) -> Value:
    return i.b.pack(*i.registers(i.operand(index, "descriptor").number, 2))


# Allocation


@semantics("UTCATOMSWS", needs_branch=True)
def update_units(i: Operands) -> None:
    """Sets or clears the bits that say which units of 32 columns are taken."""
    b = i.b
    if i.choice({"FIND_AND_SET": True, "AND": False}):
        if not i.has("ALIGN"):
            raise Refusal("an exclusive allocation of tensor memory is not supported")
        i.write(0, TRUE)  # ptxas tries until it succeeds, and the IR's allocation waits
        i.write(1, b.emit(FIND_UNITS, I32, i.integer(2), attr=CtaGroup(i.has("2CTA"))))
        return
    if not i.discards(0):
        raise Refusal("its result is not known")
    units = b.and_(b.not_(i.integer(1)), _ALL_UNITS)
    below = b.and_(b.not_(units), b.add(units, -1))
    extent = (b.mul(b.unary(ops.POPCOUNT, each), ops.TMEM_UNIT) for each in (below, units))
    b.emit(ops.TMEM_FREE, VOID, *extent, attr=CtaGroup())


@semantics("UVIRTCOUNT", needs_branch=True)
def relinquish(i: Operands) -> None:
    i.require("DEALLOC", "SMPOOL")
    if i.immediate(0) != 0x80:
        raise Refusal("only the count that stands for tensor memory is known")
    i.b.emit(ops.TMEM_RELINQUISH, VOID, attr=CtaGroup())


# Loads and stores


def _split(i: Operands, lower: int) -> int | None:
    """If the instructions from this address are the two halves of one access, how far apart."""
    thread, upper = i.thread, lower + INSTRUCTION_BYTES
    index = lower // INSTRUCTION_BYTES
    texts = [text for _, text in thread.code.instructions[index : index + 2]]
    if len(texts) < 2 or upper in thread.kernel.coverage[thread.section].joins:
        return None
    if _LOWER not in texts[0] or _UPPER not in texts[1]:
        return None
    forms = [parse_instruction(text.replace(_UPPER, _LOWER)) for text in texts]
    offsets = [x.number for form in forms for x in form.operands if x.kind == "tensor"]
    rest = [
        (form.guard, form.opcode, form.modifiers, [x.terms or x for x in form.operands])
        for form in forms
    ]
    return offsets[1] - offsets[0] if rest[0] == rest[1] and offsets[1] >= offsets[0] else None


def _transfer(i: Operands) -> tuple[TmemShape, int, int, str]:
    """The shape, the number of registers, the split, and any half that moves alone."""
    half = i.choice({_LOWER: _LOWER, _UPPER: _UPPER}, "")
    shape = TmemShape.HALVES if half else i.choice(_SHAPES, TmemShape.ROWS)
    split = _split(i, i.thread.address) if half else 0
    return shape, i.choice(_REPEATS, 1) * shape.registers, split or 0, half * (split is None)


def _went_with_lower(i: Operands, half: str) -> bool:
    return half == _UPPER and _split(i, i.thread.address - INSTRUCTION_BYTES) is not None


def _extreme(i: Operands) -> ops.TmemExtreme:
    mode = i.choice({name: name for name in ("MIN", "MAX", "MINABS", "MAXABS")})
    if i.has("F32") or "ABS" in mode:
        return ops.TmemExtreme("MAX" in mode, False, True, "ABS" in mode, i.has("NAN"))
    return ops.TmemExtreme("MAX" in mode, i.has("S32"))


@semantics("LDTM", needs_branch=True)
def load(i: Operands) -> None:
    """A scoreboard holds back each use of its registers, which in PTX takes a wait."""
    b, (shape, count, split, half) = i.b, _transfer(i)
    extreme = _extreme(i) if i.has("STAT") else None
    form = ops.TmemLoad(shape, count, split, extreme, i.has("PACK16BIT"))
    extra = [i.remove_plain(0).number] if extreme else []
    i.expect_plain(first := i.operand(0, "register"))
    address = _tensor(i, 1)
    if first.number in ZERO_REGISTERS or _went_with_lower(i, half):
        return
    if first.number + count > ZERO_REGISTERS[0]:
        raise Refusal("its result does not fit the registers")
    results = b.outputs(b.emit(ops.TMEM_LOAD, VOID, address, attr=form), form.result_types)
    b.emit(ops.TMEM_ORDER, VOID, attr=ops.TmemOrder.LOADS)
    takes_part = TRUE
    if half:
        order = ops.IntCC.ULT if half == _LOWER else ops.IntCC.UGE
        takes_part = b.icmp(order, b.special(ops.Special.LANEID), 16)
    for register, word in zip([*range(first.number, first.number + count), *extra], results):
        if register not in ZERO_REGISTERS:
            kept = i.register(register) if half else ZERO
            i.write_variable(register, b.select(takes_part, b.bits(word), kept))


@semantics("STTM", needs_branch=True)
def store(i: Operands) -> None:
    b, (shape, count, split, half) = i.b, _transfer(i)
    form = ops.TmemStore(shape, count, split, i.has("EXPAND16BIT"))
    address, words = _tensor(i, 0), i.words(1, count)
    if _went_with_lower(i, half):
        return
    if half:  # PTX has no half alone, so both store the same
        across = ops.Shuffle(ops.ShuffleMode.INDEX)
        source = b.or_(b.and_(b.special(ops.Special.LANEID), 15), 16 * (half == _UPPER))
        choice = source, const(I32, 31), active_mask(i.thread)
        words = [b.emit(ops.SHUFFLE, I32, word, *choice, attr=across) for word in words]
    b.emit(ops.TMEM_STORE, VOID, address, *words, attr=form)


# What one thread starts


@semantics("UTCBAR", needs_branch=True)
@issued_once
def commit(i: Operands) -> None:
    form = ops.TmemCommit(i.has("2CTA"), i.has("MULTICAST"))
    if not i.discards(1):
        raise Refusal("its second operand is not known")
    blocks = i.integer(2) if form.multicast else ZERO
    i.b.emit(ops.TMEM_COMMIT, VOID, i.address(0, "shared"), blocks, attr=form)


@semantics("UTCCP", needs_branch=True)
@issued_once
def copy(i: Operands) -> None:
    i.require("T", "S")
    spread, bits = i.choice(_SPREADS, TmemSpread.WIDE), i.choice({"U6x16P32": 6, "U4x16P64": 4}, 8)
    i.expect_plain(i.operand(1))
    operands = descriptor_origin(i), _tensor(i, 0), _descriptor(i, 1)
    i.b.emit(ops.TMEM_COPY, VOID, *operands, attr=ops.TmemCopy(spread, bits, i.has("2CTA")))


@semantics("UTCSHIFT", needs_branch=True)
@issued_once
def shift(i: Operands) -> None:
    i.require("DOWN")
    i.b.emit(ops.TMEM_SHIFT, VOID, _tensor(i, 0), attr=CtaGroup(i.has("2CTA")))


def _kind(i: Operands) -> TmemKind:
    if i.opcode == "UTCOMMA":
        return TmemKind.MXF4NVF4 if i.has("4X", "BLOCK16") else TmemKind.MXF4
    scaled = i.opcode == "UTCQMMA" and i.kind(5) == "tensor"
    return TmemKind.MXF8F6F4 if scaled else _KINDS[i.opcode]


def _collector(i: Operands, stationary: bool) -> tuple[Collector, int]:
    """The hints are suffixes of the matrix that stays."""
    i.expect_plain(i.operand(1 - stationary))
    suffixes, matrix = set(i.operand(stationary).suffix.split(".")), "AB"[stationary]
    hints = f"{matrix}_REUSE", f"{matrix}_KEEP"
    buffer = next((n for n in (1, 2, 3) if stationary and f"BUFFER{n}" in suffixes), 0)
    if unknown := suffixes - {"", *hints, f"BUFFER{buffer}"}:
        raise Refusal(f"the operand suffix .{unknown.pop()} is not expected there")
    return _COLLECTORS[hints[0] in suffixes, hints[1] in suffixes], buffer


def _product(i: Operands) -> TmemProduct:
    kind, stationary, masked = _kind(i), i.has("WS"), i.kind(5) == "register"
    last = len(i.operands) - 1
    d_shift = i.immediate(last) if i.kind(last) == "integer" else 0
    where = i.has("2CTA"), i.kind(0) == "tensor"
    hints = _collector(i, stationary)
    return TmemProduct(kind, *hints, d_shift, *where, stationary, masked, i.has("ASHIFT"))


@semantics(*_KINDS, "UTCOMMA", needs_branch=True)
@issued_once
def multiply(i: Operands) -> None:
    """The operands are A, B, D, the metadata, the descriptor, any scales or mask, and a flag."""
    form = _product(i)
    last: list[Value] = []
    if form.kind.is_scaled:
        i.expect_plain(scales := i.operand(5, "tensor"))
        if scales.number or len(scales.terms) != 1:
            raise Refusal("the addresses of its scales are not in a pair of registers")
        last = i.registers(scales.terms[0].number, 2)
    elif form.masked:
        last = [i.integer(5, I64)] if form.weight_stationary else i.words(5, 4 << form.pair)
    left = _word(i, i.operand(0)) if form.a_in_tmem else _descriptor(i, 0)
    matrices = descriptor_origin(i), _tensor(i, 2), left, _descriptor(i, 1)
    operands = *matrices, _tensor(i, 4), _tensor(i, 3), i.predicate(5 + bool(last)), *last
    i.b.emit(ops.TMEM_MMA, VOID, *operands, attr=form)
