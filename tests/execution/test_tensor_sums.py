"""The bits of the warp-wide products of floats, for each generation, against an exact model."""

import functools
import re
import subprocess
from functools import partial

import numpy as np
import pytest

import warplift
from tests.execution import tensor_model as model
from tests.execution.fragments import (
    GROUP,
    PLACE,
    Case,
    assembled,
    bits_of,
    factor_words,
    kernel_text,
    mistakes,
    quad_case,
    registers,
    sparse_layout,
    sum_words,
)
from tests.execution.tensor_model import STYLES, number, random_codes, rounded
from tests.support.toolchain import CUDA, ptxas

EVERY_ARCH = pytest.mark.every_arch
GENERATIONS = {75: "ampere", 89: "ampere", 90: "hopper", 100: "blackwell", "120a": "blackwell"}


def widened_dot(row, column, c, sums):
    """What ptxas makes of fp8 where there is no instruction for it."""
    total = 0
    for half in (0, 1):
        picked = (
            [
                number(rounded(x, "f16"), "f16")
                for k, (x, _) in enumerate(line)
                if k // 2 % 2 == half
            ]
            for line in (row, column)
        )
        total = model.dot(model.rule_for("hopper", "f16"), *picked, total, sums)
    return rounded(number(total, sums)[0] + number(c, sums)[0], sums)


def scale_operands(rng, style, kind, count, rows, first):
    """Scales by line, each lane's word of them, and the selectors, from input `first` on."""
    byte, lanes = (4 - count) * (rows == 16), 1 if rows == 16 else 2
    held = model.random_scales(rng, (32, 4), kind, style)
    holders = np.flatnonzero(PLACE == 2) + np.arange(rows // 8)[:, None]
    scales = held[holders.ravel(), byte : byte + count]
    return scales, held.astype("u1").view("u4"), f"i{first}, {{{byte}, {lanes}}}"


def warp_product(k, sums, a_kind, b_kind, arch, style, selector=None, scaling=None):
    rng, sparse = np.random.default_rng([k, STYLES.index(style)]), selector is not None
    packed = scaling is not None and scaling[1] > 1
    bits = 4 if packed else bits_of(a_kind)
    a, b = (
        random_codes(rng, (16, k >> sparse), a_kind, style),
        random_codes(rng, (8, k), b_kind, style),
    )
    c = random_codes(rng, (16, 8), sums, style, is_sum=True)
    lines = [model.numbers(a, a_kind), model.numbers(b, b_kind)]
    given = [
        factor_words(codes << 2 * (kind == "e2m1" and not packed), bits)
        for codes, kind in ((a, a_kind), (b, b_kind))
    ] + [sum_words(c, bits_of(sums))]
    counts = [part.shape[1] for part in given]
    operands, places = registers("o", counts[2:]) + registers("i", counts), None
    if sparse:
        places, layout = sparse_layout(rng, k, bits, selector)
        operands, given = [*operands, f"i{sum(counts)}, {selector}"], [*given, layout]
    option, types = ".kind::f8f6f4" * (arch == "120a" and bits == 8), [sums, a_kind, b_kind, sums]
    if scaling:
        scale, count = scaling
        option = f".kind::{'mxf4nvf4' if packed else 'mxf8f6f4'}.block_scale.scale_vec::{count}X"
        types.append(scale)
        for side, rows in enumerate((16, 8)):
            scales, word, text = scale_operands(
                rng, style, *scaling, rows, sum(counts) + sparse + side
            )
            lines[side] = model.scaled(lines[side], scales, scale, packed)
            operands, given = [*operands, text], [*given, word]
    add = partial(model.dot, model.rule_for(GENERATIONS[arch], "fp4" if packed else a_kind))
    add = widened_dot if bits == 8 and arch in (90, 100) else add
    d = model.product(partial(add, sums=sums), *lines, c, places)
    name = f"mma{'.sp::ordered_metadata' * sparse}.sync.aligned.m16n8k{k}.row.col{option}"
    ptx = f"{name}.{'.'.join(types)} {', '.join(operands)}"
    return Case(ptx, np.hstack(given), sum_words(d, bits_of(sums)))


def emulated_dot(row, column, c, sums, given):
    """What ptxas makes of m8n8k4 from sm_80. A double's sum rounds to f32 as the exact one does."""

    def add(x, y):
        return number(rounded(x + y, "f32"), "f32")[0]

    c, (p, q, r, s) = number(c, given)[0], (x * y for (x, _), (y, _) in zip(row, column))
    if sums == "f16":
        return rounded(add(add(c, add(p, q)), add(r, s)), sums)
    return rounded(c + functools.reduce(add, (p, q, r, s), 0.0), sums)


def in_quads(a_order, b_order, sums, given, arch, style):
    rng = np.random.default_rng(STYLES.index(style))
    a, b = random_codes(rng, (2, 4, 8, 4), "f16", style)
    c = random_codes(rng, (4, 8, 8), given, style, is_sum=True)
    add = partial(model.dot, model.rule_for("volta", "f16")) if arch == 75 else emulated_dot
    add = partial(add, sums=sums, given=given)
    d = [
        model.product(add, model.numbers(x, "f16"), model.numbers(y, "f16"), z)
        for x, y, z in zip(a, b, c)
    ]
    return quad_case(a_order, b_order, sums, given, a, b.swapaxes(1, 2), c, np.array(d))


def wmma_of_tf32(arch, style):
    """ptxas takes it in two steps, of 4 products each."""
    rng = np.random.default_rng(STYLES.index(style))
    a, b = random_codes(rng, (2, 16, 8), "tf32", style)
    c = random_codes(rng, (16, 16), "f32", style, is_sum=True)
    add = partial(
        model.dot, model.rule_for(GENERATIONS[arch], "tf32")._replace(block=4), sums="f32"
    )
    d = model.product(add, model.numbers(a, "tf32"), model.numbers(b, "tf32"), c)
    c, d = ([sum_words(half, 32) for half in np.hsplit(x, 2)] for x in (c, d))
    given = [factor_words(x, 32) for x in (a, b[:8], b[8:])] + c
    operands = ", ".join(registers("o", [8]) + registers("i", [4, 4, 8]))
    name = "wmma.mma.sync.aligned.row.col.m16n16k8.f32.tf32.tf32.f32"
    return Case(f"{name} {operands}", np.hstack(given), np.hstack(d))


def form(*shape_and_types, **options):
    return partial(warp_product, *shape_and_types, **options)


GROUPS = {
    "turing": [form(8, "f32", "f16", "f16"), partial(in_quads, "row", "col", "f16", "f16")],
    "wide": [
        form(16, "f32", "bf16", "bf16"),
        form(16, "f16", "f16", "f16"),
        form(16, "f32", "tf32", "tf32", selector=1),
    ],
    "fp8": [
        form(32, "f32", "e4m3", "e5m2"),
        form(16, "f16", "e5m2", "e4m3"),
        form(64, "f32", "e4m3", "e4m3", selector=0),
    ],
    "steps": [wmma_of_tf32, partial(in_quads, "col", "row", "f16", "f16")],
    "quads": [
        partial(in_quads, *orders, *types)
        for orders in (("row", "col"), ("row", "row"), ("col", "col"), ("col", "row"))
        for types in (("f32", "f32"), ("f32", "f16"), ("f16", "f16"))
    ],
    "scaled": [
        form(32, "f32", "e2m1", "e5m2", scaling=("ue8m0", 1)),
        form(64, "f32", "e2m1", "e2m1", scaling=("ue8m0", 2)),
        form(128, "f32", "e2m1", "e2m1", selector=0, scaling=("ue4m3", 4)),
    ],
    "more scaled": [
        form(64, "f32", "e3m2", "e2m3", selector=0, scaling=("ue8m0", 1)),
        form(64, "f32", "e2m1", "e2m1", scaling=("ue4m3", 4)),
        form(128, "f32", "e2m1", "e2m1", selector=0, scaling=("ue8m0", 2)),
    ],
    "more": [
        form(16, "f32", "f16", "f16"),
        form(8, "f32", "tf32", "tf32"),
        form(32, "f16", "f16", "f16", selector=1),
        form(16, "f32", "bf16", "bf16", selector=3),
    ],
    "narrow": [form(32, "f32", "e5m2", "e5m2"), form(32, "f16", "e3m2", "e2m3")],
    "one": [form(8, "f32", "bf16", "bf16")],
}


@functools.cache
def cases(group, arch, style="close"):
    return [make(arch, style) for make in GROUPS[group]]


def build(group, arch, level="sass"):
    return assembled(kernel_text(cases(group, arch), arch), arch, level)


def wrong(kernel, group, arch, device="cpu"):
    found = {style: mistakes(kernel, cases(group, arch, style), device) for style in STYLES}
    return {style: forms for style, forms in found.items() if forms}


USUAL = [
    ("turing", 75, "sass"),
    ("wide", 89, "sass"),
    ("fp8", 90, "ptx"),
    ("scaled", "120a", "sass"),
]
ARCHITECTURES = {
    "turing": [75],
    "quads": [75, 90], "wide": [89, 90, "120a"], "more": [89, 100],
    "fp8": [89, 90, 100], "steps": [89, 90, 100, "120a"],
    "scaled": ["120a"], "more scaled": ["120a"], "narrow": ["120a"],
}  # fmt: skip
OTHERS = [
    pytest.param(group, arch, level, marks=EVERY_ARCH)
    for group, architectures in ARCHITECTURES.items()
    for arch in architectures
    for level in ("sass", "ptx")
    if (group, arch, level) not in USUAL
]


@pytest.mark.parametrize(("group", "arch", "level"), USUAL + OTHERS)
def test_sums_have_the_bits_of_their_architecture(group, arch, level):
    assert not wrong(build(group, arch, level), group, arch)


def products(ptx):
    """Their opcodes, and the words that say which bytes of which lanes hold the scales."""
    command = [CUDA / "bin" / "nvdisasm", "-c", ptxas(ptx, "120a")]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return sorted(re.findall(r"(\wMMA\S*)|UMOV UR\d+, (\w+)", listing))


@pytest.mark.parametrize("group", ["scaled", pytest.param("more scaled", marks=EVERY_ARCH)])
def test_a_scaled_product_recompiles_to_one_instruction(group):
    ptx = build(group, "120a").ptx()
    assert len(re.findall(r"mma\..*block_scale", ptx)) == len(GROUPS[group])
    assert not mistakes(assembled(ptx, "120a", "ptx"), cases(group, "120a"))
    assert products(ptx) == products(kernel_text(cases(group, "120a"), "120a"))


@EVERY_ARCH
@pytest.mark.parametrize(
    ("group", "arch"),
    [("one", 90), ("wide", 89), ("fp8", 89), ("scaled", "120a"), ("narrow", "120a")],
)
def test_a_gpu_that_lacks_the_form_gets_the_same_bits(group, arch):
    ptx = build(group, arch).ptx("sm_75")
    assert "mma" not in ptx
    assert not wrong(assembled(ptx, 75, "ptx"), group, arch)


@EVERY_ARCH
@pytest.mark.parametrize("group", ["one", "wide"])
def test_opencl_has_the_same_bits(opencl, group):
    assert not wrong(build(group, 90), group, 90, "opencl")


@EVERY_ARCH
@pytest.mark.parametrize("level", ["sass", "ptx"])
def test_the_selectors_of_scales_may_be_known_only_at_run_time(level):
    (case,) = [make("120a", "close") for make in GROUPS["scaled"][:1]]
    ptx = case.ptx.replace("{3, 1}", "{h0, h1}").replace("{0, 2}", "{h2, h3}")
    setup = ".reg .b16 h<4>; mov.b32 {h0, h1}, i12; mov.b32 {h2, h3}, i13"
    selectors = np.array([[3, 1, 0, 2]], "u2").view("u4")[GROUP * 0]
    case = Case(f"{setup}; {ptx}", np.hstack([case.given, selectors]), case.expected)
    assert not mistakes(assembled(kernel_text([case], "120a"), "120a", level), [case])


@pytest.mark.parametrize(
    ("old", "new"), [("ue8m0", "ue4m3"), ("m16n8k32", "m16n8k16"), ("::1X", "::2X")]
)
def test_a_scaled_form_that_does_not_exist_is_refused(old, new):
    text = kernel_text(cases("scaled", "120a")[:1], "120a").replace(old, new)
    with pytest.raises(warplift.UnsupportedError, match="mma"):
        assembled(text, "120a", "ptx").ptx()
