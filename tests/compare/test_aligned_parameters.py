"""Builds that place an aligned parameter differently, as sm_90 does a tensor map."""

import numpy as np

from tests.frontends.ptx.texts import HEADING, saved
from tests.support.toolchain import ptxas
from warplift.cli import main

STORE = """.visible .entry k(.param .align 64 .b8 map[128], .param .u32 x) {
  .shared .align 128 .b32 box[4]; .reg .b64 at; .reg .b32 r;
  ld.param.u32 r, [x]; st.shared.v4.b32 [box], {r, r, r, r}; mov.b64 at, map; cvta.param.u64 at, at;
  cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [at, {4}], [box];
}"""


def test_machine_code_and_ptx_get_the_same_tensor_map(tmp_path, capsys):
    text = HEADING.format(90) + STORE
    np.save(tensor := tmp_path / "tensor.npy", np.zeros(8, np.int32))
    words = (
        ptxas(text),
        saved(text),
        "--grid",
        1,
        "--block",
        1,
        f"tensor_map:{tensor},box=4",
        "7:i32",
    )
    assert not main(["compare", "-k", "k", *map(str, words)])
    assert "Outputs match" in capsys.readouterr().out
