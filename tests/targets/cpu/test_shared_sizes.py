"""One compilation serves many sizes of dynamic shared memory, and holds each launch to its own."""

import numpy as np
import pytest

import warplift
from tests.support.toolchain import cubin
from warplift.targets.cpu import compile as pipeline
from warplift.targets.cpu import host

SOURCE = """
extern "C" __global__ void reverse(int *data, int n, int written, int read) {
  extern __shared__ int tile[];
  #pragma unroll 1
  for (int i = threadIdx.x; i < written; i += 32) tile[i] = data[i];
  __syncthreads();
  #pragma unroll 1
  for (int i = threadIdx.x; i < n; i += 32) data[i] = tile[(read - 1 - i) % read];
}
"""


def test_later_sizes_share_their_code(each_tier, empty_cache, monkeypatch):
    texts, compile = [], host.compile_isolated

    def counted(how, text, target):
        texts.append(text)
        return compile(how, text, target)

    monkeypatch.setattr(host, "compile_isolated", counted)
    reverse = warplift.load(cubin(SOURCE))["reverse"]
    for n in (64, 1000, 96, 33, 4096):
        data = np.arange(n + 1, dtype=np.int32)
        reverse.launch(1, 32, data, n, n, n, shared_bytes=4 * n)
        assert data[:n].tolist() == list(reversed(range(n)))
        for sizes in ((n + 1, n), (n, n + 1)):
            with pytest.raises(warplift.KernelFault, match=f"byte {4 * n} of the {4 * n}"):
                reverse.launch(1, 32, data, n, *sizes, shared_bytes=4 * n)
        with pytest.raises(warplift.KernelFault, match=f"of the {4 * n - 1}"):
            reverse.launch(1, 32, data, n, n, n, shared_bytes=4 * n - 1)
    assert len(texts) == 2


def test_larger_sizes_are_not_translated(monkeypatch):
    sizes, translate = [], pipeline.translate

    def counted(module, variant, any_size):
        sizes.append(variant.dynamic_shared // 4)
        return translate(module, variant, any_size)

    monkeypatch.setattr(pipeline, "translate", counted)
    reverse = warplift.load(cubin(SOURCE))["reverse"]
    for n in (64, 96, 1000, 4096, 97, 4097):
        data = np.arange(n, dtype=np.int32)
        reverse.launch(1, 32, data, n, n, n, shared_bytes=4 * n)
        assert data.tolist() == list(reversed(range(n)))
    assert sizes == [64, 96, 4097]
