"""What a binary says of itself is kept, known to be harmless, or refused."""

import functools
import re
import struct

import numpy as np
import pytest

import warplift
from tests.frontends.ptx.texts import HEADING, module_text, saved
from tests.support.toolchain import ptxas
from warplift.binary.eiattr import NUMBERS

BOTH_LEVELS = pytest.mark.parametrize("level", ["sass", "ptx"])
STORE = "mad.wide.u32 d0, lane, 4, out; st.global.u32 [d0], r0; ret;"
EMPTY = HEADING.format(90) + ".visible .entry k({}) {} {{ ret; }}"


@functools.cache
def load(text, level, arch=90):
    return warplift.load(ptxas(text, arch) if level == "sass" else saved(text))


def run(text, level, block=32, arch=90, words=128):
    out = np.zeros(words, np.uint32)
    load(text, level, arch)["k"].launch(1, block, out.view(np.uint8))
    return out


# Launches

BOUNDED = HEADING.format(90) + "".join(
    f".visible .entry {name}() {directives} {{ ret; }}\n"
    for name, directives in {
        "exact": ".reqntid 16, 4",
        "pairs": ".reqntid 32 .reqnctapercluster 2 .blocksareclusters",
        "singles": ".reqntid 32 .reqnctapercluster 1 .blocksareclusters",
        "open": ".explicitcluster",
    }.items()
)


@BOTH_LEVELS
def test_a_block_must_have_the_required_shape(level):
    exact = load(BOUNDED, level)["exact"]
    exact.launch(1, (16, 4))
    for block in (64, (4, 16), (16, 2), (16, 4, 2)):
        with pytest.raises(warplift.InputError, match=r"requires a block of \(16, 4, 1\)"):
            exact.launch(1, block)


@BOTH_LEVELS
def test_a_grid_must_be_whole_clusters_of_a_known_shape(level):
    module = load(BOUNDED, level)
    module["singles"].launch(3, 32)
    with pytest.raises(warplift.InputError, match="3 of them do not make whole"):
        module["pairs"].launch(3, 32)
    with pytest.raises(warplift.InputError, match="clusters whose shape its launch gives"):
        module["open"].launch(2, 32)


def test_clusters_of_one_block_need_no_recent_gpu():
    assert "cluster" not in load(BOUNDED, "ptx")["singles"].ptx("sm_80")


# Refusals


@pytest.mark.parametrize(
    ("number", "reason"),
    [
        (0xF0, "0xf0 of .nv.info is not known"),
        (NUMBERS["RTCORE_ENTRY"], "RTCORE_ENTRY is for gra"),
        (NUMBERS["GRID_ATTRIBUTES"], "flags 0x4d of EIATTR_GRID_ATTRIBUTES"),
    ],
)
def test_an_attribute_refuses_only_its_own_kernel(tmp_path, number, reason):
    text = EMPTY.format("", ".maxnreg 77") + ".visible .entry other() { ret; }"
    data, record = ptxas(text).read_bytes(), struct.pack("<BBH", 3, NUMBERS["MAXREG_COUNT"], 77)
    (tmp_path / "k.cubin").write_bytes(data.replace(record, struct.pack("<BBH", 3, number, 77)))
    module = warplift.load(tmp_path / "k.cubin")
    module["other"].launch(1, 1)
    with pytest.raises(warplift.UnsupportedError, match=reason):
        module["k"].launch(1, 1)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (EMPTY.format("", ".fastest 3"), "the directive .fastest is not known"),
        (EMPTY.format("", ".reqntid 0"), ".reqntid needs one to three positive"),
        (EMPTY.format("", ".blocksareclusters"), "needs .reqntid and .reqnctapercluster"),
        (EMPTY.format("", "").replace("sm_90", "sm_90, odd"), "option odd is not known"),
        (EMPTY.format("", "").replace("size 64", "size 32"), ".address_size 32"),
        (module_text("call f;", ".func f() .odd { ret; }"), "the directive .odd is not known"),
        (module_text("", ".global .attribute(.odd) .u32 x;"), "the attribute .odd is not known"),
        (module_text("ld.global.odd.u32 r0, [out];"), "the modifier .odd is not known"),
        (module_text("ld.global.mmio.u32 r0, [out];"), "the modifier .mmio is not known here"),
        (module_text("type: .callprototype _ (); call out, (), type;"), "no function"),
    ],
)
def test_ptx_that_is_not_understood_is_refused(text, reason):
    with pytest.raises(warplift.Error, match=reason):
        load(text, "ptx")["k"].ptx("sm_90")


@BOTH_LEVELS
@pytest.mark.parametrize("more", ["", ", .param .b8 large[5000]"])
def test_a_parameter_that_points_into_shared_memory_is_refused(level, more):
    with pytest.raises(warplift.UnsupportedError, match=r"\.ptr\.shared"):
        load(EMPTY.format(".param .u64 .ptr .shared cells" + more, ""), level)["k"].ptx("sm_90")


# Addresses

CONSTANTS = (
    HEADING.format(90)
    + """
.const .u32 own[4] = {100, 200, 300, 400};
.func (.reg .b32 value) read(.reg .b64 from) { ld.const.u32 value, [from]; ret; }
.visible .entry k(.param .u64 .ptr .const .align 4 table, .param .u64 pointer) {
  .reg .pred p; .reg .b32 lane, r<2>; .reg .b64 out, d<2>;
  ld.param.u64 d0, [table]; ld.param.u64 out, [pointer]; mov.u32 lane, %tid.x;
  mov.u64 d1, own; setp.lt.u32 p, lane, 4; selp.b64 d0, d1, d0, p; mad.wide.u32 d0, lane, 4, d0;
  call (r0), read, (d0); ld.const.u32 r1, [d1+4]; add.u32 r0, r0, r1;
"""
    + STORE
    + "}"
)


@BOTH_LEVELS
def test_a_constant_pointer_may_be_a_parameter_or_a_variable(level):
    table, out = np.arange(8, dtype=np.int32), np.zeros(8, np.int32)
    load(CONSTANTS, level)["k"].launch(1, 8, table, out)
    assert out.tolist() == [300, 400, 500, 600, 204, 205, 206, 207]


def test_with_no_address_size_the_registers_decide():
    def without(body):
        return module_text(body).replace(".address_size 64", "")

    assert run(without("mov.u32 r0, 7;" + STORE), "ptx")[0] == 7
    with pytest.raises(warplift.UnsupportedError, match=r"no \.address_size 64"):
        run(without("cvt.u32.u64 r0, out; st.global.u32 [r0], 7; ret;"), "ptx")


def test_local_variables_of_a_module_are_shared_by_a_threads_functions():
    before = """.local .u8 flag; .local .align 8 .u32 kept[4];
    .func twice() {
      .local .u32 own[2]; .reg .b32 x;
      ld.local.u32 x, [kept+4]; st.local.u32 [own], x; st.local.u32 [own+4], 99;
      add.u32 x, x, x; st.local.u32 [kept+8], x; ret;
    }"""
    body = """.local .u32 mine[4];
    st.local.u32 [mine], 1000; st.local.u8 [flag], 1; st.local.u32 [kept+4], lane; call twice;
    cvta.local.u64 d1, kept; ld.u32 r0, [d1+8]; ld.local.u32 r1, [mine]; add.u32 r0, r0, r1;
    ld.local.u8 r1, [flag]; add.u32 r0, r0, r1;"""
    out = run(module_text(body + STORE, before), "ptx", 64)
    assert out[:64].tolist() == [1001 + 2 * lane for lane in range(64)]


@BOTH_LEVELS
def test_a_generic_sum_flushes_only_in_global_memory(level):
    body = """.shared .u32 cell; st.shared.u32 [cell], 3; st.global.u32 [out+8], 3; bar.sync 0;
    cvta.shared.u64 d1, cell; add.u64 d2, out, 8; setp.eq.u32 p, lane, 0; selp.b64 d1, d1, d2, p;
    mov.b32 r1, 4; atom.add.f32 r1, [d1], r1; bar.sync 0; ld.u32 r0, [d1];"""
    assert run(module_text(body + STORE), level, 2)[:2].tolist() == [7, 0]


@BOTH_LEVELS
def test_a_managed_variable_stays_managed(level):
    before = ".global .attribute(.managed) .u32 seen; .global .u32 plain;"
    text = module_text("st.global.u32 [seen], lane; st.global.u32 [plain], lane; ret;", before)
    recompiled = load(text, level).ptx("sm_90")
    ptxas(recompiled)
    assert re.findall(r"\.attribute\(\.managed\).* (\w+)\[", recompiled) == ["seen"]


# Barriers


@pytest.mark.parametrize("arch", [75, 90])
def test_a_barriers_count_may_be_in_a_register(arch):
    """The upper warps go on to wait at another barrier, so counting them would deadlock."""
    body = """.shared .u32 cells[64]; mov.u32 r0, 0; setp.ge.u32 p, lane, 64; @p bra rest;
    mov.u32 r1, cells; mad.lo.u32 r2, lane, 4, r1; st.shared.u32 [r2], lane;
    mov.u32 r3, %ntid.x; shr.u32 r3, r3, 1; shr.u32 r4, r3, 6; barrier.sync r4, r3;
    xor.b32 r2, lane, 63; mad.lo.u32 r2, r2, 4, r1; ld.shared.u32 r0, [r2];
    rest: barrier.sync 0;"""
    out = run(module_text(body + STORE, arch=arch), "sass", 128, arch)
    assert out.tolist() == [*range(63, -1, -1), *[0] * 64]


# Special registers

PLACES = ("warpid", "nwarpid", "smid", "nsmid", "clock_hi", "globaltimer_hi")
EACH_ARCHITECTURE = pytest.mark.parametrize(
    ("arch", "level"), [(75, "sass"), (90, "sass"), (120, "sass"), (90, "ptx")]
)


@EACH_ARCHITECTURE
def test_a_warp_knows_where_it_runs(arch, level):
    reads = (
        f"mov.u32 r0, %{name}; st.global.u32 [d0+{4 * n}], r0;" for n, name in enumerate(PLACES)
    )
    start = "mov.u32 r0, %tid.y; mad.lo.u32 r0, r0, 24, lane; mad.wide.u32 d0, r0, 24, out;"
    text = module_text(start + "".join(reads) + "ret;", arch=arch)
    warp, warps, sm, sms, *_ = run(text, level, (24, 4), arch, 96 * 6).reshape(3, 32, 6).T
    assert (warp == warp[0]).all() and len(set(warp[0])) == 3
    assert (warp < warps).all() and (sm < sms).all()
    recompiled = load(text, level, arch).ptx(f"sm_{arch}")
    assert all(f"%{name}" in recompiled for name in ("warpid", "smid", "nsmid"))


@EACH_ARCHITECTURE
def test_the_drivers_registers_recompile(arch, level):
    body = """mov.u64 d0, %gridid; mov.u64 d1, %current_graph_exec;
    st.global.v2.u64 [out], {d0, d1};
    mov.u32 r0, %envreg3; mov.u32 r1, %pm2; st.global.v2.u32 [out+16], {r0, r1}; ret;"""
    text = module_text(body, arch=arch)
    recompiled = load(text, level, arch).ptx(f"sm_{arch}")
    assert all(f"%{n};" in recompiled for n in ("gridid", "current_graph_exec", "envreg3", "pm2"))
