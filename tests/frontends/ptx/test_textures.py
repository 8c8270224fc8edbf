"""What only PTX can ask of a texture, and what is refused."""

import numpy as np
import pytest

import warplift
from tests.frontends.ptx.texts import kernel
from tests.support.toolchain import ptxas
from warplift.runtime.textures import Surface, Texture

ALL = "{r0, r1, r2, r3}"
OBJECTS = "ld.global.u64 d0, [out]; ld.global.u64 d1, [out+8];"


def test_queries():
    asked = {
        "txq.width.b32 r0, [d0]": 8, "txq.level.height.b32 r0, [d0], 1": 2,
        "txq.array_size.b32 r0, [d0]": 3, "txq.num_mipmap_levels.b32 r0, [d0]": 2,
        "txq.num_samples.b32 r0, [d0]": 0, "txq.normalized_coords.b32 r0, [d0]": 1,
        "txq.filter_mode.b32 r0, [d0]": 1, "suq.depth.b32 r0, [d1]": 5,
        "suq.array_size.b32 r0, [d1]": 0, "istypep.texref p, d0; selp.b32 r0, 7, 9, p": 9,
    }  # fmt: skip
    levels = [np.zeros((3, 4 >> n, 8 >> n), "f4") for n in range(2)]
    texture = Texture(levels, layered=True, filter="linear")
    surface, out = Surface(np.zeros((5, 6, 7), "f4")), np.zeros(4 + len(asked), np.uint32)
    out[[0, 2]] = texture.handle, surface.handle
    steps = (f"{text}; st.global.b32 [out+{16 + 4 * n}], r0;" for n, text in enumerate(asked))
    lifted = kernel(OBJECTS + "".join(steps))
    lifted.launch(1, 1, out)
    assert out[4:].tolist() == list(asked.values())
    ptxas(lifted.ptx("sm_90"))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"tex.1d.v4.f32.s32 {ALL}, [bound, {{r0}}]", "bound is a reference"),
        ("suq.width.b32 r0, [bound]", "bound is a reference"),
        (f"tex.1d.v4.f32.f32 {ALL}, [d0, d1, {{r0}}]", "a sampler apart"),
        ("txq.channel_order.b32 r0, [d0]", "the driver answers"),
        (f"tex.2d.v4.f32.f32 {ALL}, [d0, {{r0}}]", "1 registers where 2"),
        (f"tex.2dms.v4.f32.s32 {ALL}, [d0, {ALL}]", "multisampled"),
    ],
)
def test_refusals(text, reason):
    with pytest.raises(warplift.UnsupportedError, match=reason):
        body = f"{OBJECTS} {text}; st.global.b32 [out], r0;"
        kernel(body, ".global .texref bound;").launch(1, 1, np.zeros(2, np.uint64))
