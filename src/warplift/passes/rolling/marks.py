"""The op that says how far a loop was unrolled. Only the C++ target has it."""

from warplift.ir.op import Op

FULLY = 0
UNROLL = Op(
    "unroll",
    "-> void",
    "In a loop's header: it was so many copies, or 0 for all.",
    "writes",
    attr=int,
)
