"""`warplift trace`, against masks and addresses derived here, and nvdisasm's listing."""

import gc
import json
import re
import subprocess
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from tests.frontends.ptx.texts import HEADING, saved
from tests.support.toolchain import CUDA, ptxas
from tests.trace.reading import read_folder
from warplift.cli import main
from warplift.trace import recorder

# Thread t of block b, if t < 40: gathers, stages that in shared memory, and scatters on its stack.
MIXED = (
    HEADING.format(80)
    + """
.visible .entry k(.param .u64 order, .param .u64 data) {
  .shared .align 16 .b32 tile[256]; .local .align 4 .b32 own[8];
  .reg .pred p; .reg .b32 t, r<8>; .reg .b64 d<8>, data_, order_;
  ld.param.u64 order_, [order]; ld.param.u64 data_, [data];
  mov.u32 t, %tid.x; mov.u32 r0, %ctaid.y;
  setp.ge.u32 p, t, 40; @p ret;
  mad.lo.u32 r0, r0, 40, t; mad.wide.u32 d0, r0, 4, order_; ld.global.u32 r1, [d0];
  mad.wide.u32 d1, r1, 8, data_; ld.global.u64 d2, [d1];
  mov.u32 r2, tile; mad.lo.u32 r3, t, 12, r2; cvt.u32.u64 r4, d2; st.shared.u32 [r3+4], r4;
  mad.lo.u32 r3, t, 16, r2; mad.wide.u32 d3, t, 16, data_;
  setp.lt.u32 p, t, 8; @p cp.async.cg.shared.global [r3+512], [d3], 16;
  cp.async.commit_group; cp.async.wait_group 0;
  bar.sync 0;
  and.b32 r5, r1, 7; mov.u64 d4, own; mad.wide.u32 d4, r5, 4, d4; st.local.u32 [d4], t;
  and.b32 r5, t, 3;
again:
  mov.u64 d5, tile; cvta.shared.u64 d5, d5; cvta.local.u64 d6, d4;
  setp.eq.u32 p, r5, 1; selp.b64 d7, d5, d6, p; ld.volatile.u32 r6, [d7]; add.u32 r4, r4, r6;
  .pragma "nounroll";
  setp.ne.u32 p, r5, 0; sub.u32 r5, r5, 1; @p bra again;
  div.u64 d2, d2, d0; cvt.u32.u64 r7, d2; add.u32 r4, r4, r7;
  setp.lt.u32 p, t, 32; @p shfl.sync.bfly.b32 r4, r4, 1, 31, -1;
  st.global.u32 [d0], r4;
  ret;
}"""
)
ORDER = np.random.default_rng(0).permutation(80).astype(np.uint32)
LAUNCH = "-k", "k", "--grid", "1,2", "--block", 48, "order.npy", "data.npy"
LISTING = """\t.target\tsm_90
\t.section\t.text.k,"ax",@progbits
\t.global k
\t.type k,@function
\t.size k,(.L_x_9 - k)
\t.other k,@"STO_CUDA_ENTRY STV_DEFAULT"
k:
.text.k:
 /*0000*/ S2R R0, SR_TID.X ;
 /*0010*/ ISETP.GE.AND P0, PT, R0, 0x3, PT ;
 /*0020*/ BSSY B0, `(.L_x_1) ;
 /*0030*/ @P0 BRA `(.L_x_0) ;
 /*0040*/ VIADD R0, R0, 0xffffffff ;
.L_x_0:
 /*0050*/ BSYNC B0 ;
.L_x_1:
 /*0060*/ BRA.DIV UR4, `(.L_x_2) ;
 /*0070*/ @!PT LDS.64 R2, [RZ] ;
 /*0080*/ EXIT P0 ;
 /*0090*/ EXIT ;
.L_x_2:
 /*00a0*/ NOP ;
 /*00b0*/ EXIT ;
.L_x_9:
"""
LISTED = """
#BEGIN_TB

thread block = 0,0,0

warp = 0
insts = 10
0000 000000ff 1 R0 S2R 0 0 0
0010 000000ff 0 ISETP.GE.AND 1 R0 0 3
0020 000000ff 0 BSSY 0 0 96
0030 000000f8 0 BRA 0 0 80
0040 00000007 1 R0 VIADD 1 R0 0 -1
0050 000000ff 0 BSYNC 0 0 0
0060 000000ff 0 BRA.DIV 0 0 160
0070 00000000 1 R2 LDS.64 1 R255 8 1 0x0 0 0
0080 000000f8 0 EXIT 0 0 0
0090 00000007 0 EXIT 0 0 0

#END_TB
"""


@pytest.fixture
def trace(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("order.npy", ORDER)
    np.save("data.npy", np.arange(80, dtype=np.uint64) << 50)

    def call(*words, status=0):
        gc.collect()  # which gives back the last launch's addresses
        found = main(["trace", *map(str, words), "-o", "out"])
        said = capsys.readouterr().err
        assert found == status, said
        return said

    return call


def text():
    return Path("out/kernel-1.traceg").read_text()


def by_thread(lines_of, start, block):
    """The addresses that each thread gives to the instructions that start so."""
    found = {}
    for warp in (0, 1):
        for line in lines_of[(0, block, 0), warp]:
            for lane, address in line.addresses.items() if re.match(start, line.opcode) else ():
                found.setdefault(32 * warp + lane, []).append(address)
    return found


@pytest.mark.parametrize("level", ["sass", "ptx"])
def test_masks_and_addresses_in_every_memory(trace, level):
    before = Path("order.npy").read_bytes()
    trace(saved(MIXED), *LAUNCH, "--level", level)
    (order, order_bytes), (data, data_bytes), (heading, warps) = read_folder("out")
    assert (order_bytes, data_bytes, order % 256, data % 256) == (320, 640, 0, 0)
    assert Path("order.npy").read_bytes() == before
    shown = [heading[key] for key in ("kernel name", "grid dim", "shmem", "binary version")]
    assert shown == ["k", "(1,2,1)", "1024", "80"]
    shared, local = (int(heading[f"{x} base_addr"], 16) for x in ("shmem", "local mem"))
    assert max(order, data) < shared < local  # or the simulator could not tell them apart
    for block in (0, 1):
        own = dict(enumerate(ORDER[40 * block :][:40].tolist()))
        places = {t: order + 4 * (40 * block + t) for t in own}
        assert by_thread(warps, r"LDG\.", block) == {t: [places[t], data + 8 * own[t]] for t in own}
        assert by_thread(warps, "STG", block) == {t: [places[t]] for t in own}
        assert by_thread(warps, "STS", block) == {t: [12 * t + 4] for t in own}
        assert by_thread(warps, "LDGSTS", block) == {t: [data + 16 * t] for t in range(8)}
        assert by_thread(warps, "STL", block) == {t: [own[t] % 8 * 4] for t in own}
        assert by_thread(warps, r"LD\.", block) == {
            t: [shared if n == 1 else local + own[t] % 8 * 4 for n in range(t % 4, -1, -1)]
            for t in own
        }
        for warp, lanes in enumerate([0xFFFF_FFFF, 0xFF]):
            lines = warps[(0, block, 0), warp]
            masks = [line.mask for line in lines if line.opcode.startswith("LD.")]
            assert masks == [lanes & digit * 0x1111_1111 for digit in (15, 14, 12, 8)]
            assert [line.mask for line in lines if line.opcode.startswith("BAR")] == [lanes]
            assert sorted(x.width for x in lines if x.width and "LDG" in x.opcode) == [4, 8, 16]


def test_machine_code_is_as_nvdisasm_lists_it(trace):
    trace(path := ptxas(MIXED, 80), *LAUNCH)
    listing = subprocess.check_output([CUDA / "bin" / "nvdisasm", "-c", path], text=True)
    found = re.findall(r"/\*(\w{4})\*/ +(?:@\S+ )?(\S+?)( .*)?;", listing)
    listed = {int(pc, 16): (opcode, operands) for pc, opcode, operands in found}
    written = read_folder("out")[-1]
    for line in written.lines():
        opcode, operands = listed[line.pc]
        registers = [255 if n == "Z" else int(n) for n in re.findall(r"\bR(\d+|Z)\b", operands)]
        assert (line.opcode, line.targets + line.sources) == (opcode, registers)
        assert bool(line.targets) == operands.strip().startswith("R")
    for lines in written.warps.values():
        for line, following in pairwise(lines):
            if line.opcode.startswith("CALL"):
                assert following.pc == line.immediate
            elif not line.opcode.startswith(("BRA", "RET")):
                assert following.pc == line.pc + 16
    assert len(written.lines("RET")) == len(written.lines("CALL")) == 4  # of the division


def test_ptx_has_the_instructions_that_compare_counts(trace, capsys):
    trace(path := saved(MIXED), *LAUNCH)
    lines = read_folder("out")[-1].lines()
    assert not main(["compare", str(path), str(path), *map(str, LAUNCH), "--json"])
    rows = json.loads(capsys.readouterr().out)["first"]["instructions"]
    times = Counter(line.pc // 16 for line in lines)
    assert [times[n] for n in range(len(rows))] == [row["warp_instructions"] for row in rows]
    enabled = sum(row["enabled_thread_instructions"] for row in rows)
    assert sum(line.mask.bit_count() for line in lines) == enabled
    names = {re.sub(r"@p ", "", rows[line.pc // 16]["text"]).split()[0]: line for line in lines}
    nearest = {"ld.global.u64": "LDG.E.64", "div.u64": "MUFU.RCP", "mad.lo.u32": "IMAD"}
    nearest |= {"cp.async.wait_group": "DEPBAR.LE", "ret": "EXIT", "ld.param.u64": "LDC"}
    assert {name: names[name].opcode for name in nearest} == nearest
    assert names["div.u64"].sources[0] == names["ld.global.u64"].targets[0]


def test_it_is_the_same_however_it_is_buffered_or_stored(trace, monkeypatch):
    words = ptxas(MIXED, 80), *LAUNCH
    trace(*words)
    whole, read = text(), read_folder("out")
    monkeypatch.setattr(recorder, "TEXT_BYTES", 100)
    trace(*words)
    assert text() == whole
    trace(*words, "--compress")
    assert read_folder("out") == read
    assert {path.name for path in Path("out").iterdir()} == {"kernelslist.g", "kernel-1.traceg.xz"}


def test_a_fault_leaves_no_trace_and_a_wrong_call_changes_nothing(trace):
    trace(path := ptxas(MIXED, 80), *LAUNCH)
    Path("out/notes.txt").write_text("mine")
    assert "takes 2 arguments" in trace(path, *LAUNCH, 7, status=2) and read_folder("out")
    assert "out-of-bounds" in trace(path, *LAUNCH, "--grid", "1,3", status=1)
    assert [path.name for path in Path("out").iterdir()] == ["notes.txt"]


@pytest.mark.filterwarnings("ignore:.*lists only code")
def test_every_column_of_a_small_kernel(trace):
    Path("k.sass").write_text(LISTING)
    words = "k.sass", "-k", "k", "--grid", 1, "--block", 8
    assert "none for sm_90; with --nearest-opcodes" in trace(*words)
    assert text().replace(" \n", "\n").endswith(LISTED) and "-binary version = 90\n" in text()
    assert "Accel-Sim" not in trace(*words, "--nearest-opcodes")
    assert text().replace(" \n", "\n").endswith(LISTED.replace("VIADD", "IADD3"))
    assert "-binary version = 86\n" in text()


def test_clusters_come_in_the_grids_order_and_code_with_no_ret_exits(trace, monkeypatch):
    body = """.visible .entry k(.param .u64 data) { .reg .b32 r, s; .reg .b64 d; .reg .pred p;
        ld.param.u64 d, [data]; mov.u32 r, %ctaid.x; mov.u32 s, %ctaid.y; mad.lo.u32 r, s, 4, r;
        barrier.cluster.arrive; barrier.cluster.wait;
        mad.wide.u32 d, r, 8, d; st.global.u32 [d], r; setp.lt.u32 p, r, 6; @p ret; }"""
    monkeypatch.setattr(recorder, "TEXT_BYTES", 1000)
    shapes = "--grid", "4,2", "--cluster", "2,2", "--block", 33
    trace(saved(HEADING.format(90) + body), "-k", "k", *shapes, "data.npy")
    (data, _), written = read_folder("out")
    assert [line.addresses[0] - data for line in written.lines("STG")] == sorted(
        [*range(0, 64, 8)] * 2
    )
    assert [len(lines) for lines in written.warps.values()] == [10] * 12 + [11] * 4
