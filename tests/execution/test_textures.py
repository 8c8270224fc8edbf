"""Texture fetches, against the model in `texture_model.py`."""

import functools
import itertools
import zlib

import numpy as np
import pytest

from tests.execution.texture_model import Model
from warplift import KernelFault
from warplift.runtime.textures import Surface, Texture

pytestmark = pytest.mark.usual_builds("75", "90-ptx")

GEOMETRIES = ("1d", "2d", "3d", "a1d", "a2d", "cube", "acube")
THREADS = 45
INPUT = np.dtype([
    ("layer", "u4"), ("at", "f4", 3), ("level", "f4"), ("dx", "f4", 3), ("dy", "f4", 3),
    ("offsets", "i4", 3),
])  # fmt: skip
FORMS = [
    *(f"tex.{each}.v4.f32.f32{'+' * ('cube' not in each)}" for each in GEOMETRIES),
    *(f"tex.level.{each}.v4.f32.f32" for each in ("2d", "3d", "acube")),
    *(f"tex.{each}.v4.u32.s32+" for each in ("1d", "3d", "a2d")),
    *("tld4.r.2d.v4.f32.f32+", "tld4.g.acube.v4.f32.f32"),
]
GRADIENTS = [
    *("tex.grad.1d.v4.f32.f32", "tex.grad.3d.v4.u32.f32", "tex.grad.cube.v4.f32.f32"),
    "tex.grad.a2d.v4.f32.f32+",
]


def geometry_of(form):
    return next(word for word in form.split(".") if word in GEOMETRIES)


def instruction(form):
    """A + asks for offsets. The operands from %5 on are the words of an `INPUT`."""
    geometry = geometry_of(form)
    axes = 3 if "cube" in geometry else int(geometry[-2])

    def vector(first, *before):
        numbers = [*before, *range(first, first + axes)]
        return "{" + ",".join(f"%{n}" for n in numbers + numbers[-1:] * (len(numbers) == 3)) + "}"

    extras = ["%9"] * ("level" in form) + [vector(10), vector(13)] * ("grad" in form)
    place = f"[%4, {vector(6, *[5] * (geometry[0] == 'a'))}]"
    operands = ["{%0,%1,%2,%3}", place, *extras, *[vector(16)] * form.endswith("+")]
    return f"{form.rstrip('+')} {', '.join(operands)};"


def kernel(name, forms):
    """The texture is a parameter, unless the threads are given one each."""
    inputs = ", ".join(f'"r"(x[{n}])' for n in range(14))
    cases = "".join(
        f'case {n}: asm volatile("{instruction(form)}"'
        f' : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w) : "l"(texture), {inputs}); break;\n'
        for n, form in enumerate(forms)
    )
    return f"""
    extern "C" __global__ void {name}(int form, cudaTextureObject_t texture, int *in, uint4 *out) {{
      int *x = in + 14 * threadIdx.x;
      uint4 r = {{}};
      if (threadIdx.x % 11 != 5) switch (form) {{ {cases} }}
      out[threadIdx.x] = r;
    }}"""


SOURCE = f"""{kernel("fetch", FORMS)}{kernel("gradients", GRADIENTS)}
extern "C" __global__ void each_its_own(cudaTextureObject_t *textures, float *at, unsigned *out) {{
  cudaTextureObject_t texture = textures[threadIdx.x];
  out += 4 * threadIdx.x;
  asm volatile("{{ .reg .pred p; tex.2d.v2.f16x2.f32 {{%0, %1}}|p, [%4, {{%5, %5}}], %5;"
      "selp.b32 %2, 1, 0, p; txq.height.b32 %3, [%4]; }}"
      : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
      : "l"(texture), "f"(at[threadIdx.x]));
}}
"""
ACTIVE = np.arange(THREADS) % 11 != 5
FORMATS = [
    ("f4", 1), ("f4", 4), ("f2", 2), ("u1", 4), ("i1", 1), ("u2", 1), ("i2", 4), ("i4", 2),
]  # fmt: skip
MODES = ("clamp", "border", "wrap", "mirror")


def random_texels(random, shape, dtype):
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    limits = np.finfo(dtype)
    texels = random.standard_normal(shape) * 2.0 ** random.integers(-10, 11, shape)
    edges = [-0.0, 0.0, np.inf, -np.inf, np.nan, limits.max, limits.tiny, -limits.tiny / 4]
    return np.where(random.random(shape) < 0.08, random.choice(edges, shape), texels).astype(dtype)


def make(geometry, levels, **sampler):
    """A texture and its model, from levels in the model's shape."""
    cube, layered, channels = "cube" in geometry, geometry[0] == "a", levels[0].shape[-1]

    def shaped(level):
        slices, height, width, _ = level.shape
        outer = [slices // 6] * layered + [6] if cube else [slices] * (layered or geometry == "3d")
        return level.reshape(*outer, *[height] * ("1d" not in geometry), width, -1)

    arrays = [shaped(level) if channels > 1 else shaped(level)[..., 0] for level in levels]
    mipmapped = len(levels) > 1
    sampler["normalized_coordinates"] = mipmapped or sampler.get("normalized_coordinates", False)
    given = arrays if mipmapped else arrays[0]
    texture = Texture(given, channels=channels, layered=layered, cube=cube, **sampler)
    return texture, Model(levels, mipmapped, **sampler)


def level_shapes(geometry, count, sizes=(5, 6, 13)):
    depth, height, width = sizes
    slices = {"3d": depth, "a1d": 3, "a2d": 3, "cube": 6, "acube": 12}.get(geometry, 1)
    height = width if "cube" in geometry else 1 if "1d" in geometry else height
    for n in range(count):
        yield max(slices >> n * (geometry == "3d"), 1), max(height >> n, 1), max(width >> n, 1)


def random_sampler(random, dtype, mipmapped, normalized):
    reads = dtype.kind != "f" and dtype.itemsize < 4 and random.random() < 0.8
    filters = ("point", "linear", "linear") if reads or dtype.kind == "f" else ("point",)
    sampler = {
        "filter": str(random.choice(filters)),
        "address": tuple(random.choice(MODES[: 2 + 2 * normalized], 3).tolist()),
        "border": tuple(random.uniform(-1.2, 1.2, 4).astype("f4").tolist()),
        "normalized_coordinates": normalized,
        "normalized_reads": reads,
    }
    if dtype.kind != "f" and not reads:
        whole = [int(100 * x) for x in sampler["border"]]
        sampler["border"] = tuple(whole if dtype.kind == "i" else map(abs, whole))
    if mipmapped:
        sampler["level_filter"], sampler["level_bias"] = str(random.choice(filters)), -0.3
        sampler["level_range"] = [(0, 2), (0.4, 1.7)][random.integers(2)]
    return sampler


def random_inputs(random, form, normalized):
    inputs = np.zeros(THREADS, INPUT)
    at = random.uniform(-4, 16, (THREADS, 3))
    at[::3] = np.round(at[::3] * 512) / 512  # ties, in a weight and between faces
    at[::7] = np.round(at[::7] / 4) * 4 + 0.5
    at[8:16] = random.uniform(1, 4, (8, 3))
    inputs["at"] = at - 6 if "cube" in form else at / 8 if normalized else at
    if form.endswith("s32+"):
        inputs["at"] = random.integers(-1, 7, (THREADS, 3), "i4").view("f4")
    inputs["layer"] = random.choice([0, 1, 2, 3, 0x10000, 2**32 - 1], THREADS)
    inputs["level"] = random.uniform(-0.5, 3, THREADS)
    if form.endswith("+"):
        inputs["offsets"][::2] = random.integers(-9, 10, (THREADS // 2 + 1, 3))
    return inputs


def expect(model, form, given):
    geometry, layer, offsets = geometry_of(form), int(given["layer"]), given["offsets"].tolist()
    if form.startswith("tld4"):
        return model.gather(geometry, "rgba".index(form[5]), layer, given["at"], offsets)
    if "s32" in form:
        return model.load(geometry, layer, given["at"].view("i4"), offsets)
    level = given["level"] if "level" in form else None
    return model.sample(geometry, layer, given["at"], level, offsets)


@functools.cache
def case(form, code, channels, seed=0):
    random = np.random.default_rng(zlib.crc32(f"{form}{code}{channels}{seed}".encode()))
    geometry, dtype = geometry_of(form), np.dtype(code)
    mipmapped = "level" in form or (form.startswith("tex") and random.random() < 0.2)
    normalized = mipmapped or "cube" in form or random.random() < 0.5
    shapes = level_shapes(geometry, 3 if mipmapped else 1)
    levels = [random_texels(random, (*shape, channels), dtype) for shape in shapes]
    texture, model = make(geometry, levels, **random_sampler(random, dtype, mipmapped, normalized))
    inputs = random_inputs(random, form, normalized)
    return texture, inputs, np.array([expect(model, form, given) for given in inputs], np.uint32)


def fetch(device, form, texture, inputs):
    name, forms = ("fetch", FORMS) if form in FORMS else ("gradients", GRADIENTS)
    out = np.zeros((THREADS, 4), np.uint32)
    device.launch(name, 1, THREADS, forms.index(form), texture, inputs.view("i4"), out)
    return out


def test_every_form_on_every_format(device):
    for form, format in itertools.product(FORMS, FORMATS):
        texture, inputs, expected = case(form, *format)
        found = fetch(device, form, texture, inputs)
        np.testing.assert_array_equal(found[ACTIVE], expected[ACTIVE], f"{form} of {format}")


def test_a_blend_cuts_the_smaller_texel(device):
    """2.75 leaves 0.1 only 23 of its 24 bits, so the sum is one below the exact sum's rounding."""
    inputs = np.zeros(THREADS, INPUT)
    inputs["at"] = 0.5 + 255 / 256, 0.5, 0
    texture = Texture(np.array([[2.75, 0.1]], np.float32), filter="linear")
    exact = np.float32((2.75 + 255 * float(np.float32(0.1))) / 256).view(np.uint32)
    assert fetch(device, FORMS[1], texture, inputs)[0, 0] == exact - 1


def test_srgb_follows_the_standard_but_for_alpha(device):
    codes = np.linspace(0, 255, THREADS + 1).astype(np.uint8)
    encoded = codes / 255
    linear = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    texels, inputs = np.repeat(codes, 4).reshape(1, -1, 4), np.zeros(THREADS, INPUT)
    for filter, share, within in (("point", 0, 2**-8), ("linear", 0.25, 2**-5)):
        texture = Texture(texels, channels=4, normalized_reads=True, srgb=True, filter=filter)
        inputs["at"][:, 0] = np.arange(THREADS) + 0.5 + share
        found = fetch(device, FORMS[1], texture, inputs).view("f4")
        wanted = [x[:-1] * (1 - share) + x[1:] * share for x in (linear, linear, linear, encoded)]
        np.testing.assert_allclose(found[ACTIVE], np.transpose(wanted)[ACTIVE], within, 2**-15)


@pytest.mark.parametrize("form", GRADIENTS)
@pytest.mark.usual_builds("75", "120")
def test_gradients_choose_the_level(device, form):
    """Level k holds k, and the layer. A gradient along one axis has its own length."""
    geometry, inputs = geometry_of(form), np.zeros(THREADS, INPUT)
    levels = [
        np.full((*shape, 2), (n, 0), "f4")
        for n, shape in enumerate(level_shapes(geometry, 5, (32, 16, 64)))
    ]
    for level in levels if geometry == "a2d" else ():
        level[..., 1] = np.arange(3)[:, None, None]
    texture, _ = make(geometry, levels, filter="linear", level_filter="linear")
    wanted, lanes = np.linspace(-1, 5, THREADS), np.arange(THREADS)
    axis = lanes % {"1d": 1, "3d": 3}.get(geometry, 2)
    sizes = np.array([64 / 2 / 3] * 2 if geometry == "cube" else [64, 16, 32])
    inputs["at"], inputs["layer"] = (0.25, 0.5, -3), lanes % 3
    for name, chosen in (("dx", lanes % 5 < 2), ("dy", lanes % 5 >= 2)):
        inputs[name][lanes, axis] = chosen * (-1) ** lanes * 2**wanted / sizes[axis]
    found = fetch(device, form, texture, inputs).view("f4")[ACTIVE]
    np.testing.assert_allclose(found[:, 0], wanted.clip(0, 4)[ACTIVE], atol=2 / 256)
    np.testing.assert_array_equal(found[:, 1], (lanes % 3 * (geometry == "a2d"))[ACTIVE])


def test_coordinates_that_are_no_numbers_stay_inside(device):
    inputs = np.zeros(THREADS, INPUT)
    wild = [np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**31, 0]
    inputs["at"] = np.random.default_rng(0).choice(wild, (THREADS, 3))
    inputs["level"] = inputs["at"][:, 0]
    for form, mode in itertools.product(FORMS[7:10], MODES):
        levels = [np.ones((*shape, 1), "f4") for shape in level_shapes(geometry_of(form), 3)]
        sampler = {"filter": "linear", "level_filter": "linear", "border": (1.0,) * 4}
        texture, _ = make(geometry_of(form), levels, address=(mode,) * 3, **sampler)
        assert (fetch(device, form, texture, inputs).view("f4")[ACTIVE, 0] == 1).all()


def test_anisotropy_is_refused_only_where_it_would_matter(device):
    on_cpu_only(device)
    levels, inputs = [np.ones((2, 2), "f4"), np.ones((1, 1), "f4")], np.zeros(THREADS, INPUT)
    texture = Texture(levels, anisotropy=4)
    assert fetch(device, FORMS[1], texture, inputs).view("f4")[0, 0] == 1
    with pytest.raises(KernelFault, match="anisotropic"):
        fetch(device, FORMS[7], texture, inputs)


def each_its_own(device, handles):
    out, at = np.zeros((len(handles), 4), np.uint32), np.full(len(handles), 0.5, "f4")
    device.launch("each_its_own", 1, len(handles), np.array(handles, np.uint64), at, out)
    return out


def on_cpu_only(device):
    if device.kind != "cpu":
        pytest.skip("only the CPU takes a handle as a number")


@pytest.mark.usual_builds("75", "120")
def test_lanes_with_different_textures_and_half_results(device):
    on_cpu_only(device)
    texels = np.random.default_rng(1).standard_normal((5, 5, 1, 4)).astype("f4")
    textures = [Texture(texels[n, : n + 1], channels=4) for n in range(5)]
    chosen = np.arange(THREADS) ** 2 // 3 % 5
    out = each_its_own(device, [textures[n].handle for n in chosen])
    np.testing.assert_array_equal(out[:, :2].copy().view("f2"), texels[chosen, 0, 0].astype("f2"))
    assert out[:, 2].all() and (out[:, 3] == chosen + 1).all()


@pytest.mark.usual_builds("120")
def test_a_bad_handle_is_a_fault(device):
    on_cpu_only(device)
    texels = np.zeros((2, 2), "f4")
    good, surface = Texture(texels), Surface(texels)
    destroyed = Texture(texels).handle
    successors = [Texture(texels) for _ in range(3)]
    for handle in (0, 1, 2**32 - 1, surface.handle, destroyed):
        assert handle not in (each.handle for each in successors)
        with pytest.raises(KernelFault, match=rf"{handle:#x} is no texture.* thread \(41, 0, 0\)"):
            each_its_own(device, [good.handle] * 41 + [handle] * (THREADS - 41))
