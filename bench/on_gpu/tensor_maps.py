"""Records the tensor maps that the driver encodes, with one field changed at a time."""

from dataclasses import replace

import numpy as np

import warplift
from warplift.runtime.cuda.driver import first_gpu
from warplift.runtime.cuda.tensor_maps import encode
from warplift.runtime.tensor_maps import SWIZZLES, TYPES, Description, Kind

PLAIN = Description("f16", 0, (256, 96), (512,), (16, 8), (1, 1))
IMAGES = Description(
    "f16", 0, (64, 10, 12, 2), (128, 1280, 15360), (16, 32), (1, 1, 1, 1),
    kind=Kind.IM2COL, corners=[(-1, -2), (-3, 1)],
)  # fmt: skip


def of_rank(base, rank):
    changes = {"sizes": (64, 9, 7, 5, 3)[:rank], "steps": (1,) * rank}
    changes["strides"] = (128, 2048, 16384, 1 << 17)[: rank - 1]
    if base.kind is Kind.TILED:
        return replace(base, **changes, box=(16, 4, 3, 2, 1)[:rank])
    return replace(base, **changes, corners=[(-1, -2), (-3, 1), (2, 3)][: rank - 2])


def cases():
    yield "plain", PLAIN
    yield "im2col", IMAGES
    for type in TYPES:
        yield type, replace(PLAIN, type=type, strides=(2048,), box=(128, 8))
    for swizzle in list(SWIZZLES)[1:]:
        yield f"swizzle_{swizzle}", replace(PLAIN, swizzle=swizzle)
    for promotion in (1, 2, 3):
        yield f"promotion_{promotion}", replace(PLAIN, promotion=promotion)
    for rank in (1, 3, 4, 5):
        yield f"rank_{rank}", of_rank(PLAIN, rank)
    yield "nan_fill", replace(PLAIN, fills_nan=True)
    yield "steps", replace(PLAIN, steps=(2, 3))
    yield "large_box", replace(PLAIN, box=(256, 64))
    yield "small", replace(PLAIN, sizes=(16, 8), strides=(32,))
    yield "huge", replace(PLAIN, sizes=(1 << 32, 3), strides=(0xA5_0000_0010,))
    for size in (16, 32):
        yield f"interleave_{size}", replace(of_rank(PLAIN, 3), interleave=size, swizzle=32)
    for rank in (3, 5):
        yield f"im2col_rank_{rank}", of_rank(IMAGES, rank)
    yield "im2col_pixels", replace(IMAGES, box=(8, 1000))
    yield "im2col_steps", replace(IMAGES, steps=(1, 2, 3, 1))
    yield "im2col_wide", replace(IMAGES, kind=Kind.WIDE, corners=[(-1, -2)], swizzle=128)


def attempt(action, *args):
    """Its result, or None if it refuses."""
    try:
        return action(*args)
    except (warplift.Error, RuntimeError):  # the bindings raise that if the driver lacks a function
        return None


def run(log):
    with (gpu := first_gpu()).acquired():
        address, same = gpu.allocate(1 << 20), []
        for name, description in cases() if gpu.version >= 90 else ():
            given = replace(description, address=address)
            theirs, ours = attempt(encode, gpu, given), attempt(given.encoded)
            if theirs:
                log.keep(f"tensor_maps.{name}", bytes=np.frombuffer(theirs, np.uint8))
            if theirs and ours == theirs:
                same.append(name)
            elif theirs and ours:
                bits = (f"{n}:{x ^ y:02x}" for n, (x, y) in enumerate(zip(ours, theirs)) if x != y)
                log.row("Tensor maps", case=name, differences=" ".join(bits))
            else:
                who = "warplift" if theirs else "the driver" if ours else "both"
                log.row("Tensor maps", case=name, differences=f"refused by {who}")
    if same:
        log.row("Tensor maps", case=" ".join(same), differences="none")
