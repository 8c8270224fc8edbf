"""A kernel that does one thing to tensor memory, and the layouts that its tests expect.

The layouts are written as CuTe writes them: a shape and its strides, with the first mode fastest.
"""

import functools
from typing import NamedTuple

import numpy as np

import warplift
from tests.execution.conftest import read
from tests.frontends.ptx.texts import HEADING
from tests.support.toolchain import ptxas

SHARED_BYTES, COLUMNS = 40960, 512
B_AT = 16384  # A is at the start of shared memory
LANE = 1 << 16

# In a step, t is the allocation's address, da and db describe A and B, and x0 to x7 are given.
_KERNEL = """
.visible .entry k(.param .u64 p0, .param .u64 p1, .param .u64 p2, .param .u32 p3) {bounds} {{
  .reg .pred p, q, leads; .reg .b16 blocks; .reg .b32 t, own, n, at, tid, step, rank, v<9>, x<8>;
  .reg .b64 image, cells, given, place, da, db, wide;
  .shared .align 1024 .b8 staged[{shared}]; .shared .align 8 .b64 done; .shared .b32 taken;
  ld.param.u64 image, [p0]; ld.param.u64 cells, [p1]; ld.param.u64 given, [p2];
  ld.param.u32 step, [p3]; mov.u32 tid, %tid.x; mov.u32 rank, %ctaid.x;
  setp.lt.u32 leads, tid, 32;
  @leads tcgen05.alloc.cta_group::{group}.sync.aligned.shared::cta.b32 [taken], {columns};
  @leads tcgen05.relinquish_alloc_permit.cta_group::{group}.sync.aligned;
  setp.eq.u32 p, tid, 5; @p mbarrier.init.shared.b64 [done], 1;
  mad.wide.u32 image, rank, {shared}, image; shl.b32 n, tid, 4;
stage:
  .pragma "nounroll";
  mad.wide.u32 place, n, 1, image; ld.global.v4.b32 {{v0, v1, v2, v3}}, [place];
  mov.u32 at, staged; add.u32 at, at, n; st.shared.v4.b32 [at], {{v0, v1, v2, v3}};
  add.u32 n, n, 2048; setp.lt.u32 p, n, {shared}; @p bra stage;
  fence.proxy.async; bar.sync 0;
  ld.shared.b32 t, [taken]; and.b32 own, tid, 96; shl.b32 own, own, 16; add.u32 own, own, t;
  mad.lo.u32 n, rank, 128, tid; mad.wide.u32 cells, n, 2048, cells; mov.u32 n, 0;
fill:
  .pragma "nounroll";
  mad.wide.u32 place, n, 4, cells; ld.global.v4.b32 {{v0, v1, v2, v3}}, [place]; add.u32 at, own, n;
  tcgen05.st.sync.aligned.32x32b.x4.b32 [at], {{v0, v1, v2, v3}};
  add.u32 n, n, 4; setp.lt.u32 p, n, {columns}; @p bra fill;
  tcgen05.wait::st.sync.aligned; tcgen05.fence::before_thread_sync;
  {meet}
  tcgen05.fence::after_thread_sync;
  ld.global.v2.b64 {{da, db}}, [given];
  ld.global.v4.b32 {{x0, x1, x2, x3}}, [given+16]; ld.global.v4.b32 {{x4, x5, x6, x7}}, [given+32];
  mov.u32 at, staged; bfe.u32 at, at, 4, 14; mad.wide.u32 da, at, 1, da; mad.wide.u32 db, at, 1, db;
  mov.b64 wide, {{x0, x1}};
  {by_warps}
  setp.eq.and.u32 p, rank, 0, leads; @!p bra wait;
  elect.sync _|p, -1; @!p bra wait;
  {by_one}
  mov.b16 blocks, 3;
  tcgen05.commit.cta_group::{group}.mbarrier::arrive::one.shared::cluster{commit};
wait:
  mbarrier.try_wait.parity.shared.b64 p, [done], 0; @!p bra wait;
  tcgen05.fence::after_thread_sync; mov.u32 n, 0;
drain:
  .pragma "nounroll";
  add.u32 at, own, n; tcgen05.ld.sync.aligned.32x32b.x4.b32 {{v0, v1, v2, v3}}, [at];
  tcgen05.wait::ld.sync.aligned;
  mad.wide.u32 place, n, 4, cells; st.global.v4.b32 [place], {{v0, v1, v2, v3}};
  add.u32 n, n, 4; setp.lt.u32 p, n, {columns}; @p bra drain;
  {meet}
  @leads tcgen05.dealloc.cta_group::{group}.sync.aligned.b32 t, {columns};
}}
"""


class Program(NamedTuple):
    """Steps of PTX, of which a launch chooses one."""

    by_one: tuple[str, ...] = ()
    by_warps: tuple[str, ...] = ()
    pair: bool = False
    arch: str = "100a"

    @property
    def text(self):
        steps = [
            f"setp.ne.u32 q, step, {n}; @q bra after{n}; {step.replace('GROUP', self.group)}\n"
            f"after{n}:\n"
            for n, step in enumerate(self.by_one + self.by_warps)
        ]
        return HEADING.format(self.arch) + _KERNEL.format(
            by_one="".join(steps[: len(self.by_one)]),
            by_warps="".join(steps[len(self.by_one) :]),
            group=1 + self.pair,
            shared=SHARED_BYTES,
            columns=COLUMNS,
            bounds=".reqnctapercluster 2" * self.pair,
            meet="barrier.cluster.arrive; barrier.cluster.wait;" if self.pair else "bar.sync 0;",
            commit=".multicast::cluster.b64 [done], blocks" if self.pair else ".b64 [done]",
        )

    @property
    def group(self):
        return f"cta_group::{1 + self.pair}"

    def run(self, way, step, state):
        """Gives the words of each block's tensor memory afterwards."""
        cells, given = state.cells.copy(), np.array(state.descriptors, np.uint64).view(np.uint32)
        given = np.concatenate([given, state.words])
        number = (self.by_one + self.by_warps).index(step)
        load(self, way).launch(1 + self.pair, 128, state.shared, cells, given, number, timeout=60)
        return cells


@functools.cache
def load(program, way):
    """The way is a level, and then "again" for the machine code of what that lifts to."""
    level, _, again = way.partition("-")
    text, arch = program.text, program.arch
    module = read(text, arch, level)
    return (warplift.load(ptxas(module.ptx(f"sm_{arch}"), arch)) if again else module)["k"]


def layout(shape, strides):
    """The offsets of a mode's indices."""
    indices = np.unravel_index(np.arange(np.prod(shape)), shape, order="F")
    return sum(index * stride for index, stride in zip(indices, strides))


class State:
    """What a launch starts with. All of it is noise until it is set."""

    def __init__(self, pair=False):
        self.random = np.random.default_rng(0)
        self.shared = self.random.integers(0, 256, (1 + pair, SHARED_BYTES), np.uint8)
        self.cells = self.random.integers(0, 1 << 32, (1 + pair, 128, COLUMNS), np.uint32)
        self.descriptors = [0, 0]
        self.words = np.zeros(8, np.uint32)

    def stage(self, block, side, items, swizzle=16, transposed=False):
        """Puts the rows of A or the columns of B in shared memory, and describes them."""
        start, wide_atoms = B_AT * side, transposed and items.itemsize == 4
        data = np.ascontiguousarray(items.T if transposed else items).view(np.uint8)
        group = 4 if wide_atoms else 8
        groups, pieces = -(-len(data) // group), -(-data.shape[1] // swizzle)
        to_group, to_piece = group * swizzle, groups * group * swizzle
        rows = layout((group, groups), (swizzle, to_group))[: len(data)]
        places = start + rows[:, None] + layout((swizzle, pieces), (1, to_piece))[: data.shape[1]]
        moved = (places >> 7 & 3) << 5 if wide_atoms else (places >> 7) % (swizzle // 16) << 4
        self.shared[block, places ^ moved] = data
        leading, stride = (
            (to_group, to_piece) if transposed and swizzle == 16 else (to_piece, to_group)
        )
        mode = 1 if wide_atoms else {16: 0, 128: 2, 64: 4, 32: 6}[swizzle]
        fields = start >> 4 | leading >> 4 << 16 | stride >> 4 << 32
        self.descriptors[side] = fields | 1 << 46 | mode << 61


def packed(codes, bits, padded):
    """Rows of narrow elements as bytes. With padding, each 16 elements take 16 bytes."""
    spread = np.unpackbits(codes[..., None], axis=-1, count=bits, bitorder="little")
    chunks = np.packbits(spread.reshape(len(codes), -1, 16 * bits), axis=-1, bitorder="little")
    if padded:
        chunks = np.pad(chunks, ((0, 0), (0, 0), (0, 16 - 2 * bits)), constant_values=0xA5)
    return chunks.reshape(len(codes), -1)
