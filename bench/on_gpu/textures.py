"""Records what the texture unit gives: its weights, formats, address modes, levels and cubes."""

import numpy as np

from bench.on_gpu.launching import agreement, build, record
from warplift import Texture

FETCHES = {
    "line": "tex1D<float4>(t, p.x)",
    "plane": "tex2D<float4>(t, p.x, p.y)",
    "solid": "tex3D<float4>(t, p.x, p.y, p.z)",
    "layer": "tex2DLayered<float4>(t, p.x, p.y, (int)p.z)",
    "cube": "texCubemap<float4>(t, p.x, p.y, p.z)",
    "gather": "tex2Dgather<float4>(t, p.x, p.y, 1)",
    "level": "tex2DLod<float4>(t, p.x, p.y, p.z)",
    "gradient": "tex2DGrad<float4>(t, p.x, p.y, {p.z, p.w / 4}, {p.z / 8, p.w})",
}
_KERNEL = """
extern "C" __global__ void {name}(cudaTextureObject_t t, const float4 *points, float4 *out) {{
  float4 p = points[blockIdx.x * blockDim.x + threadIdx.x];
  out[blockIdx.x * blockDim.x + threadIdx.x] = {fetch};
}}
"""
POINTS, BLOCK = 1024, 128
BORDER = (0.3, -0.7, 1.5, 0.001)


def texels(rng, type, *shape):
    """Of four channels. The floats' exponents differ, so that a sum shows how it is aligned."""
    shape = (*shape, 4)
    if np.dtype(type).kind == "f":
        return (rng.normal(size=shape) * 2.0 ** rng.integers(-10, 10, shape)).astype(type)
    return rng.integers(np.iinfo(type).min, np.iinfo(type).max, shape, type, endpoint=True)


def points(rng, low, high):
    """A quarter lie on a grid, where weights are ties."""
    drawn = rng.uniform(low, high, (POINTS, 4))
    drawn[::4] = np.round(drawn[::4] * 512) / 512
    return drawn.astype(np.float32)


def cases(rng):
    """Each is a name, a fetch, the texels, the texture's options, and the points."""
    corners = np.eye(4, dtype=np.float32).reshape(2, 2, 4)
    yield "weights", "plane", corners, {}, points(rng, 0.5, 1.5)
    for type in ("float32", "float16", "uint8", "int8", "uint16", "int16"):
        reads = {"normalized_reads": "int" in type}
        yield type, "plane", texels(rng, type, 5, 7), reads, points(rng, -1, 8)
        yield f"{type}_3d", "solid", texels(rng, type, 3, 4, 5), reads, points(rng, -1, 5)
        how = {"address": "border", "border": BORDER, **reads}
        yield f"{type}_border", "plane", texels(rng, type, 2, 3), how, points(rng, -1, 4)
    srgb = {"normalized_reads": True, "srgb": True}
    yield "srgb", "plane", texels(rng, "uint8", 16, 16), srgb, points(rng, 0, 16)
    odd = np.float32([np.inf, -np.inf, np.nan, 1e-40, -0.0, 0, 3e38, 1, 2e-38])
    yield "specials", "plane", rng.choice(odd, (8, 8, 4)), {}, points(rng, 0, 8)
    for mode in ("wrap", "mirror", "clamp", "border"):
        for filter in ("point", "linear"):
            how = {"address": mode, "normalized_coordinates": True, "filter": filter}
            where = points(rng, -2.5, 2.5)
            where[:16, 0] = [np.nan, np.inf, -np.inf, 1e9, -1e9, 1e-40, -1e-9, 1] * 2
            yield f"{mode}_{filter}", "plane", texels(rng, "f4", 5, 7), how, where
    yield "1d", "line", texels(rng, "f4", 9), {"address": "border"}, points(rng, -1, 10)
    yield "layers", "layer", texels(rng, "f4", 3, 4, 4), {"layered": True}, points(rng, -2, 5)
    cube = {"cube": True, "normalized_coordinates": True}
    yield "cube", "cube", texels(rng, "f4", 6, 4, 4), cube, points(rng, -1, 1)
    yield "gather", "gather", texels(rng, "f4", 5, 7), {}, points(rng, -1, 8)
    levels = [texels(rng, "f4", max(12 >> n, 1), 16 >> n) for n in range(5)]
    for filter in ("point", "linear"):
        how = {"level_filter": filter}
        yield f"levels_{filter}", "level", levels, how, points(rng, (0, 0, -1, 0), (1, 1, 5, 1))
        yield f"gradients_{filter}", "gradient", levels, how, points(rng, 0, (1, 1, 0.5, 0.5))


def run(log):
    module = build("".join(_KERNEL.format(name=name, fetch=x) for name, x in FETCHES.items()))
    chosen = list(cases(np.random.default_rng(0)))
    for name, fetch, image, options, where in chosen[:2] if log.quick else chosen:
        texture = Texture(image, channels=4, **{"filter": "linear", **options})
        out = np.zeros((POINTS, 4), np.float32)
        ours = record(module[fetch], POINTS // BLOCK, BLOCK, (texture, where), out)
        levels = {f"level{n}": level for n, level in enumerate(texture.arrays)}
        log.keep(f"textures.{name}", points=where, results=out, **levels)
        log.row("Textures", case=name, **agreement(ours, out))
