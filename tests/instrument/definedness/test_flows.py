"""Undefined bits follow the data through each kind of op, and no further than the data does."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest

import warplift
from tests.execution.conftest import read
from tests.frontends.ptx.texts import HEADING, ptx, saved
from tests.instrument.test_bugs import BUGS, run

HERE = Path(__file__).parent
# The first of each is the usual one.
BUILDS = {
    "flows": [(90, "sass"), (80, "sass"), (120, "sass"), (90, "ptx")],
    "hopper": [("90a", "ptx"), ("90a", "sass")],
    "blackwell": [("100a", "ptx"), ("100a", "sass")],
}
RARER = {
    "unwritten_tensor_memory", "padded_rows_in_tensor_memory", "printed", "distributed",
    "recursive_call", "bulk_store", "padded_warpgroup_tiles",
}  # fmt: skip
ONLY_IN_PTX = {"variable_set_in_a_branch"}  # its register holds some earlier value


def cases():
    for file, builds in BUILDS.items():
        for name in re.findall(r"(?m)^BUG\((\w+)\)", (HERE / f"{file}.cu").read_text()):
            own = builds[-1:] if name in ONLY_IN_PTX else builds
            for arch, level in own:
                is_usual = (arch, level) == builds[0] and name not in RARER
                marks = () if is_usual else pytest.mark.every_arch
                yield pytest.param(
                    file, arch, level, name, marks=marks, id=f"{name}-{arch}-{level}"
                )


@functools.cache
def load(file, arch, level):
    source = (BUGS / "twins.h").read_text() + (HERE / f"{file}.cu").read_text()
    return read(ptx(source, arch), arch, level)


@pytest.mark.parametrize(("file", "arch", "level", "name"), list(cases()))
def test_only_a_value_that_matters_is_found(file, arch, level, name):
    module = load(file, arch, level)
    run(module[f"{name}_mended"])
    with pytest.raises(warplift.KernelFault, match="uninitialised value"):
        run(module[name])


NAMED = """
.visible .entry k(.param .u64 p) {
  .shared .align 4 .b32 tile[32]; .reg .b32 t, at, x; .reg .b64 out; .reg .pred q;
  mov.u32 t, %tid.x; mov.u32 at, tile; mad.lo.u32 at, t, 4, at;
  setp.ne.u32 q, t, 21; @q st.shared.b32 [at], t;
  ld.shared.b32 x, [at];
  shfl.sync.bfly.b32 x, x, 1, 31, -1;
  ld.param.u64 out, [p]; mad.wide.u32 out, t, 4, out;
  st.global.b32 [out], x;
}
"""


def test_a_finding_names_the_use_and_the_load_in_another_thread():
    kernel = warplift.load(saved(HEADING.format(90) + NAMED))["k"]
    with pytest.raises(warplift.KernelFault) as fault:
        kernel.launch(3, 32, np.zeros(32, np.int32), sanitize=True)
    (finding,) = fault.value.findings
    load, use = finding.accesses
    assert (finding.count, finding.address.offset) == (3, 4 * 21)
    assert "tile" in finding.address.array
    assert (load.thread, use.thread) == ((21, 0, 0), (20, 0, 0))
    assert "ld.shared" in load.instruction and "st.global" in use.instruction


LUA = """
local gpu = require("warplift")
return { mirror = function(out, count)
  local tile, t = gpu.shared("i32", 32), gpu.thread_id()
  if t <= count then tile[t] = t end
  gpu.barrier()
  out[t] = tile[33 - t]
end }
"""


def test_lua(tmp_path):
    (path := tmp_path / "mirror.lua").write_text(LUA)
    kernel, out = warplift.load(path)["mirror"], np.zeros(32, np.int32)
    kernel.launch(1, 32, out, 32, sanitize=True)
    assert out.tolist() == list(range(32, 0, -1))
    with pytest.raises(warplift.KernelFault, match=r"uninitialised(?s:.*)mirror\.lua:7"):
        kernel.launch(1, 32, out, 31, sanitize=True)
