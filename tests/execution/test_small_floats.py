"""Conversions to and from tf32 and the floats of 8 bits or fewer."""

import functools

import numpy as np
import pytest

from tests.execution.fragments import assembled, small_floats
from tests.support.sweeps import sweep

FORMATS = ("e4m3", "e5m2", "e3m2", "e2m3", "e2m1")


def _inputs():
    """Every half, with the floats next to it, and a float with each exponent."""
    with np.errstate(invalid="ignore"):
        halves = np.arange(2**16, dtype="u2").view("f2").astype("f4").view("u4")
    rng = np.random.default_rng(0)
    tops = np.arange(2**10, dtype="u4") << 22
    others = [tops, tops + 1, tops - 1, tops + 0x1000, tops + 0x3000, tops - 0x1000]
    pairs = rng.permutation(2**16).astype("u4") << 16 | np.arange(2**16, dtype="u4")
    return np.concatenate([halves, halves + 1, halves - 1, *others, pairs])


X = _inputs()
Y = X[::-1].copy()


def numbers(bits, kind):
    bits = bits << 16 if kind == "bf16" else bits
    with np.errstate(invalid="ignore"):
        return (bits.astype("u2").view("f2") if kind == "f16" else bits.view("f4")).astype("f8")


def rectified(x, options):
    return np.where(x <= 0, 0.0, x) if "relu" in options else x


def narrowed(x, kind, options):
    values, x = small_floats(kind), rectified(x, options)
    sign = len(values) // 2
    sizes = values[:sign][np.isfinite(values[:sign])]
    middles = (sizes[1:] + sizes[:-1]) / 2
    below, above = (np.searchsorted(middles, abs(x), side) for side in ("left", "right"))
    return np.where(np.isnan(x), sign - 1, np.where(below % 2, above, below) + sign * np.signbit(x))


def scale(x, options):
    powers = 2.0 ** np.arange(-127, 128)
    if "rp" in options:
        code = np.searchsorted(powers, abs(x))
    else:
        code = np.where(
            np.isinf(x), 255, np.maximum(np.searchsorted(powers, abs(x), "right") - 1, 0)
        )
    return np.where(np.isnan(x), 255, np.minimum(code, 254) if "satfinite" in options else code)


def narrow(options, kind, source):
    low, high = numbers(X, source), numbers(Y if source == "f32" else X >> 16, source)
    convert = scale if kind == "ue8m0" else functools.partial(narrowed, kind=kind)
    low, high = convert(low, options=options), convert(high, options=options)
    operands = "f32 {}, y, x" if source == "f32" else source + "x2 {}, x"
    target, width = ("byte", 8) if kind == "e2m1" else ("half", 16)
    ptx = f"cvt.{options}.{kind}x2.{operands.format(target)}; cvt.u32.u{width} result, {target}"
    return ptx, low | high << width // 2


def widen(options, kind, target="f16"):
    values, stride = small_floats(kind), 4 if kind == "e2m1" else 8
    low, high = (rectified(values[(X >> 16 + n) % len(values)], options) for n in (0, stride))
    source = "byte" if kind == "e2m1" else "half"
    unpack = "mov.b32 {other, other, byte, other}, x" if stride == 4 else "mov.b32 {_, half}, x"
    ptx = f"{unpack}; cvt.{options}.{target}x2.{kind}x2 result, {source}"
    pairs, largest = np.stack([low, high], 1), (2 - 2**-7) * 2.0**127
    pairs = pairs.clip(-largest, largest) if "satfinite" in options else pairs
    return ptx, pairs.astype("f2" if target == "f16" else "f4")


def widen_scale():
    codes = np.stack([X & 255, X >> 8 & 255], 1).astype(int)
    floats = np.where(codes == 255, np.nan, 2.0 ** (codes - 127)).astype("f4")
    ptx = "cvt.u16.u32 half, x; cvt.rn.bf16x2.ue8m0x2 result, half"
    return ptx, np.where(codes == 255, 0x7FFF, floats.view("u4") >> 16) @ [1, 2**16]


def to_tf32(options):
    x = rectified(numbers(X, "f32"), options)
    unit = 2.0 ** (np.maximum(np.frexp(x)[1], -125) - 11)
    rounded = (np.trunc if "rz" in options else np.rint)(x / unit) * unit
    largest = (2 - 2**-10) * 2.0**127
    with np.errstate(over="ignore"):
        result = rounded.clip(-largest, largest) if "satfinite" in options else rounded
        return f"cvt.{options}.tf32.f32 result, x", result.astype("f4")[:, None]


@functools.cache
def forms(arch):
    """PTX that makes `result` from x and y, and the bits or the floats that it should be."""
    found = [
        to_tf32("rn"),
        narrow("rn.satfinite", "e4m3", "f32"),
        narrow("rn.satfinite.relu", "e5m2", "f16"),
        widen("rn", "e4m3"),
        widen("rn.relu", "e5m2"),
    ]
    if arch == "120a":
        found += [narrow("rn.satfinite", kind, "f32") for kind in FORMATS[1:]]
        found += [widen("rn", kind) for kind in FORMATS[1:]]
        found += [narrow(options, "ue8m0", "f32") for options in ("rz", "rp", "rp.satfinite")]
        found += [widen_scale(), to_tf32("rz.relu"), to_tf32("rn.satfinite")]
        found += [narrow("rn.satfinite", kind, "bf16") for kind in ("e4m3", "e2m1")]
        found += [widen("rn", "e2m1", "bf16"), widen("rn.relu.satfinite", "e5m2", "bf16")]
    return found


def build(arch, level):
    body = "".join(
        f"{ptx}; st.global.b32 [target + {4 * len(X) * n}], result;\n"
        for n, (ptx, _) in enumerate(forms(arch))
    )
    text = f"""
.version 9.2
.target sm_{arch}
.address_size 64
.visible .entry convert(.param .u64 xs, .param .u64 ys, .param .u64 results) {{
  .reg .b64 source, target; .reg .b32 x, y, result, index; .reg .b16 half; .reg .b8 byte, other;
  mov.u32 x, %tid.x; mov.u32 y, %ctaid.x; mad.lo.u32 index, y, 256, x;
  ld.param.u64 source, [xs]; mad.wide.u32 source, index, 4, source; ld.global.b32 x, [source];
  ld.param.u64 source, [ys]; mad.wide.u32 source, index, 4, source; ld.global.b32 y, [source];
  ld.param.u64 target, [results]; mad.wide.u32 target, index, 4, target;
  {body}
  ret;
}}
"""
    return assembled(text, arch, level)


@pytest.mark.parametrize(
    ("arch", "recompiled_for", "level"),
    sweep(
        [("120a", None, "sass"), ("120a", "120a", "sass"), (90, 75, "sass"), ("120a", None, "ptx")],
        [("120a", None, "cuda")],
    ),
)
def test_conversions_agree_with_numpy(arch, recompiled_for, level):
    kernel, results = build(arch, level), np.zeros((len(forms(arch)), len(X)), "u4")
    if recompiled_for:
        ptx = kernel.ptx(f"sm_{recompiled_for}")
        assert ("cvt.rn.f16x2.e4m3x2" in ptx) == (recompiled_for != 75)
        kernel = assembled(ptx, recompiled_for)
    kernel.launch(len(X) // 256, 256, X, Y, results)
    for (ptx, expected), bits in zip(forms(arch), results):
        if expected.nbytes > bits.nbytes and expected.ndim == 2:  # pairs of bf16, as floats
            bits = (bits.view("u2").astype("u4") << 16).reshape(expected.shape)
        if expected.ndim == 2:
            floats = bits.view(expected.dtype).reshape(expected.shape)
            both_nan = np.isnan(floats) & np.isnan(expected)
            bits, expected = np.where(both_nan, expected, floats).view("u4"), expected.view("u4")
        np.testing.assert_array_equal(bits, expected, ptx)
