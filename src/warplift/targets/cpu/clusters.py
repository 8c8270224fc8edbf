"""Specialises a kernel for the shape of its clusters."""

import math

from warplift.ir import ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import ZERO, Function, Value, const
from warplift.ir.ops import Cluster
from warplift.ir.types import I32
from warplift.passes.rewrite import rewrite
from warplift.passes.simplify.algebra import SIMPLIFICATIONS
from warplift.targets.cpu import ops as cpu


def specialise_cluster(kernel: Function, shape: tuple[int, int, int] | None) -> None:
    """With no shape, the launch names no clusters, and each block is one."""
    sizes = dict(zip("xyz", shape or (1, 1, 1)))
    blocks = math.prod(sizes.values())

    def register(b: Builder, value: Value) -> Value:
        name, _, axis = (which := value.attr_as(Cluster)).partition(".")
        if which is Cluster.CTARANK:
            return b.emit(cpu.RANK, I32) if blocks > 1 else ZERO
        if name == "nclusterid":
            return b.divide(ops.UDIV, b.special(ops.Special(f"nctaid.{axis}")), sizes[axis])
        if which is Cluster.IS_EXPLICIT:
            return const(I32, shape is not None)
        return const(I32, sizes[axis] if axis else blocks)

    if kernel.has(ops.CLUSTER):
        rewrite(kernel, SIMPLIFICATIONS.then(Rules({ops.CLUSTER: (register,)})))
