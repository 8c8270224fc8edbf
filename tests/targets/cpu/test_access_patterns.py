"""Each way in which the CPU target moves a warp's data, with idle lanes and at the array's ends."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warplift
from tests.frontends.ptx.texts import kernel
from tests.support.toolchain import cubin
from warplift.targets.cpu import host

pytestmark = pytest.mark.usefixtures("optimised")

# Thread (x, y) of a 32×4 or 16×8 block, numbered t, touches the element of this index.
PATTERNS = {
    "contiguous": "t",
    "reversed": "127 - t",
    "every_third": "3 * t",
    "swapped_pairs": "t ^ 1",
    "padded_rows": "y * 33 + x",
    "rows_of_a_pitch": "y * pitch + x",
    "rows_backwards": "y * pitch + 62 - 2 * x",
    "transposed": "x * pitch + y",
    "clamped": "y * pitch + min(x + 3, 34)",
    "hashed": "t * 37 % 128",
}
TYPES = {"char": "u1", "int": "u4", "double": "u8", "int4": "V16"}
CASES = [(name, "int") for name in PATTERNS]
CASES += [(n, t) for n in ("reversed", "every_third", "hashed") for t in TYPES if t != "int"]
PITCH, SHARED = 70, 2304

SOURCE = """
extern "C" __global__ void {name}_{type}(
    int pitch, const bool *wanted, {type} *from, {type} *loaded, {type} *to,
    {type} *through_shared) {{
  __shared__ {type} tile[{shared}];
  int x = threadIdx.x, y = threadIdx.y, t = y * blockDim.x + x, i = {index};
  for (int n = t; n < {shared}; n += 128) tile[n] = through_shared[n];
  __syncthreads();
  if (wanted[t]) loaded[t] = to[i] = tile[i] = from[i];
  __syncthreads();
  for (int n = t; n < {shared}; n += 128) through_shared[n] = tile[n];
}}"""


@pytest.fixture(scope="module")
def path():
    kernels = (SOURCE.format(name=n, type=t, index=PATTERNS[n], shared=SHARED) for n, t in CASES)
    return cubin("".join(kernels))


@pytest.fixture(scope="module")
def module(path):
    return warplift.load(path)


def indices(name, width):
    y, x = np.divmod(t := np.arange(128), width)
    return eval(PATTERNS[name], {"t": t, "x": x, "y": y, "pitch": PITCH, "min": np.minimum})


def noise(rng, count, type):
    return np.frombuffer(bytearray(rng.bytes(count * np.dtype(type).itemsize)), type)


def check(kernel, name, type, width, checked):
    rng, index = np.random.default_rng(0), indices(name, width)
    for share in (1, 0.7, 0.1):
        wanted = rng.random(128) < share
        size = index[wanted].max() + 1  # so that idle lanes and gaps may lie outside
        source, *outputs = (noise(rng, n, TYPES[type]) for n in (size, 128, size, SHARED))
        loaded, stored, shared = expected = [output.copy() for output in outputs]
        loaded[wanted] = stored[index[wanted]] = shared[index[wanted]] = source[index[wanted]]
        kernel.launch(1, (width, 128 // width), PITCH, wanted, source, *outputs, checked=checked)
        for output, right in zip(outputs, expected):
            assert_array_equal(output.view("u1"), right.view("u1"))


@pytest.mark.parametrize(("name", "type"), CASES)
def test_only_the_active_lanes_elements_move(module, name, type):
    width = 16 if "x" in PATTERNS[name] and name != "clamped" else 32
    check(module[f"{name}_{type}"], name, type, width, checked=True)


@pytest.mark.parametrize("name", ["reversed", "every_third", "rows_of_a_pitch", "hashed"])
def test_unchecked_and_with_the_other_kind_of_moves(path, monkeypatch, name):
    monkeypatch.setattr(host.Host, "has_masked_moves", not host.host().has_masked_moves)
    check(warplift.load(path)[f"{name}_int"], name, "int", 16, checked=False)


@pytest.mark.parametrize("name", ["contiguous", "reversed", "every_third", "clamped", "hashed"])
@pytest.mark.parametrize("short", [0, 2])
def test_one_element_too_few_is_a_fault(module, name, short):
    last = int(indices(name, 32).max())
    sizes = [last + 1, 128, last + 1, SHARED]
    sizes[short] -= 1
    arrays = [np.zeros(size, np.int32) for size in sizes]
    message = (
        f"out-of-bounds {'store' if short else 'load'} at byte {4 * last} of argument {3 + short}"
    )
    with pytest.raises(warplift.KernelFault, match=message):
        module[f"{name}_int"].launch(1, (32, 4), PITCH, np.ones(128, bool), *arrays)


def test_a_later_warp_that_is_out_of_line_is_a_fault():
    source = """extern "C" __global__ void k(char *in, int *offsets, int *out) {
      int t = threadIdx.x;
      out[t] = *(int *)(in + offsets[t]) + *(int *)(in + 4 * t + offsets[64 + t / 32]);
    }"""
    kernel = warplift.load(cubin(source))["k"]
    for wrong, thread in ((45, 45), (65, 32)):
        offsets = np.zeros(66, np.int32)
        offsets[wrong] = 2
        with pytest.raises(warplift.KernelFault, match=rf"misaligned.*thread \({thread}, 0, 0\)"):
            kernel.launch(1, 64, np.zeros(512, np.uint8), offsets, np.zeros(64, np.int32))


@pytest.mark.parametrize(
    "access",
    ["global.v2.b64 {d1, d2}", "v2.b64 {d1, d2}", "v4.b32 {r1, r3, r3, r2}", "v2.b32 {r1, r2}"],
)
def test_a_volatile_vector_is_never_seen_half_written(access):
    """One block stores vectors of equal elements, and the other traps if it loads any other."""
    form, registers = access.split(" ", 1)
    body = f"""
    mov.u32 r4, %ctaid.x; setp.eq.u32 q, r4, 0; mov.u32 r5, 0;
    again: mov.u32 r1, r5; mov.u32 r2, r1; mov.u32 r3, r1; cvt.u64.u32 d1, r1; mov.u64 d2, d1;
    @q st.volatile.{form} [out], {registers}; @!q ld.volatile.{form} {registers}, [out];
    setp.ne.u32 p, r1, r2; setp.ne.or.u64 p, d1, d2, p; @p trap;
    add.u32 r5, r5, 1; setp.lt.u32 p, r5, 1000000; @p bra again;
    """
    memory = np.zeros(32, np.uint8)
    cell = memory[-memory.ctypes.data % 16 :][:16]
    kernel(body).launch(2, 1, cell)
    assert cell.view(np.uint32)[0] == 999_999
