"""A tuple arrives as the struct that the source declares, or is refused."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warplift
from tests.support.toolchain import cubin, nvcc

SOURCE = """
#define KERNEL(name, ...) struct name##_t { __VA_ARGS__ }; \\
  extern "C" __global__ void name(name##_t s, double *out)
KERNEL(view, float *data; int rows, columns; float scale;) {
  s.data[threadIdx.x] *= s.scale;
  out[0] = s.rows, out[1] = s.columns;
}
KERNEL(padded, char a; double b; short c; long d; bool e;) {
  out[0] = s.a, out[1] = s.b, out[2] = s.c, out[3] = s.d, out[4] = s.e;
}
KERNEL(unread, int a; long skipped; float b; int last;) { out[0] = s.a, out[1] = s.b; }
KERNEL(nested, int a; float2 b; struct { short c; double *d; } inner; int3 e;) {
  out[0] = s.a, out[1] = s.b.x, out[2] = s.b.y, out[3] = s.inner.c + *s.inner.d;
  out[4] = s.e.x, out[5] = s.e.y, out[6] = s.e.z;
}
KERNEL(pixel, unsigned char r, g, b, a; double *p;) {
  out[0] = s.r, out[1] = s.g, out[2] = s.b, out[3] = s.a + *s.p;
}
KERNEL(small, short a, b;) { out[0] = s.a, out[1] = s.b; }
KERNEL(pair, float a; int b;) { out[0] = s.a, out[1] = s.b; }
KERNEL(seeded, unsigned long seed; int n;) {
  out[0] = unsigned(s.seed) * 3u, out[1] = unsigned(s.seed >> 32) * 5u, out[2] = s.n;
}
KERNEL(indexed, int sizes[4]; float *p;) { out[threadIdx.x] = s.sizes[threadIdx.x] + *s.p; }
KERNEL(copied, int a; double b;) { *(copied_t *)out = s; }
"""
i16, i32, f32 = np.int16, np.int32, np.float32


@pytest.fixture(scope="module", params=["sass", "ptx"])
def module(request):
    path = cubin(SOURCE) if request.param == "sass" else nvcc(SOURCE, "-ptx", suffix=".ptx")
    return warplift.load(path)


def seen(kernel, struct, threads=1):
    out = np.zeros(8)
    kernel.launch(1, threads, struct, out)
    return out


@pytest.mark.parametrize(
    ("name", "struct", "wanted"),
    [
        ("padded", (-3, 2.0, -5, 1 << 40, True), [-3, 2, -5, 1 << 40, 1]),
        ("unread", (7, np.int64(8), 2, 9), [7, 2]),
        ("nested", (1, (2, 3.5), (4, np.array([0.5])), (5, 6, 7)), [1, 2, 3.5, 4.5, 5, 6, 7]),
        ("pixel", (1, 2, 3, 200, np.array([0.5])), [1, 2, 3, 200.5]),
        ("small", (i16(-1), i16(2)), [-1, 2]),
        ("pair", (2, -3), [2, -3]),
        ("seeded", (7 << 32 | 2, 4), [6, 35, 4]),
    ],
)
def test_members_arrive_where_the_source_declares_them(module, name, struct, wanted):
    assert seen(module[name], struct)[: len(wanted)].tolist() == wanted


def test_an_array_in_a_struct_is_reachable_and_checked(module):
    data = np.arange(4, dtype=f32)
    assert seen(module["view"], (data, 3, 5, 2), 4)[:2].tolist() == [3, 5]
    assert_array_equal(data, [0, 2, 4, 6])
    with pytest.raises(warplift.KernelFault, match=r"byte 16 of argument 1\[0\]"):
        seen(module["view"], (data, 3, 5, 2), 5)


def test_an_indexed_member_takes_numpy_scalars(module):
    one = np.ones(1, f32)
    assert seen(module["indexed"], (tuple(i32([5, 6, 7, 8])), one), 4)[:4].tolist() == [6, 7, 8, 9]
    with pytest.raises(warplift.InputError, match="NumPy scalar"):
        seen(module["indexed"], ((5, 6, 7, 8), one), 4)


def test_numbers_that_could_lie_in_several_places_are_refused(module):
    with pytest.raises(warplift.InputError, match="several ways"):
        seen(module["unread"], (7, 8, 2, 9))


def test_a_copy_may_read_padding(module):
    out = seen(module["copied"], (i32(3), np.float64(2.5)))
    assert (out.view(i32)[0], out[1]) == (3, 2.5)


@pytest.mark.parametrize(
    ("struct", "message"),
    [
        ((np.zeros(4, f32), 3, 5), "no sure layout in the parameter's 24 bytes"),
        ((np.zeros(4, f32), i32(3), i32(5), f32(2), f32(2), f32(2)), "do not make up"),
        ((np.zeros(4), 3, 5, 2), r"argument 1\[0\] holds float64"),
        ((np.zeros(4, f32), 3.5, 5, 2), r"argument 1\[1\] is 3.5, but the parameter is an integer"),
        (("text", 3, 5, 2), r"argument 1\[0\] is a str"),
        ((0,) * 1000, "too large for its parameter"),
    ],
)
def test_a_tuple_that_does_not_fit_is_refused(module, struct, message):
    with pytest.raises(warplift.InputError, match=message):
        seen(module["view"], struct)
