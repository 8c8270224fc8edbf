"""Changes to tensor maps, which are plain stores as in machine code, and the fences after them."""

from warplift.frontends.ptx.errors import Refusal
from warplift.frontends.ptx.modifiers import ORDERINGS, SCOPES
from warplift.frontends.ptx.operands import Operands
from warplift.frontends.ptx.semantics.registry import semantics
from warplift.ir import ops
from warplift.ir.core import ALL_ONES, TRUE, Value, const
from warplift.ir.ops import Operation
from warplift.ir.types import GENERIC, I32, I64, SHARED, VOID
from warplift.numerics import tensor_map as layout
from warplift.numerics.tensor_map import Element, Field

_Change = dict[Field, Value | int]
_BY_DIMENSION = {"box_dim": layout.BOX, "global_dim": layout.SIZES, "element_stride": layout.STEPS}
# What each number sets, of a field that takes only constants. No type clears the rounding to tf32.
_CHOICES: dict[str, list[dict[Field, int]]] = {
    "elemtype": [
        *({layout.ELEMENT: n} for n in range(Element.B4X16)),
        *({layout.ELEMENT: n, layout.ROUNDS_TO_TF32: 1} for n in (Element.F32, Element.F32_FTZ)),
        *({layout.ELEMENT: n} for n in range(Element.B4X16, len(Element))),
    ],
    "interleave_layout": [{layout.INTERLEAVE: n} for n in range(3)],
    "swizzle_mode": [{layout.SWIZZLE: n % 4, layout.SWIZZLES_96: n // 4} for n in range(5)],
    "swizzle_atomicity": [{layout.ATOMICITY: n} for n in range(4)],
    "fill_mode": [{layout.FILLS_NAN: n} for n in range(2)],
}


def _numbered(i: Operands, count: int) -> int:
    if not 0 <= (number := i.immediate(1)) < count:
        raise Refusal(f"{number} is out of range for that field")
    return number


def _change(i: Operands) -> _Change:
    b, name = i.b, i.word(("global_address", "global_stride", "rank", *_BY_DIMENSION, *_CHOICES))
    i.require("b64" if name in ("global_address", "global_stride") else "b32")
    if name in _CHOICES:
        return dict(_CHOICES[name][_numbered(i, len(_CHOICES[name]))])
    if name in _BY_DIMENSION:
        return {_BY_DIMENSION[name][_numbered(i, layout.MOST_DIMENSIONS)]: i.word_at(2)}
    if name == "rank":  # which is given less one
        return {layout.RANK: b.add(i.word_at(1), 1)}
    if name == "global_stride":
        low, high = layout.STRIDES[_numbered(i, len(layout.STRIDES))]
        units = b.lshr(i.read(2, I64), layout.STRIDE_UNIT.bit_length() - 1)
        return {low: b.low(units), high: b.high(units)}
    (low, high), address = layout.ADDRESS, i.read(1, I64)
    return {low: b.low(address), high: b.high(address), layout.LARGE_ALLOCATION: 0}


@semantics("tensormap.replace", needs_branch=True)
def replace_field(i: Operands) -> None:
    i.require("tile", "b1024")
    b, start = i.b, i.address(0, i.space(0, "global", "shared"))
    for field, given in _change(i).items():
        place = b.offset(start, field.word)
        word = b.add(const(I32, given) if isinstance(given, int) else given, -field.bias)
        if field.width < 32:
            others = b.and_(b.load(I32, place), ~field.mask)
            word = b.or_(others, b.and_(b.shl(word, field.start), field.mask))
        b.store(place, word)


def _whole_map(i: Operands, index: int) -> None:
    if i.immediate(index) != layout.SIZE:
        raise Refusal(f"a tensor map has {layout.SIZE} bytes")


@semantics("tensormap.cp_fenceproxy", needs_branch=True)
def publish_copy(i: Operands) -> None:
    """Each lane of the warp copies a word."""
    i.require("global", "shared::cta", "tensormap::generic", "release", "sync", "aligned")
    _whole_map(i, 2)
    b, scope = i.b, i.choice(SCOPES)
    lane = b.special(ops.Special.LANEID)
    b.emit(ops.SYNC_WARP, VOID, ALL_ONES, attr=ops.CONVERGED)
    word = b.load(I32, b.offset(i.address(1, "shared"), lane, I32))
    place = b.offset(i.address(0, "global"), b.resize(lane, I64), I32)
    b.emit(ops.ATOMIC, I32, place, word, TRUE, attr=ops.Atomic(Operation.XCHG, scope))
    b.emit(ops.TENSOR_MAP_RELEASE, VOID, attr=scope)


@semantics("fence.proxy.tensormap::generic", needs_branch=True)
def order_changes(i: Operands) -> None:
    scope = i.choice(SCOPES)
    if i.word(("release", "acquire")) == "release":
        i.b.emit(ops.TENSOR_MAP_RELEASE, VOID, attr=scope)
    else:
        _whole_map(i, 1)
        tensor_map = i.b.cast(i.address(0, "generic"), GENERIC)
        i.b.emit(ops.TENSOR_MAP_ACQUIRE, VOID, tensor_map, attr=scope)


@semantics(*(f"prefetch{space}.tensormap" for space in ("", ".param", ".const")), needs_branch=True)
def prefetch_map(i: Operands) -> None:
    space = i.name.split(".")[1].replace("tensormap", "generic")
    i.b.emit(ops.TENSOR_MAP_PREFETCH, VOID, i.b.cast(i.address(0, space), GENERIC))


@semantics("fence.proxy.async::generic", needs_branch=True)
def order_copies_in_cluster(i: Operands) -> None:
    """The restriction to shared memory only weakens it."""
    i.word([f"sync_restrict::shared::{part}" for part in ("cta", "cluster", "cluster::read")])
    i.b.fence(i.choice(SCOPES), i.choice(ORDERINGS))
    i.b.emit(ops.PROXY_FENCE, VOID, attr=SHARED)


@semantics("fence.proxy.alias", "membar.proxy.alias", needs_branch=True)
def order_aliases(i: Operands) -> None:
    if i.has("acquire", "release"):  # the whole fence does the work of either half
        i.require("sys")
    i.b.emit(ops.ALIAS_FENCE, VOID)
