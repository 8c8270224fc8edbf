"""Bulk copies must come back the same from lifting and recompiling; and what clusters keep.

Each sample's operands are distinct numbers. Its machine code must give the op that its PTX gives,
with the same operands, and must compile back to the same instructions.
"""

import functools
import re
import subprocess
from collections import Counter

import numpy as np
import pytest

import warplift
from tests.frontends.ptx.texts import saved
from tests.support.sweeps import sweep
from tests.support.toolchain import CUDA, ptxas
from warplift.ir import ops
from warplift.ir.op import ops_of
from warplift.ir.ops import CLUSTER, bulk

DONE = "mbarrier::complete_tx::bytes"
LOAD, TENSOR = f"shared::cluster.global.{DONE}", "cp.async.bulk.tensor"
HINT, MULTICAST = "L2::cache_hint", "multicast::cluster"
COPIES = [
    f"cp.async.bulk.{LOAD} [2048], [65536], 160, [1032]",
    f"cp.async.bulk.{LOAD}.{MULTICAST}.{HINT} [2048], [65536], 160, [1032], 5, 77",
    f"cp.async.bulk.shared::cluster.shared::cta.{DONE} [2048], [4096], 160, [1032]",
    "cp.async.bulk.global.shared::cta.bulk_group [65536], [2048], 48",
    "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.noftz.bf16 [65536], [2048], 48",
    "cp.reduce.async.bulk.global.shared::cta.bulk_group.min.f16 [65536], [2048], 48",
    "cp.reduce.async.bulk.global.shared::cta.bulk_group.xor.b64 [65536], [2048], 48",
    f"cp.reduce.async.bulk.shared::cluster.shared::cta.{DONE}.inc.u32 [2048], [4096], 32, [1032]",
    "cp.async.bulk.prefetch.L2.global [65536], 96",
    f"{TENSOR}.1d.shared::cluster.global.tile.{DONE} [2048], [65536, {{11}}], [1032]",
    f"{TENSOR}.3d.shared::cluster.global.tile.{DONE}.{MULTICAST}.{HINT}"
    " [2048], [65536, {11, 12, 13}], [1032], 6, 77",
    f"{TENSOR}.3d.shared::cluster.global.im2col.{DONE}"
    " [2048], [65536, {1, 2, 3}], [1032], {999}",
    f"{TENSOR}.4d.shared::cluster.global.im2col.{DONE}.{MULTICAST}"
    " [2048], [65536, {11, 12, 13, 14}], [1032], {200, 201}, 9",
    f"{TENSOR}.5d.shared::cluster.global.im2col.{DONE}"
    " [2048], [65536, {11, 12, 13, 14, 15}], [1032], {29, 30, 31}",
    f"{TENSOR}.2d.global.shared::cta.tile.bulk_group.{HINT} [65536, {{11, 12}}], [2048], 77",
    f"{TENSOR}.3d.global.shared::cta.im2col_no_offs.bulk_group [65536, {{11, 12, 13}}], [2048]",
    "cp.reduce.async.bulk.tensor.2d.global.shared::cta.max.tile.bulk_group [65536, {1, 2}], [2048]",
    "cp.async.bulk.prefetch.tensor.4d.L2.global.im2col [65536, {11, 12, 13, 14}], {7, 8}",
    "prefetch.tensormap [%data]",
    "fence.proxy.tensormap::generic.acquire.sys [65536], 128",
    "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 2",
    "cp.async.bulk.commit_group; cp.async.bulk.wait_group 1",
]
FOUR_ROWS, WIDE = "[65536, {11, 12, 13, 14, 15}]", "[2048], [65536, {1, 2, 3}], [1032], {29, 30}"
BLACKWELLS = [
    f"cp.async.bulk.global.shared::cta.bulk_group.{HINT}.cp_mask [65536], [2048], 48, 77, 9",
    "st.bulk.shared::cta [2048], 24, 0",
    f"{TENSOR}.2d.{LOAD}.tile::gather4.{MULTICAST}.cta_group::2 [2048], {FOUR_ROWS}, [1032], 6",
    f"{TENSOR}.2d.global.shared::cta.tile::scatter4.bulk_group {FOUR_ROWS}, [2048]",
    f"cp.async.bulk.prefetch.tensor.2d.L2.global.tile::gather4 {FOUR_ROWS}",
    f"{TENSOR}.3d.{LOAD}.im2col::w {WIDE}",
    f"{TENSOR}.3d.{LOAD}.im2col::w::128.{MULTICAST} {WIDE}, 6",
]
SAMPLES = {"90a": COPIES, "100a": COPIES + BLACKWELLS}
OWN_OPCODES = r"UTMA[^C]|UTMACCTL|UBLK|UMEMSETS|DEPBAR\.LE|USETMAX|UCGA|ACQBULK|PREEXIT|CALL"
COMPARED = {*ops_of(bulk), ops.AWAIT_COPIES}


def module_text(arch, *bodies, directives=""):
    kernels = "".join(
        f""".visible .entry k{number}(.param .u64 data) {directives} {{
          .reg .b64 %data, %a<4>; .reg .b32 %r<8>, %t; .reg .pred %p;
          ld.param.u64 %data, [data]; mov.u32 %t, %tid.x; mad.wide.u32 %data, %t, 32, %data;
          {body};
        }}\n"""
        for number, body in enumerate(bodies)
    )
    return f".version 9.0\n.target sm_{arch}\n.address_size 64\n{kernels}"


def body_for(sample):
    moves = []
    for n, address in enumerate(re.findall(r"\[(\d+)", sample)):  # PTX has no literal addresses
        moves.append(f"mov.b64 %a{n}, {address};")
        sample = sample.replace(f"[{address}", f"[%a{n}")
    return " ".join([*moves, sample])


@functools.cache
def source(arch):
    return module_text(arch, *map(body_for, SAMPLES[arch]))


def recompiled(cubin, arch):
    return ptxas(warplift.load(cubin).ptx(f"sm_{arch}"), arch)


def instructions(cubin):
    """For each kernel, those of interest with their modifiers, whatever their registers."""
    command = [CUDA / "bin" / "nvdisasm", "-c", "-ndf", cubin]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {
        name: Counter(
            re.sub(r"\b(U?[RP])\d+|\.reuse| ", r"\1", found.replace("[0x800]", "[UR]"))
            for found in re.findall(rf"\*/ +(?:@\S+ )?((?:{OWN_OPCODES}).*?);", code)
        )
        for name, code in re.findall(r"^\.text\.(\w+):(.*?)(?=\.section|\Z)", text, re.M | re.S)
    }


def number(value, origin):
    """What an operand is in the first block of a cluster, or None if that depends on the data."""
    if value.op is ops.CONST:
        return value.attr
    if value.op is ops.SYMBOL or value.op is CLUSTER:
        return origin if value.op is ops.SYMBOL else 0
    if value.op in (ops.INTTOPTR, ops.SPACECAST):
        return number(value.args[0], origin)
    if value.op not in (ops.ELEMENT, ops.SHL, ops.SUB, ops.MUL):
        return None
    first, *rest = numbers = [number(arg, origin) for arg in value.args]
    if None in numbers:
        return None
    if value.op is ops.ELEMENT:
        return first + rest[0] * value.attr.size
    return first - rest[0] if value.op is ops.SUB else 0  # the rest is the rank's part


def lifted(kernel, origin):
    """Machine code counts shared addresses from before the bytes that the driver reserves."""
    values = (value for value in kernel._lifted.kernel.values() if value.op in COMPARED)
    return [(v.op, v.attr, *(number(arg, origin) for arg in v.args)) for v in values]


@pytest.mark.parametrize("arch", sweep(["100a"], ["90a"]))
def test_each_instruction_is_lifted_with_its_operands(arch):
    from_ptx, from_sass = (
        warplift.load(saved(source(arch))),
        warplift.load(ptxas(source(arch), arch)),
    )
    for n, sample in enumerate(SAMPLES[arch]):
        (expected,) = lifted(from_ptx[f"k{n}"], 0)
        assert None not in expected[2:] or "%data" in sample
        assert lifted(from_sass[f"k{n}"], 0x400) == [expected], sample


@pytest.mark.parametrize("arch", sweep(["100a"], ["90a"]))
def test_each_instruction_compiles_back(arch):
    cubin = ptxas(source(arch), arch)
    before, after = instructions(cubin), instructions(recompiled(cubin, arch))
    assert len(before) == len(SAMPLES[arch])
    assert all(before.values())
    assert after == before


def test_copies_by_the_driver_have_the_same_operands():
    """Where a copy may leave its block, sm_120 has both a call and an instruction for it."""
    samples = [s for s in COPIES if "shared::cluster.global" in s and HINT not in s]
    text = module_text("120", *map(body_for, samples))
    from_ptx, from_sass = warplift.load(saved(text)), warplift.load(ptxas(text, 120))
    for n, sample in enumerate(samples):
        ((op, form, *operands),) = lifted(from_ptx[f"k{n}"], 0)
        calls = [each for each in lifted(from_sass[f"k{n}"], 0x400) if each[1].remote]
        # Offsets go by the stack, where a lone half of a word is no plain number.
        if len(form.offset_widths if op is ops.TENSOR_LOAD else ()) % 2:
            operands[4] = calls[0][6]
        assert calls == [(op, form, *operands)], sample


@pytest.mark.parametrize(
    ("sample", "arch"),
    [(COPIES[0], "sm_89"), (BLACKWELLS[0], "sm_90a"), (BLACKWELLS[3], "sm_120a")],
)
def test_a_gpu_that_lacks_an_instruction_is_refused(sample, arch):
    with pytest.raises(warplift.UnsupportedError, match=f"{arch} has nothing for .*cp.async.bulk"):
        warplift.load(saved(module_text("100a", body_for(sample)))).ptx(arch)


def test_opencl_refuses_them_by_name():
    with pytest.raises(warplift.UnsupportedError, match="bulk and tensor copies"):
        warplift.load(saved(module_text("90", body_for(COPIES[3]))))["k0"].spirv()


TRADING = """setp.lt.u32 %p, %t, 128; griddepcontrol.wait; @%p bra producer;
    setmaxnreg.inc.sync.aligned.u32 232; barrier.cluster.arrive; barrier.cluster.wait; ret;
    producer: setmaxnreg.dec.sync.aligned.u32 40; griddepcontrol.launch_dependents"""


def test_the_cluster_and_the_registers_are_kept():
    directives = ".maxntid 384 .minnctapersm 1 .explicitcluster .reqnctapercluster 2, 3, 1"
    cubin = ptxas(module_text("90a", TRADING, directives=directives), "90a")
    ptx = warplift.load(cubin).ptx()
    assert ".reqnctapercluster 2, 3, 1" in ptx
    assert ".maxnreg 168" in ptx  # 65536 registers among 384 threads, in eights
    assert instructions(ptxas(ptx, "90a")) == instructions(cubin)


OWN = ".shared .b32 s[64]; mov.u32 %r0, s; mad.lo.u32 %r0, %t, 4, %r0; st.shared.b32 [%r0], %t;"
USES_OF_THE_RANK = {
    "bar.sync 0; ld.shared.b32 %r1, [%r0+4]": False,
    "mov.u32 %r1, %cluster_ctarank": True,
    "mov.u32 %r1, %cluster_ctarank; mad.lo.u32 %r1, %r1, 16777216, %t": True,
    "mov.u32 %r1, %cluster_ctarank; shl.b32 %r1, %r1, 2; add.u32 %r1, %r0, %r1;"
    " bar.sync 0; ld.shared.b32 %r1, [%r1]": True,
    "getctarank.shared::cluster.u32 %r1, %r0": True,
    "mapa.shared::cluster.u32 %r0, %r0, 1; ld.shared::cluster.b32 %r1, [%r0]": True,
}


def test_the_rank_is_kept_unless_it_only_finds_the_blocks_own_memory():
    bodies = (f"{OWN} {use}; st.global.b32 [%data], %r1" for use in USES_OF_THE_RANK)
    module = warplift.load(ptxas(module_text("90", *bodies), 90))
    for n, (use, kept) in enumerate(USES_OF_THE_RANK.items()):
        assert ("cluster.ctarank" in module[f"k{n}"].llvm()) == kept, use


def test_a_fixed_cluster_is_refused_where_there_are_none():
    text = module_text("90", "st.global.b32 [%data], %t", directives=".reqnctapercluster 2, 1, 1")
    with pytest.raises(warplift.UnsupportedError, match="clusters"):
        warplift.load(ptxas(text, 90))["k0"].ptx("sm_80")


ADD_ONES = "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%a0], [ones], 16"


@pytest.mark.parametrize(
    ("choice", "issuers"),
    [("elect.sync _|%p, -1", 2), ("and.b32 %r0, %t, 3; setp.eq.u32 %p, %r0, 1", 16)],
)
def test_a_copy_is_issued_once_for_each_lane_that_asks(choice, issuers):
    """ptxas leaves an election out, as the instruction is the warp's. Other lanes get a loop."""
    body = f""".shared .align 16 .b32 ones[4]; ld.param.u64 %a0, [data];
        st.shared.v4.b32 [ones], {{1, 1, 1, 1}}; bar.sync 0; {choice}; @%p {ADD_ONES}"""
    sums = np.zeros(4, np.uint32)
    warplift.load(ptxas(module_text("100a", body), "100a"))["k0"].launch(1, 64, sums)
    assert sums.tolist() == [issuers] * 4
