"""The text leaves nvcc none of the liberties that C++ allows. It takes most from sm_100 on."""

import numpy as np
import pytest

import warplift
from tests.support.toolchain import cubin

HEAD = """
.version 8.7
.target sm_120
.address_size 64
"""
ENTRY = """
.visible .entry {name}(.param .u64 p) {{
  .reg .b64 %p, %a, %b; .reg .b32 %i, %j, %k; .reg .f32 %x, %y, %z, %w; .reg .f64 %d, %e;
  ld.param.u64 %p, [p];
  cvta.to.global.u64 %p, %p;
  {body}
  ret;
}}
"""
BODIES = {
    # The stack seems to hold integers and then floats. The floats' index reaches back before them.
    "back": """
        .local .align 16 .b8 stack[64];
        ld.global.v2.u32 {%i, %j}, [%p];
        ld.global.f32 %x, [%p+8];
        mov.u64 %a, stack;
        mul.wide.s32 %b, %j, 4; add.s64 %b, %a, %b; st.local.u32 [%b], %j;
        st.local.u32 [%a+28], 1;
        mov.u32 %k, %tid.x; add.s32 %i, %i, %k;
        add.rn.f32 %x, %x, 0f3f800000;
        mul.wide.s32 %b, %i, 4; add.s64 %b, %a, %b; st.local.f32 [%b+32], %x;
        ld.local.u32 %k, [%a+28];
        add.s32 %k, %k, 1;
        st.global.u32 [%p], %k;
    """,
    "magnitudes": """
        ld.global.u32 %i, [%p]; abs.s32 %i, %i; shr.u32 %i, %i, 31; st.global.u32 [%p], %i;
        ld.global.u64 %a, [%p+8]; abs.s64 %a, %a; shr.u64 %a, %a, 63; st.global.u64 [%p+8], %a;
    """,
    "signs": """
        ld.global.v2.f32 {%x, %y}, [%p];
        copysign.f32 %w, 0fbf800000, %x; st.global.f32 [%p], %w;
        add.rn.f32 %y, %y, %y; mov.b32 %i, %y; xor.b32 %i, %i, 0x80000000; st.global.u32 [%p+4], %i;
        ld.global.f64 %d, [%p+8]; copysign.f64 %d, 0d3ff0000000000000, %d; st.global.f64 [%p+8], %d;
    """,
    "hidden": """
        ld.global.v4.f32 {%x, %y, %z, %w}, [%p];
        mul.rn.f32 %w, %x, %w; cvt.f64.f32 %d, %w; cvt.f64.f32 %e, %z; add.rn.f64 %d, %d, %e;
        cvt.rn.f32.f64 %w, %d; st.global.f32 [%p], %w;
        cvt.f64.f32 %d, %x; mul.rn.f64 %d, %d, %d; cvt.rn.f32.f64 %w, %d;
        add.rn.f32 %w, %w, %z; st.global.f32 [%p+4], %w;
        fma.rn.f32 %w, %x, %y, 0f80000000; add.rn.f32 %w, %w, %z; st.global.f32 [%p+8], %w;
    """,
}


@pytest.fixture(scope="module")
def rebuilt():
    ptx = HEAD + "".join(ENTRY.format(name=name, body=body) for name, body in BODIES.items())
    return warplift.load(cubin(warplift.load(ptx.encode()).cuda(), 120))


def test_an_index_may_reach_back_into_an_earlier_array(rebuilt):
    x = np.array([-1, 0, np.float32(2).view("i4"), 0], "i4")
    rebuilt["back"].launch(1, 1, x)
    assert x[0] == np.float32(3).view("i4") + 1


def test_the_least_integer_is_its_own_magnitude(rebuilt):
    x = np.array([2**31, 2**63], "u8")
    expected = [np.abs(x[:1].view("i4"))[0] < 0, np.abs(x.view("i8"))[1] < 0]
    rebuilt["magnitudes"].launch(1, 1, x)
    assert x.tolist() == expected == [1, 1]


def test_a_product_in_disguise_is_not_fused(rebuilt):
    near = np.float32(1 + 2**-12)
    x = np.array([near, near, -1, near], "f4")
    rebuilt["hidden"].launch(1, 1, x)
    assert x[:3].tolist() == [near * near - np.float32(1)] * 3


def test_a_change_of_sign_keeps_the_rest_of_a_nan(rebuilt):
    x = np.array([0x7F80_0123, 0x7FC0_0000, 5, 0xFFF0_0000], "u4")
    rebuilt["signs"].launch(1, 1, x)
    assert x.tolist() == [0xFF80_0123, 0xFFFF_FFFF, 5, 0x7FF0_0000]
