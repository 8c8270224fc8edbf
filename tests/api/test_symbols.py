"""Finding a kernel by its symbol, which reads only the cubins that may hold it."""

import warplift
from tests.support.toolchain import nvcc
from warplift.api import sass_unit


def test_a_symbol_reads_only_its_own_cubin(monkeypatch):
    flags = "-fatbin", "-gencode=arch=compute_90,code=sm_90"
    fatbins = [nvcc(f"__global__ void {x}() {{}}", *flags, suffix=".fatbin") for x in "ab"]
    read, read_cubin = [], sass_unit.read_cubin
    monkeypatch.setattr(sass_unit, "read_cubin", lambda *x: read.append(x[0]) or read_cubin(*x))
    module = warplift.load(b"".join(path.read_bytes() for path in fatbins))
    kernel = module["_Z1bv"]
    assert read == [kernel.unit]
    assert module["b"] is kernel is module.kernels[1]
    assert "_Z1cv" not in module
