"""Surfaces, against NumPy's indexing of their bytes."""

import numpy as np
import pytest

from warplift import KernelFault
from warplift.runtime.textures import Surface, Texture

pytestmark = pytest.mark.usual_builds("120", "90-ptx")

THREADS = 40
SHAPES = {"1d": (6,), "2d": (4, 6), "3d": (3, 4, 6), "a1d": (3, 6), "a2d": (3, 4, 6)}
PLACES = {
    "1d": "{%5}", "2d": "{%5,%6}", "3d": "{%5,%6,%7,%7}", "a1d": "{%7,%5}", "a2d": "{%7,%5,%6,%6}",
}  # fmt: skip
DATA = {
    "b8": "{h}", "v2.b8": "{h,g}", "b32": "{%0}", "u32": "%0", "s32": "%0", "v2.b32": "{%0,%1}",
    "b64": "{d}", "s64": "d", "v4.b32": "{%0,%1,%2,%3}",
}  # fmt: skip
MOVES = [
    ("1d", "b8", 1, "clamp"), ("a1d", "v2.b8", 2, "zero"), ("2d", "b32", 4, "trap"),
    ("3d", "b64", 8, "clamp"), ("a2d", "v4.b32", 16, "clamp"), ("2d", "v4.b32", 16, "zero"),
]  # fmt: skip
FORMS = [
    *((f"{verb}.b", *move[:2], move[3]) for verb in ("suld", "sust") for move in MOVES),
    ("sust.p", "2d", "v2.b32", "zero"),
    ("sured.b.add", "2d", "u32", "zero"),
    ("sured.b.min", "2d", "s64", "zero"),
    ("sured.p.max", "2d", "b32", "zero"),
]


def instruction(name, geometry, type, boundary):
    operands = [f"[%4, {PLACES[geometry]}]", DATA[type].strip("{}" * name.startswith("sured"))]
    text = (
        f"{name}.{geometry}.{type}.{boundary} {', '.join(operands[:: -1 if 'ld' in name else 1])}"
    )
    before = "mov.b64 d, {%0,%1}; cvt.u16.u32 h, %0; shr.b16 g, h, 8"
    after = {"b64": "mov.b64 {%0,%1}, d", "b8": "cvt.u32.u16 %0, h"}.get(type, "mov.b32 %0, %0")
    if type == "v2.b8":
        after = "and.b16 h, h, 255; mad.lo.u16 h, g, 256, h; cvt.u32.u16 %0, h"
    return f"{{ .reg .b16 h, g; .reg .b64 d; {before}; {text}; {after}; }}"


CASES = "".join(
    f'case {n}: asm volatile("{instruction(*form)}" : "+r"(r.x), "+r"(r.y), "+r"(r.z), "+r"(r.w)'
    ' : "l"(surface), "r"(at[0]), "r"(at[1]), "r"(at[2]) : "memory"); break;\n'
    for n, form in enumerate(FORMS)
)
SOURCE = f"""
extern "C" __global__ void access(int form, cudaSurfaceObject_t surface, int *at, uint4 *data) {{
  at += 3 * threadIdx.x;
  uint4 r = data[threadIdx.x];
  switch (form) {{ {CASES} }}
  data[threadIdx.x] = r;
}}
"""


def access(device, form, surface, places, data):
    places, data = np.array(places, np.int32, order="C"), data.copy()
    device.launch("access", 1, THREADS, FORMS.index(form), surface, places, data)
    return data


def landing(place, size, limits, boundary, layered):
    """As an index into (slices, rows, bytes), or None if it is dropped."""
    x, y, z = place
    z = z % 2**32 if layered else z
    last = (limits[0] - 1, limits[1] - 1, (limits[2] - size) // size * size)
    held = tuple(min(max(n, 0), most) for n, most in zip((z, y, x), last))
    return (
        (*held[:2], slice(held[2], held[2] + size))
        if boundary == "clamp" or held == (z, y, x)
        else None
    )


@pytest.mark.parametrize(("geometry", "type", "size", "boundary"), MOVES)
def test_loads_and_stores(device, geometry, type, size, boundary):
    random, layered = np.random.default_rng(size), geometry[0] == "a"
    texels = random.integers(0, 2**32, SHAPES[geometry], np.uint32)
    surface, rows = Surface(texels, layered=layered), 1 if "1d" in geometry else 4
    held = texels.view(np.uint8).reshape(-1, rows, 24)
    beyond = boundary != "trap"
    limits = [24 // size + beyond, rows + beyond, len(held) + beyond]
    places = random.integers(-beyond, limits, (THREADS, 3)) * [size, rows > 1, len(held) > 1]
    spots = [landing(place, size, held.shape, boundary, layered) for place in places.tolist()]

    data = np.zeros((THREADS, 16), np.uint8)
    found = access(device, ("suld.b", geometry, type, boundary), surface, places, data)
    assert found[:, :size].tolist() == [held[at].tolist() if at else [0] * size for at in spots]

    expected, written = held.copy(), random.integers(0, 256, held.shape, np.uint8)
    for lane, at in enumerate(spots):
        if at:
            data[lane, :size] = expected[at] = written[at]
    access(device, ("sust.b", geometry, type, boundary), surface, places, data)
    np.testing.assert_array_equal(held, expected)


def in_rows(width):
    return [(n % 8 * width, n // 8, 0) for n in range(THREADS)]


@pytest.mark.parametrize("code", ["u1", "i1", "u2", "i2", "i4", "f2", "f4"])
def test_a_formatted_store_converts_to_the_channels(device, code):
    random, texels = np.random.default_rng(2), np.ones((5, 8, 4), code)
    if texels.dtype.kind == "f":
        numbers = random.standard_normal((THREADS, 4)) * 2.0 ** random.integers(
            -26, 19, (THREADS, 4)
        )
        wanted = numbers = numbers.astype("f4")
        if code == "f2":  # toward zero
            last = 2.0 ** (np.maximum(np.frexp(numbers)[1], -13) - 11)
            wanted = (np.trunc(numbers / last) * last).clip(-65504, 65504)
    else:
        numbers = random.integers(-(2**31), 2**31, (THREADS, 4)) >> random.integers(
            0, 31, (THREADS, 4)
        )
        numbers = numbers.astype(code[0] + "4")
        wanted = numbers.clip(np.iinfo(code).min, np.iinfo(code).max)
    access(device, FORMS[-4], Surface(texels, channels=4), in_rows(1), numbers)
    np.testing.assert_array_equal(texels.reshape(-1, 4), wanted * [1, 1, 0, 0])


@pytest.mark.parametrize(
    ("form", "code", "step", "combine"),
    [
        (-3, "u4", 4, np.add),
        (-2, "i8", 8, np.minimum),
        (-1, "i4", 1, np.maximum),
        (-1, "u4", 1, np.maximum),
    ],
)
def test_reductions(device, form, code, step, combine):
    random = np.random.default_rng(3)
    cells = random.integers(0, 256, (2, 3 * int(code[1])), np.uint8).view(code)
    data = random.integers(0, 256, (THREADS, 16), np.uint8)
    x, y = random.integers(0, 4, THREADS), random.integers(0, 2, THREADS)
    expected, inside = cells.copy(), x < 3
    combine.at(expected, (y[inside], x[inside]), data.view(code)[inside, 0])
    surface = Surface(cells.view(code[0] + "4"))
    access(device, FORMS[form], surface, np.transpose([x * step, y, 0 * y]), data)
    np.testing.assert_array_equal(cells, expected)


@pytest.mark.parametrize("verb", ["suld.b", "sust.b"])
def test_faults(device, verb):
    if device.kind != "cpu":
        pytest.skip("a fault would spoil a GPU's context")
    texels, data = np.zeros((5, 8), np.uint32), np.zeros((THREADS, 16), np.uint8)
    for make, place, message in [
        (Surface, (32, 0, 0), r"out-of-bounds surface access, with x = 0x20.* thread \(39, "),
        (Surface, (0, -1, 0), "with y = 0xffffffff"),
        (Surface, (6, 0, 0), "misaligned surface access, at byte 6"),
        (Texture, (0, 0, 0), "is no surface object"),
    ]:
        with pytest.raises(KernelFault, match=message):
            access(
                device, (verb, "2d", "b32", "trap"), make(texels), [*in_rows(4)[:-1], place], data
            )
