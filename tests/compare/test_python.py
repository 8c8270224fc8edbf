"""`warplift.compare`, with the stalls and the source lines that it finds."""

import html
import inspect
import re
import subprocess
import sys

import numpy as np
import pytest

import warplift.compare.table
from tests.frontends.ptx.texts import HEADING
from tests.support.toolchain import CUDA, ptxas

SOURCE = """__constant__ int step;
extern "C" __global__ void k(int *to, const int *from, int rounds) {
  int x = from[threadIdx.x];
#pragma unroll 1
  for (int n = 0; n < rounds; n++)
    x = x * 3 + step;  // <b>bold</b>
  atomicAdd(to + threadIdx.x, x + from[threadIdx.x + 32]);
}
"""
MOVERS = """.visible .entry k(.param .u64 data, .param .align 64 .b8 map[128]) {
  .shared .align 128 .b8 s[4096]; .reg .b64 d, e, m; .reg .b32 t; .reg .pred p; .reg .f32 f<4>;
  ld.param.u64 d, [data]; mov.u32 t, %tid.x; mov.b64 m, map; cvta.param.u64 m, m;
  mad.wide.u32 e, t, 48, d;
  setp.lt.u32 p, t, 3; @p cp.async.bulk.global.shared::cta.bulk_group [e], [s], 48;
  setp.eq.u32 p, t, 0; @p cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [m, {0, 0}], [s];
  mov.b64 m, 0x100080; wgmma.fence.sync.aligned;
  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {f0, f1, f2, f3}, m, m, 0, 1, 1, 0, 0;
  wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
  st.global.f32 [d], f0; ret;
}"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lines")
    (folder / "k.cu").write_text(SOURCE)
    for tool, *words in (
        ("nvcc", "-arch=sm_86", "-ptx", "k.cu", "-o", "k.ptx"),
        ("ptxas", "-arch=sm_86", "k.ptx", "-o", "k.cubin"),
    ):
        subprocess.run([CUDA / "bin" / tool, "-lineinfo", *words], cwd=folder, check=True)
    return folder


def load(folder):
    modules = [warplift.load(folder / name) for name in ("k.ptx", "k.cubin")]
    return modules, [module["k"] for module in modules]


@pytest.fixture(scope="module")
def found(built):
    return warplift.compare(*load(built)[1], 2, 32, *np.ones((2, 64), np.int32), 5)


def test_stalls_are_those_in_nvdisasms_encodings(built, found):
    listing = subprocess.check_output([CUDA / "bin" / "nvdisasm", "-hex", built / "k.cubin"])
    high_words = re.findall(rb"(?m)^\s*/\* 0x(\w{16}) \*/", listing)
    rows = found.second["instructions"]
    stalls = [int(word, 16) >> 41 & 15 for word in high_words][: len(rows)]
    ran = sum(stall * row["warp_instructions"] for stall, row in zip(stalls, rows))
    assert [row["stall"] for row in rows] == stalls
    assert found.figures["static_stall_cycles"] == (None, sum(stalls))
    assert found.figures["stall_cycles"] == (None, ran) and ran > 2 * sum(stalls)


def test_source_lines_are_in_the_figures_the_table_and_the_page(found):
    for side in (found.first, found.second):
        lines = side["lines"]
        assert all(place.startswith("k.cu:") for place in lines)  # atomicAdd is in a header
        assert (lines["k.cu:3"]["sectors"], lines["k.cu:7"]["sectors"]) == (2 * 4, 2 * 8)
        sums = (row for row in side["instructions"] if row["source"] == "k.cu:6")
        assert max(row["warp_instructions"] for row in sums) == 2 * 5
    text = SOURCE.splitlines()[5]
    assert re.search(rf"k\.cu:6 +\d+ +\d+ +\S+ +{re.escape(text.strip())}\n", str(found))
    assert html.escape(text) in found.html() and "<b>bold" not in found.html()


def test_only_files_of_code_are_shown(built):
    (built / "secret").write_text("private\n" * 10)
    named = (built / "k.ptx").read_text().replace('/k.cu"', '/secret"')
    kernel = warplift.load(named.encode())["k"]
    table = str(warplift.compare(kernel, kernel))
    assert "secret:6" in table and "private" not in table


def test_it_starts_from_the_callers_variables_and_overlaps_and_changes_nothing(built):
    (ptx, sass), kernels = load(built)
    sass.variables["step"].view(np.int32)[0] = 2
    array = np.arange(65, dtype=np.int32)
    found = warplift.compare(*kernels, 1, 1, memoryview(array[32:]), array, 1)
    assert found.outputs_match is False and found.differences[0].values == [64, 66]
    assert [each.output for each in found.differences] == ["argument 1", "argument 2"]
    assert array.tolist() == list(range(65))
    ptx.variables["step"].view(np.int32)[0] = 2
    assert warplift.compare(*kernels, 1, 1, array[32:], array, 1).outputs_match is True


def test_bulk_copies_and_warpgroups_count_their_bytes():
    text = HEADING.format("90a") + MOVERS
    kernels = [warplift.load(each)["k"] for each in (text.encode(), ptxas(text, "90a"))]
    tensor = warplift.TensorMap(np.zeros((4, 8), np.float32), box=(2, 4))
    found = warplift.compare(*kernels, 2, 128, np.zeros(144, np.uint8), tensor)
    assert found.figures["bulk_bytes"] == (2 * (3 * 48 + 2 * 4 * 4),) * 2, found.verdict()
    assert found.figures["warpgroup_bytes"] == (2 * (64 * 16 + 16 * 8) * 2,) * 2


def test_wrong_calls_are_explained(built):
    (module, _), kernels = load(built)
    for args, options, message in [
        ((module, kernels[1]), {}, "not a Module"),
        ((*kernels, 1), {}, "both grid and block"),
        (kernels, {"rtol": -1}, "rtol must be"),
        ((*kernels, 1, 1, np.zeros(8, np.int32)[::2], None, 1), {}, "not contiguous"),
    ]:
        with pytest.raises(warplift.InputError, match=message):
            warplift.compare(*args, **options)


def test_the_function_and_the_package_share_their_name():
    """Here the package's parts were imported first, and in the script the function is."""
    assert list(inspect.signature(warplift.compare).parameters)[:3] == ["first", "second", "grid"]
    script = """if True:
        from warplift import compare
        import warplift.compare.diff as part, warplift
        assert callable(compare) and warplift.compare is compare and compare.diff is part"""
    subprocess.run([sys.executable, "-c", script], check=True)
