"""Has the driver encode a tensor map, since a GPU may read bits that warplift's own lack."""

import ctypes

from warplift.numerics.tensor_map import SIZE
from warplift.runtime.cuda.driver import Gpu
from warplift.runtime.tensor_maps import SWIZZLES, TYPES, Description, Kind


def encode(gpu: Gpu, given: Description) -> bytes:
    api = gpu.api
    type = api.CUtensorMapDataType(list(TYPES).index(given.type))
    sizes, strides = ([api.cuuint64_t(n) for n in x or [0]] for x in (given.sizes, given.strides))
    tensor = type, len(given.sizes), given.address, sizes, strides
    steps = [api.cuuint32_t(n) for n in given.steps]
    interleave = api.CUtensorMapInterleave(given.interleave // 16)
    rest = (
        api.CUtensorMapSwizzle(list(SWIZZLES).index(given.swizzle)),
        api.CUtensorMapL2promotion(given.promotion),
        api.CUtensorMapFloatOOBfill(int(given.fills_nan)),
    )
    own: tuple[object, ...]
    if given.kind is Kind.TILED:
        name, own = "Tiled", ([api.cuuint32_t(n) for n in given.box], steps, interleave)
    elif given.kind is Kind.IM2COL:
        name, own = "Im2col", (*map(list, zip(*given.corners)), *given.box, steps, interleave)
    else:
        mode = api.CUtensorMapIm2ColWideMode(0)
        name, own = "Im2colWide", (*given.corners[0], *given.box, steps, interleave, mode)
    made = gpu.call(f"cuTensorMapEncode{name}", *tensor, *own, *rest)
    return ctypes.string_at(made.getPtr(), SIZE)
