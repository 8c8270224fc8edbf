"""`exec --trace`: a program's copies and launches, in its own order."""

import re

from tests.shim.running import link_program, run
from tests.trace.reading import read_folder

SOURCE = r"""
extern "C" int printf(const char *, ...);
extern "C" __global__ void bump(int *x) { x[blockIdx.x * blockDim.x + threadIdx.x]++; }
int main(int argc, char **) {
  int host[64] = {}, *pinned, *a, *b;
  cudaStream_t side;
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  cudaMalloc(&a, 256), cudaMalloc(&b, 256), cudaMallocHost(&pinned, 128);
  cudaMemcpy(a, host, 256, cudaMemcpyHostToDevice);
  for (int blocks = 1; blocks < 3; blocks++) bump<<<blocks, 32>>>(a);
  cudaMemcpyAsync(b + 32, pinned, 128, cudaMemcpyHostToDevice, side);
  cudaMemcpy(b, a, 128, cudaMemcpyDeviceToDevice);
  bump<<<argc > 1 ? 3 : 2, 32, 100, side>>>(b);
  cudaMemcpy(host, a, 256, cudaMemcpyDeviceToHost);
  cudaMemcpy(a, host, 4, cudaMemcpyHostToDevice);
  printf("%lu %lu %d %d\n", a, b, host[0], host[63]);
}"""


def test_each_process_has_its_copies_and_launches_and_a_fault_has_none(tmp_path):
    program, folder = link_program(SOURCE), tmp_path / "traces"
    folder.mkdir()
    (folder / "kernel-9.traceg").write_text("an earlier run's")
    done = run("--trace", folder, "sh", "-c", '"$0"; "$0" overrun', program)
    assert done.returncode == 1 and "out-of-bounds" in done.stderr, done.stderr
    a, b, *results = map(int, done.stdout.split()[:4])
    assert results == [2, 1]
    first_copy, one, two, second_copy, three = steps = read_folder(folder)
    assert (first_copy, second_copy) == ((a, 256), (b + 128, 128))
    for number, (trace, array, threads) in enumerate(
        [(one, a, 32), (two, a, 64), (three, b, 64)], 1
    ):
        stored = [address for line in trace.lines("STG") for address in line.addresses.values()]
        assert stored == list(range(array, array + 4 * threads, 4))
        assert (trace.heading["kernel name"], trace.heading["kernel id"]) == ("bump", str(number))
    assert three.heading["shmem"] == "100"
    assert read_folder(folder / "process-2") == steps[:3]
    left = [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]
    assert sorted(re.sub(r"\D", "", name) for name in left) == ["", "1", "2", "2", "21", "22", "3"]
