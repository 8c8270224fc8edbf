"""Tensor maps that a kernel changes, and those that lie in its memory. ptxas gives the layout."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.execution.conftest import read
from tests.execution.copier import DONE, aligned, faults, noise
from tests.frontends.ptx.texts import HEADING
from tests.support.sweeps import sweep
from warplift import TensorMap
from warplift.runtime.tensor_maps import Description

# Each change to a map of zeros, with what the host is to be asked for to get the same.
SHAPE = [
    "global_address.b64 0x7f12345678e0",
    "rank.b32 4",
    *(f"global_dim.b32 {n}, {size}" for n, size in enumerate((256, 7, 1 << 31, 9, 10))),
    *(f"global_stride.b64 {n}, {(3 + n << 36) + 64}" for n in range(4)),
    *(f"box_dim.b32 {n}, {size}" for n, size in enumerate((128, 2, 256, 4, 5))),
    *(f"element_stride.b32 {n}, {step}" for n, step in enumerate((1, 8, 3, 4, 5))),
]
TENSOR = {
    "address": 0x7F12345678E0,
    "sizes": (256, 7, 1 << 31, 9, 10),
    "strides": [(3 + n << 36) + 64 for n in range(4)],
    "box": (128, 2, 256, 4, 5),
    "steps": (1, 8, 3, 4, 5),
}
PTX_TYPES = ["u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f32_ftz", "f64", "bf16"]
PTX_TYPES += ["tf32", "tf32_ftz", "b4x16", "b4x16_p64", "b6x16_p32"]
CHOICES = [
    *(([f"elemtype.b32 {n}"], {"type": name}) for n, name in enumerate(PTX_TYPES)),
    (["elemtype.b32 6", "fill_mode.b32 1"], {"type": "f16", "fills_nan": True}),
    (["interleave_layout.b32 2", "swizzle_mode.b32 1"], {"interleave": 32, "swizzle": 32}),
    (["interleave_layout.b32 1", "swizzle_mode.b32 2"], {"interleave": 16, "swizzle": 64}),
    *(
        (["swizzle_mode.b32 3", f"swizzle_atomicity.b32 {n}"], {"swizzle": swizzle})
        for n, swizzle in enumerate((128, "128_atom_32", "128_atom_32_flip_8", "128_atom_64"))
    ),
]


def replace(change, space, place):
    field, _, operands = change.partition(" ")
    name, _, type = field.partition(".")
    return f"tensormap.replace.tile.{name}.{space}.b1024.{type} [{place}], {operands};"


def changes():
    """Thread n makes map n."""
    lines = [replace(change, "global", "map") for change in SHAPE]
    for n, (choice, _) in enumerate(CHOICES):
        lines.append(f"setp.eq.u32 p, lane, {n};")
        lines += [f"@p {replace(change, 'global', 'map')}" for change in choice]
    return "\n".join(lines)


def load_box(offset):
    return f"""prefetch.tensormap [map]; fence.proxy.tensormap::generic.acquire.gpu [map], 128;
      cp.async.bulk.tensor.1d.shared::cta.global.{DONE} [boxes+{offset}], [map, {{16}}], [bar];"""


TEXT = f"""
.const .align 64 .b8 fixed[128];
.visible .entry change(.param .u64 maps) {{
  .reg .b64 map; .reg .b32 lane; .reg .pred p;
  ld.param.u64 map, [maps]; mov.u32 lane, %tid.x; mad.wide.u32 map, lane, 128, map;
  {changes()}
}}
// Loads a box by a constant map, by one in global memory, and by a changed copy of that.
.visible .entry use(.param .u64 maps, .param .u64 _other, .param .u64 _out) {{
  .shared .align 128 .b8 boxes[384], draft[128]; .shared .align 8 .b64 bar;
  .reg .b64 map, first, other, out, at; .reg .b32 lane, word, place; .reg .pred p;
  ld.param.u64 first, [maps]; ld.param.u64 other, [_other]; ld.param.u64 out, [_out];
  mov.u32 lane, %tid.x; setp.eq.u32 p, lane, 0;
  mad.wide.u32 at, lane, 4, first; mov.u32 place, draft; mad.lo.u32 place, lane, 4, place;
  ld.global.b32 word, [at]; st.shared.b32 [place], word; bar.warp.sync -1;
  @p {replace("global_address.b64 other", "shared::cta", "draft")}
  bar.warp.sync -1;
  tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned
    [first+128], [draft], 128;
  fence.proxy.alias; fence.proxy.tensormap::generic.release.gpu; bar.warp.sync -1;
  @!p ret;
  mbarrier.init.shared.b64 [bar], 1; mbarrier.arrive.expect_tx.shared.b64 _, [bar], 384;
  fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster;
  cvta.const.u64 map, fixed; {load_box(0)}
  mov.b64 map, first; {load_box(128)}
  add.u64 map, first, 128; {load_box(256)}
wait:
  mbarrier.try_wait.parity.shared.b64 p, [bar], 0; @!p bra wait;
  cp.async.bulk.global.shared::cta.bulk_group [out], [boxes], 384;
  cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;
}}
"""


@pytest.fixture(scope="module", params=sweep(["sass", "ptx"], ["recompiled"]))
def module(request):
    text = HEADING.format("100a") + TEXT
    if request.param == "recompiled":
        return read(read(text, "100a", "ptx").ptx(), "100a", "sass")
    return read(text, "100a", request.param)


def test_the_host_lays_a_map_out_as_ptxas_does(module):
    maps = aligned(np.zeros((len(CHOICES), 128), np.uint8))
    module["change"].launch(1, len(CHOICES), maps)
    for made, (_, options) in zip(maps, CHOICES):
        expected = Description(**{"type": "u8", **TENSOR, **options}).encoded()
        assert made.tobytes().hex(" ") == expected.hex(" "), options


def test_maps_in_constant_and_global_memory(module):
    tensors, out = noise((3, 160)), aligned(np.zeros((3, 128), np.uint8))
    first, second = (np.frombuffer(bytes(TensorMap(each, 128)), np.uint8) for each in tensors[:2])
    (constant,) = module.variables.values()
    constant[...], maps = first, aligned(np.concatenate([second, 0 * second, second[:16]]))
    options = {"reachable": [tensors], "timeout": 20}
    module["use"].launch(1, 32, maps, tensors[2], out, **options)
    assert_array_equal(out, tensors[:, 16:144])
    maps[16:144] = second
    with faults("a tensor map lies 16 bytes past a multiple of 64"):
        module["use"].launch(1, 32, maps[16:], tensors[2], out, **options)
