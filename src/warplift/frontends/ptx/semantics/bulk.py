"""Bulk and tensor copies."""

from warplift.frontends.ptx.errors import Refusal
from warplift.frontends.ptx.modifiers import SCOPES
from warplift.frontends.ptx.operands import Operands
from warplift.frontends.ptx.semantics.registry import semantics
from warplift.ir import ops
from warplift.ir.core import ZERO, Value, const
from warplift.ir.ops import BulkCopy, BulkType, BulkUpdate, Groups, Scope, TensorCopy, Traversal
from warplift.ir.types import GENERIC, I16, I32, I64, VOID

_SPACES = ("global", "shared::cta", "shared::cluster", "shared")
_COMPLETES = "mbarrier::complete_tx::bytes"
_RANKS = {f"{n}d": n for n in range(1, 6)}
_UPDATES = {str(each): each for each in BulkUpdate if each is not BulkUpdate.NONE}
_TYPES = {**{str(each): each for each in BulkType}, "b32": BulkType.U32, "b64": BulkType.U64}
_LOAD_MODES = {
    "tile": Traversal.TILE,
    "tile::gather4": Traversal.ROWS,
    "im2col": Traversal.IM2COL,
    "im2col::w": Traversal.WIDE,
    "im2col::w::128": Traversal.WIDE_128,
}
_STORE_MODES = {
    "tile": Traversal.TILE,
    "tile::scatter4": Traversal.ROWS,
    "im2col_no_offs": Traversal.IM2COL,
}


def _half(i: Operands, index: int) -> Value:
    return i.b.resize(i.read(index, I16), I32)


def _policy(i: Operands, index: int) -> Value:
    return i.read(index, I64) if i.has("L2::cache_hint") and i.kind(index) else const(I64, 0)


def _is_multicast(i: Operands) -> bool:
    return i.has("multicast::cluster", "multicast::cluster::16b")


@semantics("cp.async.bulk", "cp.reduce.async.bulk", needs_branch=True)
def copy_bytes(i: Operands) -> None:
    to, source = i.word(_SPACES), i.word(_SPACES)
    i.has("weak")
    form = BulkCopy(scope=i.choice(SCOPES) if i.has("relaxed") else Scope.THREAD)
    if "reduce" in i.name and source != "global":
        form = form._replace(update=i.choice(_UPDATES), type=i.choice(_TYPES))
        i.has("noftz")  # which changes no machine code: subnormals always count
    elif form.scope is not Scope.THREAD:
        i.require("b128")
    if to == "global":
        _store_bytes(i, form, source)
        return
    i.require(_COMPLETES)
    if source == "global":
        _load_bytes(i, form._replace(remote=to == "shared::cluster"))
    else:
        copy = i.address(0, "shared"), i.address(1, "shared"), i.word_at(2)
        i.b.emit(ops.BULK_SEND, VOID, *copy, i.address(3, "shared"), attr=form)


def _load_bytes(i: Operands, form: BulkCopy) -> None:
    form = form._replace(multicast=_is_multicast(i), overhangs=i.has("ignore_oob"))
    copy, index = (i.address(0, "shared"), i.address(1, "global"), i.word_at(2)), 3
    if form.overhangs and i.kind(index) != "address":  # how many bytes at each end mean nothing
        i.word_at(index)
        i.word_at(index + 1)
        index += 2
    signal = i.address(index, "shared"), _half(i, index + 1) if form.multicast else ZERO
    policy = _policy(i, index + 1 + form.multicast)
    i.b.emit(ops.BULK_LOAD, VOID, *copy, *signal, policy, attr=form)


def _store_bytes(i: Operands, form: BulkCopy, source: str) -> None:
    if source == "global":
        raise Refusal("a copy within global memory is not known")
    i.require("bulk_group")
    is_masked = form.update is BulkUpdate.NONE and i.has("cp_mask")
    mask = _half(i, len(i.operands) - 1) if is_masked else const(I32, ops.EVERY_BYTE)
    copy = i.address(0, "global"), i.address(1, "shared"), i.word_at(2)
    i.b.emit(ops.BULK_STORE, VOID, *copy, mask, _policy(i, 3), attr=form)


@semantics("cp.async.bulk.prefetch", needs_branch=True)
def prefetch_bytes(i: Operands) -> None:
    i.require("L2", "global")
    i.b.emit(ops.BULK_PREFETCH, VOID, i.address(0, "global"), i.word_at(1), _policy(i, 2))


@semantics("st.bulk", needs_branch=True)
def clear_bytes(i: Operands) -> None:
    i.has("weak")
    if i.immediate(2):
        raise Refusal("only a fill with zeros is known")
    i.b.emit(ops.BULK_ZERO, VOID, i.shared_address(0), i.read(1, I32, chop=True))


@semantics("cp.async.bulk.commit_group", needs_branch=True)
def commit_copies(i: Operands) -> None:
    i.b.emit(ops.COMMIT_COPIES, VOID, attr=Groups(bulk=True))


@semantics("cp.async.bulk.wait_group", needs_branch=True)
def await_copies(i: Operands) -> None:
    i.b.emit(ops.AWAIT_COPIES, VOID, attr=Groups(True, i.immediate(0), i.has("read")))


def _tensor_form(i: Operands, modes: dict[str, Traversal]) -> TensorCopy:
    form = TensorCopy(i.choice(_RANKS), i.choice(modes, Traversal.TILE))
    if not form.is_possible:
        raise Refusal(f"its mode is not known for {form.rank} dimensions")
    return form


def _tensor(i: Operands, index: int, form: TensorCopy) -> tuple[Value, list[Value]]:
    """The map's address and the coordinates, from `[map, {x, y}]`."""
    parts = i.operand(index, "list").items
    if len(parts) != 2:
        raise Refusal("it needs a tensor map and a vector of coordinates")
    tensor_map = i.b.cast(i.read(parts[0], I64), GENERIC)
    return tensor_map, [i.word_at(each) for each in i.items(parts[1], form.coordinates)]


def _offsets(i: Operands, index: int, form: TensorCopy) -> Value:
    """They are added up as ptxas does it, so one that is too large spills into the next."""
    b, total, start, widths = i.b, ZERO, 0, form.offset_widths
    for offset, width in zip(i.items(index, len(widths)) if widths else (), widths):
        total = b.add(total, b.shl(b.resize(i.read(offset, I16), I32), start))
        start += width
    return b.and_(total, 0xFFFF)


@semantics("cp.async.bulk.tensor", "cp.reduce.async.bulk.tensor", needs_branch=True)
def copy_tensor(i: Operands) -> None:
    to, source = i.word(_SPACES), i.word(_SPACES)
    if (to == "global") == (source == "global"):
        raise Refusal("a tensor goes between global and shared memory")
    if to == "global":
        _store_tensor(i)
    else:
        _load_tensor(i, remote=to == "shared::cluster")


def _load_tensor(i: Operands, remote: bool) -> None:
    if "reduce" in i.name:
        raise Refusal("a tensor is reduced only in global memory")
    i.require(_COMPLETES)
    paired = i.word(("cta_group::1", "cta_group::2"), "").endswith("2")
    form = _tensor_form(i, _LOAD_MODES)
    form = form._replace(remote=remote, multicast=_is_multicast(i), paired=paired)
    (tensor_map, coordinates), index = _tensor(i, 1, form), 3 + bool(form.offset_widths)
    places = i.address(0, "shared"), tensor_map, i.address(2, "shared")
    receivers = _half(i, index) if form.multicast else ZERO
    details = receivers, _offsets(i, 3, form), _policy(i, index + form.multicast)
    i.b.emit(ops.TENSOR_LOAD, VOID, *places, *details, *coordinates, attr=form)


def _store_tensor(i: Operands) -> None:
    i.require("bulk_group")
    form = _tensor_form(i, _STORE_MODES)
    if "reduce" in i.name:
        form = form._replace(update=i.choice(_UPDATES))
    tensor_map, coordinates = _tensor(i, 0, form)
    operands = i.address(1, "shared"), tensor_map, _policy(i, 2), *coordinates
    i.b.emit(ops.TENSOR_STORE, VOID, *operands, attr=form)


@semantics("cp.async.bulk.prefetch.tensor", needs_branch=True)
def prefetch_tensor(i: Operands) -> None:
    i.require("L2", "global")
    form = _tensor_form(i, _LOAD_MODES)
    tensor_map, coordinates = _tensor(i, 0, form)
    details = _offsets(i, 1, form), _policy(i, 1 + bool(form.offset_widths))
    i.b.emit(ops.TENSOR_PREFETCH, VOID, tensor_map, *details, *coordinates, attr=form)
