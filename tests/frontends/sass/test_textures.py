"""Texture and surface instructions must come back the same from lifting and recompiling.

ptxas is the judge. Each operand is loaded from a place of its own and each
result stored to one; following those places through both listings shows that none was swapped.
"""

import functools
import re
import subprocess

import numpy as np
import pytest

import warplift
from tests.frontends.ptx.texts import HEADING, saved
from tests.support.toolchain import CUDA, ptxas

ALL = "{%o0, %o1, %o2, %o3}"
SAMPLES = [
    f"tex.1d.v4.f32.f32 {ALL}, [%t, {{%i0}}]",
    f"tex.2d.v4.f32.f32 {ALL}|%p, [%t, {{%i0, %i1}}]; selp.b32 %o4, 7, 9, %p",
    "tex.2d.v4.s32.f32 {%_0, %o0, %_1, %o1}, [%t, {%i0, %i1}]",
    "tex.2d.v4.u32.f32 {%o0, %o1, %_0, %o2}, [%t, {%i0, %i1}]",
    "tex.2d.v2.f16x2.f32 {%o0, %o1}, [%t, {%i0, %i1}]",
    f"tex.3d.v4.f32.f32 {ALL}, [%t, {{%i0, %i1, %i2, %i2}}], {{1, -2, 3, 0}}",
    f"tex.a1d.v4.f32.f32 {ALL}, [%t, {{%i0, %i1}}]",
    f"tex.a2d.v4.f32.f32 {ALL}, [%t, {{%i0, %i1, %i2, %i2}}]",
    f"tex.cube.v4.f32.f32 {ALL}, [%t, {{%i0, %i1, %i2, %i2}}]",
    f"tex.acube.v4.f32.f32 {ALL}, [%t, {{%i0, %i1, %i2, %i3}}]",
    f"tex.level.2d.v4.f32.f32 {ALL}, [%t, {{%i0, %i1}}], 0f00000000",
    f"tex.level.a2d.v4.f32.f32 {ALL}, [%t, {{%i0, %i1, %i2, %i2}}], %i3, {{-8, 7}}, %i4",
    f"tex.grad.1d.v4.f32.f32 {ALL}, [%t, {{%i0}}], {{%i1}}, {{%i2}}",
    f"tex.grad.2d.v4.f32.f32 {ALL}, [%t, {{%i0, %i1}}], {{%i2, %i3}}, {{%i4, %i5}}, {{-1, 2}}",
    f"tex.grad.a2d.v4.f32.f32 {ALL}, [%t, {{%i6, %i0, %i1, %i1}}], {{%i2, %i3}}, {{%i4, %i5}}",
    "tex.1d.v4.s32.s32 {%o0, %_0, %_1, %_2}, [%t, {%i0}]",
    f"tex.a1d.v4.s32.s32 {ALL}, [%t, {{%i0, %i1}}]",
    f"tex.2d.v4.f32.s32 {ALL}, [%t, {{%i0, %i1}}], {{%i2, %i3}}",
    f"tex.level.3d.v4.f32.s32 {ALL}, [%t, {{%i0, %i1, %i2, %i2}}], %i3",
    f"tex.level.2d.v4.f32.s32 {ALL}, [%t, {{%i0, %i1}}], 0",
    f"tex.2dms.v4.f32.s32 {ALL}, [%t, {{%i0, %i1, %i2, %i2}}]",
    f"tex.a2dms.v4.f32.s32 {ALL}, [%t, {{%i0, %i1, %i2, %i3}}], {{3, -4}}",
    f"tld4.b.2d.v4.f32.f32 {ALL}, [%t, {{%i0, %i1}}]",
    f"tld4.r.a2d.v4.f32.f32 {ALL}, [%t, {{%i0, %i1, %i2, %i2}}], {{-8, 7}}, %i3",
    f"tld4.a.cube.v4.f32.f32 {ALL}, [%t, {{%i0, %i1, %i2, %i2}}]",
    "txq.width.b32 %o0, [%t]",
    "txq.level.depth.b32 %o0, [%t], %i0",
    "suq.height.b32 %o0, [%t]",
    "suld.b.1d.b32.trap {%o0}, [%t, {%i0}]",
    "suld.b.a1d.cs.b8.zero {%h}, [%t, {%i0, %i1}]; cvt.u32.u16 %o0, %h",
    "suld.b.2d.cg.v2.b32.clamp {%o0, %o1}, [%t, {%i0, %i1}]",
    f"suld.b.a2d.v4.b32.zero {ALL}, [%t, {{%i0, %i1, %i2, %i2}}]",
    "sust.b.3d.v2.b32.trap [%t, {%i0, %i1, %i2, %i2}], {%i3, %i4}",
    "cvt.u16.u32 %h, %i2; sust.b.a1d.cg.b16.clamp [%t, {%i0, %i1}], {%h}",
    "sust.p.2d.v4.b32.zero [%t, {%i0, %i1}], {%i2, %i3, %i4, %i5}",
    "sust.p.1d.b32.trap [%t, {%i0}], {%i1}",
    "sured.b.add.2d.u32.trap [%t, {%i0, %i1}], %i2",
    "sured.b.or.3d.b32.zero [%t, {%i0, %i1, %i2, %i2}], %i3",
    "mov.b64 %w, {%i1, %i2}; sured.b.min.1d.s64.clamp [%t, {%i0}], %w",
    "sured.p.add.1d.b32.trap [%t, {%i0}], %i1",
    "sured.p.max.2d.b32.zero [%t, {%i0, %i1}], %i2",
]
HANDLES = {"parameter": "ld.param.u64 %t, [handle]", "memory": "ld.global.u64 %t, [%a+248]"}
WIDTHS = {"64": 2, "128": 4}


def kernel(name, sample, handle):
    inputs, outputs = (sorted(set(re.findall(rf"%{kind}(\d)", sample))) for kind in "io")
    statements = [
        ".reg .b64 %a, %t, %w; .reg .b32 %x, %i<8>, %o<8>, %_<4>; .reg .b16 %h; .reg .pred %p",
        "ld.param.u64 %a, [data]; mov.u32 %x, %tid.x; mad.wide.u32 %a, %x, 256, %a",
        HANDLES[handle],
        *(f"ld.global.b32 %i{n}, [%a+{8 + 8 * int(n)}]" for n in inputs),
        sample,
        *(f"st.global.b32 [%a+{128 + 8 * int(n)}], %o{n}" for n in outputs),
    ]
    body = ";\n".join(statements)
    return f".visible .entry {name}(.param .u64 data, .param .u64 handle) {{\n{body};\n}}\n"


@functools.cache
def source(arch, handle):
    kernels = "".join(kernel(f"k{n}", sample, handle) for n, sample in enumerate(SAMPLES))
    return HEADING.format(arch) + kernels


def listings(cubin):
    command = [CUDA / "bin" / "nvdisasm", "-c", "-ndf", cubin]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    sections = re.findall(r"^\.text\.k(\d+):(.*?)(?=\.section|\Z)", text, re.M | re.S)
    return {
        SAMPLES[int(n)]: re.findall(r"\*/ +(?:@\S+ )?(\S+) *(.*?) *;", code.replace(".reuse", ""))
        for n, code in sections
    }


def summary(listing):
    """The instruction, the places from which its registers come, and those to which they go."""
    origins, unread, facts = {}, set(), []
    for mnemonic, text in listing:
        registers = [int(n) if n else None for n in re.findall(r"\bR(?:(\d+)|Z)", text)]
        offset = "".join(re.findall(r"\+(0x\w+)\]", text))
        if mnemonic.startswith(("TEX", "TLD", "TX", "SU")):
            facts.append(trace(mnemonic, text, registers, origins, unread))
        elif mnemonic.startswith("STG"):
            facts.append((offset, origins.get(registers[1])))
        elif mnemonic.startswith("R2UR"):
            unread -= set(registers)
        elif text.startswith("R"):
            target, *sources = registers
            found = set().union(constant(mnemonic, text), *(origins.get(r, ()) for r in sources))
            origins[target] = {offset} if mnemonic.startswith("LDG") else found
            unread = unread - set(sources) | {target}
    return facts


def constant(mnemonic, text):
    last = text.split(", ")
    if mnemonic.startswith("HFMA2"):
        return {int(np.array(last[:-3:-1], np.float16).view(np.uint32)[0])} - {0}
    return {int(last[-1], 16) % 2**32} - {0} if "MOV" in mnemonic and "0x" in last[-1][:3] else ()


def trace(mnemonic, text, registers, origins, unread):
    """A source goes on through the registers that hold something which nothing else reads."""
    count = 0 if mnemonic.startswith(("SUST", "SURED")) else 1 if mnemonic[0] == "S" else 2
    sources = []
    for register in registers[count:]:
        sources.append(origins.get(register, set()))
        while (register := register + 1) in unread - set(registers[count:]):
            sources += [origins[register]] if origins[register] else []
    width = max(WIDTHS.get(part, 1) for part in mnemonic.split("."))
    for number, first in enumerate(registers[:count]):
        for n in range(
            0 if first is None else 2 if count == 2 and "F16" not in mnemonic else width
        ):
            origins[first + n] = {f"result {number}.{n}"}
    return mnemonic, re.sub(r"\b(U?R|P)\d+", r"\1", text), sources


@pytest.mark.parametrize(
    ("arch", "handle", "level"),
    [
        (75, "parameter", "ptx"), (75, "memory", "sass"), (90, "memory", "sass"),
        (120, "parameter", "sass"),
        pytest.param(75, "parameter", "sass", marks=pytest.mark.every_arch),
    ],
)  # fmt: skip
def test_each_instruction_comes_back(arch, handle, level):
    original = ptxas(text := source(arch, handle), arch)
    lifted = warplift.load(original if level == "sass" else saved(text))
    before, after = listings(original), listings(ptxas(lifted.ptx(f"sm_{arch}"), arch))
    assert len(before) == len(SAMPLES)
    for sample in SAMPLES:
        assert summary(after[sample]) == summary(before[sample]), sample


def test_a_texture_reference_is_refused():
    sample = kernel("k", "tex.1d.v4.f32.s32 {%o0, %_0, %_1, %_2}, [bound, {%i0}]", "parameter")
    text = f".version 9.0\n.target sm_75\n.address_size 64\n.global .texref bound;\n{sample}"
    with pytest.raises(warplift.UnsupportedError, match="the driver binds"):
        warplift.load(ptxas(text, 75)).ptx()
