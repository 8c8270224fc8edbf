"""The support routines that every kernel has: its entry point, and the scheduler of its warps."""

import math

from warplift.ir.types import I32
from warplift.passes.legalize.pointers import SHARED_WINDOW
from warplift.targets.cpu import abi
from warplift.targets.cpu.host import host
from warplift.targets.cpu.layout import REGION_CACHE, Layout
from warplift.targets.cpu.writer.access_routines import LaneAccess, access_routines
from warplift.targets.cpu.writer.code import listed
from warplift.targets.cpu.writer.template import fill


def support_routines(
    layout: Layout, lockstep: bool, checked: bool, accesses: dict[LaneAccess, str]
) -> str:
    """The entry point, the scheduler of a block's warps, and a routine for each of the accesses."""
    names = "stack_bytes shared_at warps_at stacks_at warp_stride warps worker_bytes"
    names += " block_bytes cluster_size tensor_memory_at definedness_at definedness_cleared"
    constants = {name: getattr(layout, name) for name in names.split()}
    constants["shared_bytes"] = "%given" if layout.shared_room else layout.shared_bytes
    constants["last_lanes"] = (1 << (math.prod(layout.block) - 1) % abi.LANES + 1) - 1
    constants["shared_window"] = SHARED_WINDOW + layout.shared_origin
    flags = {"may_wait": layout.may_wait, "clustered": layout.clustered, "checks": checked}
    flags["pauses"] = layout.may_wait or layout.clustered
    x, y, _ = layout.cluster
    constants |= {
        "cluster": listed(I32, *layout.cluster),
        "cluster_steps": listed(I32, 1, x, x * y),
    }
    constants |= {name: int(flag) for name, flag in flags.items()}
    constants["cleared_bytes"] = abi.TENSOR_HEADER * layout.has_tensor_memory
    constants["region_cache_bytes"] = layout.shared_at - REGION_CACHE
    parts = ["grid", "resident" if layout.may_wait else "in_turn"]
    parts += ["lockstep" if lockstep else "independent", "regions", "spaces", "permute"]
    parts += ["cluster" if layout.clustered else "single", host().family]
    routines = [fill(name, **constants) for name in parts]
    return "\n".join([*routines, *access_routines(layout, accesses, constants)])


def reducing_routine(operation: str, neutral: int) -> str:
    vector = "<32 x i32>"
    combined = f"{operation} {vector} %so_far, %offered"
    if operation[1:] in ("min", "max"):
        combined = f"call {vector} @llvm.{operation}.v32i32({vector} %so_far, {vector} %offered)"
    return fill("combine", operation=operation, neutral=neutral, combined=combined)
