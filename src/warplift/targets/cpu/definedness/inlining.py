"""Makes plain accesses of those to the shadow of shared memory, which are the most frequent.

They then move whole warps as the kernel's own do. A routine is called only for what is undefined.
"""

from functools import reduce

from warplift.instrument.definedness.ops import SHADOW_LOAD, SHADOW_STORE, ShadowLoad, ShadowStore
from warplift.ir import ops
from warplift.ir.arrays import SharedArray, in_array
from warplift.ir.builder import Builder
from warplift.ir.core import Function, Location, Value, const
from warplift.ir.ops import IntCC
from warplift.ir.types import I32, INTEGERS, SHARED, Type, vector
from warplift.targets.cpu.shadow_memory import Area


def inline_shadows(kernel: Function, area: Area) -> None:
    """Each follows the kernel's own access, so that a bad address faults there."""
    bounds = SharedArray("its shadow", area.distance, area.stacks_at)
    for block in kernel.blocks:
        b, body, block.body = Builder(block), block.body, []
        loaded, waiting = set[Value](), None
        for value, following in zip(body, [*body[1:], body[-1]]):
            b.location = in_array(value.location or Location(0, ""), bounds)
            if value.op is SHADOW_LOAD and value.args[1] in loaded:
                _load(b, value, area)
            elif value.op is SHADOW_STORE and _stores_to_shared(following, value.args[1]):
                waiting = value
                continue
            elif value.op is ops.LOAD and value.args[0].type is SHARED:
                loaded.add(value.args[0])
            block.body.append(value)
            if waiting:
                _store(b, waiting, area)
                waiting = None


def _stores_to_shared(value: Value, address: Value) -> bool:
    return value.op is ops.STORE and value.args[0] is address and address.type is SHARED


def _bytes(size: int) -> Type:
    return INTEGERS[8 * size] if size <= 4 else vector(I32, size // 4)


def _load(b: Builder, value: Value, area: Area) -> None:
    (site, address, guard), form = value.args, value.attr_as(ShadowLoad)
    held = b.load(_bytes(form.size), b.offset(address, area.distance), guard)
    is_undefined = b.icmp(IntCC.NE, reduce(b.and_, b.elements(held)), -1)
    value.args, value.attr = (site, address, b.and_(guard, is_undefined)), form._replace(rare=True)


def _store(b: Builder, value: Value, area: Area) -> None:
    (site, address, *shadow, guard), form = value.args, value.attr_as(ShadowStore)
    type = _bytes(form.size)
    valid = const(type.element, -1)
    valid = b.vector([valid] * type.count) if type.count > 1 else valid
    b.store(b.offset(address, area.distance), valid, guard)
    if shadow:
        is_undefined = b.and_(guard, b.icmp(IntCC.NE, shadow[0], 0))
        value.args, value.attr = (site, address, *shadow, is_undefined), form._replace(rare=True)
        b.block.body.append(value)
