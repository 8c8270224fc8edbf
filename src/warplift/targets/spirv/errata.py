"""Works around faults of Intel's OpenCL compiler for CPUs."""

from collections import defaultdict

from warplift.analysis.liveness import uses
from warplift.ir import cfg, ops
from warplift.ir.builder import PLAIN, Builder, Rules
from warplift.ir.core import TRUE, Function, Global, Value, const
from warplift.ir.types import I1, I32, I64, VOID, Type
from warplift.passes.legalize.spilling import RESTORE, SAVE, spill_live_in
from warplift.passes.rewrite import rewrite
from warplift.targets.spirv.ops import THREAD_ID
from warplift.targets.spirv.strides import is_thread_index

_LINEAR = (ops.ADD, ops.SUB, ops.OR, ops.SHL, ops.MUL, ops.SEXT, ops.ZEXT)


def _opaque_zero(b: Builder) -> Value:
    return b.lshr(b.special(ops.Special.NCTAID_Z), 31)


def hide_scaled_indices(kernel: Function) -> None:
    """It takes `(id << n) >> 32` for the work-item's id, whatever n is.

    It makes such shifts out of a 64-bit multiple of the id that is cut to 32 bits and extended
    again. So a multiple is shifted by an opaque zero before it is cut or shifted right.
    """
    is_scaled: dict[Value, bool] = {}  # of each value that is a sum with a thread's index in it
    cfg.sort_blocks(kernel)
    for value in kernel.values():
        found = [is_scaled[x] for x in value.args if x in is_scaled]
        if is_thread_index(value):
            is_scaled[value] = False
        elif found and value.op in _LINEAR:
            is_scaled[value] = any(found) or value.op in (ops.SHL, ops.MUL) or len(found) > 1
    wide = {value for value, scaled in is_scaled.items() if scaled and value.type is I64}
    hiding = {v for v in kernel.values() if v.op in (ops.TRUNC, ops.ASHR) and v.args[0] in wide}

    def hide(b: Builder, value: Value) -> None:
        if value in hiding:
            value.args = (b.lshr(value.args[0], _opaque_zero(b)), *value.args[1:])

    if hiding:
        rewrite(kernel, Rules(dict.fromkeys((ops.TRUNC, ops.ASHR), (hide,))))


def hide_negations(kernel: Function) -> None:
    """It shifts out the sign of -x as if negating the least integer gave a positive number.

    It makes negations and such shifts out of other ops, so both get an opaque zero.
    """

    def negation(b: Builder, value: Value) -> Value | None:
        # As 0 - x, or x * -1.
        (other, x), wanted = (value.args, 0) if value.op is ops.SUB else (value.args[::-1], -1)
        negates = value.type is not I1 and other is const(value.type, wanted)
        return b.sub(b.resize(_opaque_zero(b), value.type), x) if negates else None

    def sign(b: Builder, value: Value) -> Value | None:
        (x, count), top = value.args, value.type.bits - 1
        spreads = count.op is ops.CONST and count.imm >= top
        return b.ashr(x, b.sub(const(I32, top), _opaque_zero(b))) if spreads else None

    rewrite(kernel, Rules({ops.SUB: (negation,), ops.MUL: (negation,), ops.ASHR: (sign,)}))


def spill_floats_at_barriers(kernel: Function, threads: int, room: int, phis_too: bool) -> None:
    """At a barrier, it takes a negated float to be uniform across the work-items.

    It makes negations of its own, so nothing computed from a float may cross one in a register.
    They go in shared memory, if there is `room`, since it moves volatile ones a lane at a time.
    `phis_too` is for a kernel on which it has crashed, while recomputing what crosses barriers.
    """
    resumed = []
    for block in list(kernel.blocks):
        for index in [n for n, value in enumerate(block.body) if value.op is ops.BARRIER][::-1]:
            resumed.append(cfg.split_block(kernel, block, index + 1))
            Builder(block).jump(resumed[-1])
    if not resumed:
        return
    users = defaultdict(list)
    for _, user, arg in uses(kernel):
        users[arg].append(user)
    floats = [value for value in kernel.values() if value.type.element.kind == "float"]
    floats += [phi for block in kernel.blocks for phi in block.phis if phis_too]
    tainted = cfg.postorder(None, lambda value: users[value] if value else floats)
    spill_live_in(kernel, resumed, set(filter(None, tainted)))
    _spill_to_shared(kernel, threads, room)


def _spill_to_shared(kernel: Function, threads: int, room: int) -> None:
    """Each value has a row, with an element for each thread."""
    rows, offsets = Global("spills", "shared", 0, 16), dict[Value, int]()
    for save in [value for value in kernel.values() if value.op is SAVE]:
        type = _in_memory(save.args[0].type)
        if type.kind in ("int", "float") and rows.size + (size := threads * type.size) <= room:
            offsets[save], rows.size = rows.size, rows.size + size + -size % rows.align

    def place(b: Builder, save: Value) -> Value:
        index, type = b.resize(b.emit(THREAD_ID, I32), I64), _in_memory(save.args[0].type)
        return b.offset(b.offset(rows.address, index, type), offsets[save])

    def store(b: Builder, save: Value) -> Value | None:
        if save not in offsets:
            return None
        (x,) = save.args
        return b.emit(
            ops.STORE, VOID, place(b, save), b.resize(x, _in_memory(x.type)), TRUE, attr=PLAIN
        )

    def load(b: Builder, restore: Value) -> Value | None:
        if (save := restore.attr_as(Value)) not in offsets:
            return None
        return b.resize(b.load(_in_memory(restore.type), place(b, save)), restore.type)

    if offsets:
        rewrite(kernel, Rules({SAVE: (store,), RESTORE: (load,)}))


def _in_memory(type: Type) -> Type:
    return I32 if type is I1 else type
