"""Inlined library code becomes a call again, and that compiles to the same bits."""

import re
from functools import cache

import numpy as np
import pytest

import warplift
from tests.support.toolchain import ARCHITECTURES, cubin, nvcc
from warplift.ir import ops
from warplift.ir.copy import copy_module
from warplift.ir.core import const
from warplift.passes.library.calls import LIBRARY
from warplift.passes.library.folding import fold_library_calls
from warplift.passes.library.forms import forms

# Each with what the C++ must call, in surroundings that the table was not made from.
USUAL = {
    "1 / (1 + expf(-x))": "expf",
    "y + expf(x)": "expf_plus",
    "y - expf(x * y)": "minus_expf_plus",
    "x > 0 ? logf(x * y) : y": "logf",
    "sinf(-x) * y": "sinf",
    "powf(x + 1, y)": "powf",
    "erff(x * 0.7f) + y": "erff",
}
KERNEL = """extern "C" __global__ void {name}(const {type} *xs, const {type} *ys, {type} *out) {{
  const int i = blockIdx.x * blockDim.x + threadIdx.x, n = gridDim.x * blockDim.x;
  {type} x, y;
{body}}}
"""
BUILDS = [(arch, "sass") for arch in ARCHITECTURES] + [(90, "ptx"), (120, "ptx")]
COUNT = 512


def kernel_source(name, type, expressions):
    """Each expression has inputs of its own, so that they share no code."""
    line = "  x = xs[i + {n} * n], y = ys[i + {n} * n], out[i + {n} * n] = {expression};\n"
    body = "".join(line.format(n=n, expression=each) for n, each in enumerate(expressions))
    return KERNEL.format(name=name, type=type, body=body)


SOURCE = kernel_source("k", "float", USUAL) + kernel_source("alone", "float", ["expf(x)"])


@cache
def built(source, arch, level):
    if level == "ptx":
        return warplift.load(nvcc(source, f"-arch=sm_{arch}", "-ptx", suffix=".ptx"))
    return warplift.load(cubin(source, arch))


def inputs(dtype, rows, seed):
    """Special values in every pairing, where results underflow or overflow, and any bits."""
    info, rng = np.finfo(dtype), np.random.default_rng(seed)
    edges = np.array([0, info.smallest_subnormal, info.tiny, 1, 2, 3, info.max, np.inf, np.nan])
    edges = np.concatenate([edges, -edges[:-1]]).astype(dtype)
    paired = np.repeat(edges, len(edges)) if seed else np.tile(edges, len(edges))
    limit = np.log(info.max) * 1.2
    drawn = [rng.uniform(-limit, limit, 80), rng.normal(size=60)]
    bits = np.frombuffer(rng.bytes(COUNT * info.bits // 8), dtype)
    row = np.concatenate([paired, *(x.astype(dtype) for x in drawn), bits])[:COUNT]
    return np.tile(row, rows)


def assert_same_bits(original, recompiled, dtype, expressions):
    x, y = (inputs(dtype, len(expressions), seed) for seed in (0, 1))
    before, after = np.zeros_like(x), np.zeros_like(x)
    original.launch(COUNT // 128, 128, x, y, before)
    recompiled.launch(COUNT // 128, 128, x, y, after)
    if dtype is np.float64:  # the sign of a double NaN is not kept
        before, after = (np.where(np.isnan(z), np.nan, z) for z in (before, after))
    differing = (before.view(f"u{x.itemsize}") != after.view(f"u{x.itemsize}")).nonzero()[0]
    assert [(expressions[n // COUNT], x[n], y[n]) for n in differing[:5]] == []


def calls_in(text, kernel):
    return set(re.findall(r"(\w+)\(", text[text.index(f"void {kernel}(") :].partition("\n}")[0]))


@pytest.mark.parametrize(
    ("arch", "level"),
    [pytest.param(*b, marks=[pytest.mark.every_arch] * (b != (90, "sass"))) for b in BUILDS],
)
def test_usual_calls_fold_and_give_the_same_bits(arch, level):
    original = built(SOURCE, arch, level)
    text = original["k"].cuda()
    expected = {name for name in USUAL.values() if level == "sass" or "plus" not in name}
    assert calls_in(text, "k") >= expected
    assert text[text.index("void k(") :].count("\n") < 5 * len(USUAL)
    assert_same_bits(original["k"], built(text, arch, "sass")["k"], np.float32, list(USUAL))


def test_code_that_differs_in_one_bit_of_any_constant_stays():
    lifted = built(SOURCE, 90, "sass")["alone"]._lifted
    arithmetic = (ops.FMA, ops.FADD, ops.SHL)
    places = [
        (n, at)
        for n, value in enumerate(lifted.kernel.values())
        for at, arg in enumerate(value.args)
        if arg.op is ops.CONST and value.op in arithmetic and value.location
    ]
    assert len(places) >= 8
    for place in (None, *places):
        module = copy_module(lifted)
        if place:
            value = list(module.kernel.values())[place[0]]
            value.args[place[1]] = const(value.type, value.args[place[1]].imm ^ 1)
        fold_library_calls(module, "sm_90")
        assert module.kernel.has(LIBRARY) == (place is None)


def every_call(arch):
    """The table's calls of one result, by their type."""
    found = {"float": [], "double": []}
    for form in dict.fromkeys(forms(arch).values()):
        is_float = form.name.endswith("f") and form.name != "erf"
        type = "float" if is_float else "double"
        args = (f"fabs({x[1]})" if "|" in x else f"({type}){x}" for x in form.operands)
        if form.output is None:
            found[type].append(f"{form.name}({', '.join(args)})")
    return found


@pytest.mark.every_arch
@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize(("type", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_every_call_in_the_table_gives_the_same_bits(arch, type, dtype):
    calls = every_call(arch)[type]
    groups = {f"k{n}": calls[n::8] for n in range(8)}
    original = built(
        "".join(kernel_source(n, type, each) for n, each in groups.items()), arch, "sass"
    )
    text = original.cuda()
    recompiled = built(text, arch, "sass")
    folded = [x.partition("(")[0] in calls_in(text, n) for n, each in groups.items() for x in each]
    assert sum(folded) >= 0.85 * len(calls)
    for name, expressions in groups.items():
        assert_same_bits(original[name], recompiled[name], dtype, expressions)
