"""Removes from a kernel module the instructions that do not change what it computes."""

from warplift.spirv import binary
from warplift.spirv.decoder import decode

_HINTS = ("OpLoopMerge", "OpSelectionMerge", "OpLoopControlINTEL")


def without_hints(code: bytes) -> bytes:
    """Drops debug records and merges. Shaders need their merges, so it is not for those."""
    header, decoded = decode(code, keep_unknown=True)
    kept = [binary.MAGIC, *header]
    for _, shape, words in decoded:
        if not shape.is_debug and shape.instruction.name not in _HINTS:
            kept += words
    return binary.pack(kept)
