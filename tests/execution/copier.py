"""A kernel that makes one bulk or tensor copy in each block, of a form that its arguments choose.

Shared memory comes from an array before the copy, and goes back to it afterwards.
"""

import functools

import numpy as np
import pytest

import warplift
from tests.execution.conftest import build_name, read, written_again
from tests.support.sweeps import sweep
from warplift.runtime.memory import aligned_zeros

SHARED_BYTES, UNTOUCHED = 20 << 10, 0xA5
DONE = "mbarrier::complete_tx::bytes"
_HEADING = ".version 9.2\n.target sm_{}\n.address_size 64\n"
_WORDS = ["form", "awaited", "offset", "size", "mask", "to", "signalled"]
_WORDS += [*(f"c{n}" for n in range(5)), *(f"o{n}" for n in range(3))]  # coordinates, offsets
_BUILDS = sweep(
    [("100a", None, "sass")],
    [
        ("100a", None, "ptx"),
        *((arch, None, level) for arch in ("90a", "120a") for level in ("sass", "ptx")),
        *((arch, arch, "sass") for arch in ("90a", "100a", "120a")),
        ("100a", "100a", "ptx"),
        ("100a", "cuda", "sass"),
    ],
)
on_each_build = pytest.mark.parametrize(("arch", "target", "level"), _BUILDS)

# One lane issues the copy, under a guard. It is not the first, which an election would pick.
_KERNEL = """
.visible .entry copy(.param .align 64 .b8 given[128],
  .param .u64 _held, .param .u64 _memory, .param .u64 _words) {{
  .shared .align 1024 .b8 tile[{size}];
  .shared .align 8 .b64 barrier;
  .reg .pred p, issues; .reg .b16 h0, h1, h2, bits; .reg .b64 map, held, memory, words, at,
    word, start;
  .reg .b32 {words}, lane, block, n, place, own, bar, far, far_bar;
  mov.b64 map, given; cvta.param.u64 map, map;
  ld.param.u64 held, [_held]; ld.param.u64 memory, [_memory]; ld.param.u64 words, [_words];
  mov.u32 lane, %tid.x; mov.u32 block, %ctaid.x; setp.eq.u32 issues, lane, 5;
  mad.wide.u32 held, block, {size}, held; mad.wide.u32 words, block, {stride}, words;
  {loads}
  cvt.u16.u32 h0, o0; cvt.u16.u32 h1, o1; cvt.u16.u32 h2, o2; cvt.u16.u32 bits, mask;
  and.b64 start, memory, -16; mov.u32 own, tile; mov.u32 bar, barrier;
  mul.lo.u32 n, lane, 8;
fill:
  cvt.u64.u32 at, n; add.u64 at, held, at; add.u32 place, own, n;
  ld.global.b64 word, [at]; st.shared.b64 [place], word;
  add.u32 n, n, 256; setp.lt.u32 p, n, {size}; @p bra fill;
  @issues mbarrier.init.shared.b64 [bar], 1;
  @issues mbarrier.arrive.expect_tx.shared.b64 _, [bar], awaited;
  fence.proxy.async; {meet}
  add.u32 place, own, offset; {far}
  {forms}
  cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
wait:
  mbarrier.try_wait.parity.shared.b64 p, [bar], 0; @!p bra wait;
  {meet}
  mul.lo.u32 n, lane, 8;
show:
  cvt.u64.u32 at, n; add.u64 at, held, at; add.u32 place, own, n;
  ld.shared.b64 word, [place]; st.global.b64 [at], word;
  add.u32 n, n, 256; setp.lt.u32 p, n, {size}; @p bra show;
}}
"""
_FAR = "mapa.shared::cluster.u32 far, place, to; mapa.shared::cluster.u32 far_bar, bar, signalled;"


def _text(forms, arch, clustered):
    loads = (f"ld.global.u32 {name}, [words+{4 * n}];" for n, name in enumerate(_WORDS))
    guarded = (f"setp.eq.and.u32 p, form, {n}, issues; @p {f};" for n, f in enumerate(forms, 1))
    return _HEADING.format(arch) + _KERNEL.format(
        size=SHARED_BYTES,
        words=", ".join(_WORDS),
        stride=4 * len(_WORDS),
        loads=" ".join(loads),
        forms="\n  ".join(guarded),
        meet="barrier.cluster.arrive; barrier.cluster.wait;" if clustered else "bar.sync 0;",
        far=_FAR * clustered,
    )


@functools.cache
def _kernel(forms, arch, target, level, clustered):
    module = read(_text(forms, arch, clustered), arch, level)
    return (read(*written_again(module, arch, target), "sass") if target else module)["copy"]


class Copier:
    """`forms` has each instruction by name, with the architectures that have it or None."""

    def __init__(self, forms, arch, target, level, blocks=1):
        self._forms = {name: text for name, (text, only) in forms.items() if arch in (only or arch)}
        self._build, self._blocks = (arch, target, level), blocks
        self.level, self.is_recompiled = level, target is not None

    def __call__(self, form, tensor_map=None, at=(), offsets=(), *, held=None, **given):
        """Gives shared memory afterwards. A number may be a list, with one for each block."""
        if form not in self._forms:
            pytest.skip(f"{build_name(self._build)} has no {form}")
        shared = np.full((self._blocks, SHARED_BYTES), UNTOUCHED, np.uint8)
        if held is not None:
            data = np.frombuffer(np.ascontiguousarray(held), np.uint8).reshape(self._blocks, -1)
            shared[:, : data.shape[1]] = data
        memory, issuers = given.pop("memory", None), given.pop("issuers", 1)
        given["form"] = np.multiply(issuers, list(self._forms).index(form) + 1)
        given |= {f"c{n}": each for n, each in enumerate(at)}
        given |= {f"o{n}": each for n, each in enumerate(offsets)}
        words = np.zeros((self._blocks, len(_WORDS)), np.int32)
        for name, numbers in given.items():
            words[:, _WORDS.index(name)] = numbers
        kernel = _kernel(tuple(self._forms.values()), *self._build, self._blocks > 1)
        tensor_map = np.void(bytes(128)) if tensor_map is None else tensor_map
        cluster = self._blocks if self._blocks > 1 else None
        arguments = tensor_map, shared, None if memory is None else memory.view(np.uint8), words
        kernel.launch(self._blocks, 32, *arguments, cluster=cluster, timeout=20)
        return shared if cluster else shared[0]


def aligned(array):
    """A copy, aligned as by cudaMalloc."""
    copy = aligned_zeros(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def noise(shape, dtype=np.uint8, seed=0):
    size = np.prod(shape, dtype=int) * np.dtype(dtype).itemsize
    data = np.random.default_rng(seed).integers(0, 256, size, np.uint8)
    return aligned(data.view(dtype).reshape(shape))


def holding(data=(), offset=0):
    """Shared memory that has only these bytes written."""
    shared = np.full(SHARED_BYTES, UNTOUCHED, np.uint8)
    data = np.frombuffer(np.ascontiguousarray(data), np.uint8)
    shared[offset : offset + data.size] = data
    return shared


def faults(reason):
    return pytest.raises(warplift.KernelFault, match=reason)
