"""How each modifier of PTX's accesses, atomics, fences and barriers is handled.

State spaces, types and operations are not listed. An instruction with any other is refused.
"""

from warplift.handling import Handling, harmless, kept, refused
from warplift.ir.ops import Access, Ordering, Scope

SCOPES = Scope.spelled(cta="block", cluster="device", gpu="device", sys="system")
ORDERINGS = Ordering.spelled(sc="seq_cst", acq_rel="acq_rel", acquire="acquire", release="release")
# Those that pass a cache by see what other threads write, and code polls with them.
CACHINGS = {
    "cg": Access(Scope.DEVICE),
    **dict.fromkeys(("cv", "wt", "volatile"), Access(Scope.SYSTEM, volatile=True)),
}
CACHE_CHOICES = ("ca", "cs", "lu", "wb")
PREFETCHES = {"L2::64B": 64, "L2::128B": 128, "L2::256B": 256}
_EVICTIONS = [f"evict_{priority}" for priority in ("normal", "unchanged", "first", "last")]
HINTS = (
    *(f"{level}::{eviction}" for level in ("L1", "L2") for eviction in _EVICTIONS),
    "L1::no_allocate", *PREFETCHES,
)  # fmt: skip
FENCE_RESTRICTIONS = (
    "mbarrier_init", "sync_restrict::shared::cta", "sync_restrict::shared::cluster",
)  # fmt: skip

MODIFIERS: dict[str, Handling] = {
    **dict.fromkeys(SCOPES, kept("The scope. A cluster's becomes the GPU's, as in ptxas")),
    **dict.fromkeys(("weak", "relaxed"), kept("A plain access, or an atomic one")),
    **dict.fromkeys(ORDERINGS, kept("A fence of that kind and scope, beside the access")),
    **dict.fromkeys(CACHINGS, kept("A relaxed access; all but `.cg` are volatile")),
    "mmio": kept("An access to a device's register"),
    "nc": kept("A load of memory that does not change"),
    "noftz": kept("Without it, a sum of floats flushes, except in shared memory"),
    "aligned": kept("Without it, `barrier` lets lanes arrive apart"),
    "async": kept("A fence for asynchronous copies"),
    **dict.fromkeys(
        (*CACHE_CHOICES, *HINTS, "L2::cache_hint"), harmless("It only guides the caches")
    ),
    **dict.fromkeys(FENCE_RESTRICTIONS, harmless("It weakens a fence, which is kept whole")),
    "alias": kept("A fence for two addresses of the same memory"),
    "tensormap::generic": kept("A fence for tensor maps"),
    "unified": refused("variables that have one address on every device"),
}
