"""The generated tables against CUDA's headers, and the implemented functions against the tables."""

import ctypes
import inspect
import json
import re
import subprocess
import sys
from collections import ChainMap
from pathlib import Path

import pytest

from tests.shim.running import CUDA_12
from tests.support.toolchain import CUDA, INSTALL_TOOLS, build
from tools import cublas_headers
from tools.cuda_headers import GENERATED, as_text, describe
from warplift.runtime.gpus import GPUS
from warplift.shim import entries  # noqa: F401
from warplift.shim.headers import CUDA_APIS, api, is_declared
from warplift.shim.native.blas_records import ALGORITHM, LAYOUT, MATMUL, PREFERENCE, TRANSFORM
from warplift.shim.table import ENTRIES, decoders, entry_for


def headers(name):
    if name == "runtime12" and not CUDA_12.exists():
        pytest.skip(f"no CUDA 12: {INSTALL_TOOLS}")
    return (CUDA_12 if name == "runtime12" else CUDA) / "include"


def output_of(text, *flags):
    return subprocess.check_output(build(text, ".cpp", ["g++", "-w", *flags], ".exe"), text=True)


@pytest.mark.parametrize("name", CUDA_APIS)
def test_the_tables_are_those_of_the_headers(name):
    """A later toolkit may add to them, but what both have must agree."""
    text = (GENERATED / f"{name}.json").read_text()
    kept, fresh = json.loads(text), describe(headers(name), name.rstrip("123"))
    if fresh["version"] == kept["version"]:
        assert as_text(fresh) == text
    for symbol in kept["functions"].keys() & fresh["functions"].keys():
        assert len(kept["functions"][symbol] or ()) == len(fresh["functions"][symbol] or ())


@pytest.mark.parametrize("name", CUDA_APIS)
def test_records_are_laid_out_as_the_compiler_does(name):
    declared, checks = api(name), {}
    header = "cuda_runtime_api.h" if declared.is_runtime else "cuda.h"
    if f"CUDA_VERSION {declared.version}" not in (headers(name) / "cuda.h").read_text():
        pytest.skip("the tables are from another release of the toolkit")
    for record, (_, *fields) in declared.records.items():
        if "." not in record and "MemOp" not in record.removesuffix("MemOpParams_union"):
            checks[f"sizeof({record})"] = ctypes.sizeof(type := declared.type(record))
            for field in (each[0] for each in fields if each[0] and len(each) == 2):
                checks[f"offsetof({record}, {field})"] = getattr(type, field).offset
    lines = "".join(f'printf("%zu ", {each});\n' for each in checks)
    text = f"#include <{header}>\n#include <cstdio>\n#include <cstddef>\nint main() {{ {lines} }}"
    found = output_of(text, "-I", headers(name), "-D__CUDA_API_VERSION_INTERNAL")
    assert dict(zip(checks, map(int, found.split()))) == checks


def blas_headers(release):
    """They come with the library, whose wheel is 400 MB."""
    folder, wheel = (
        ("cu13", "nvidia-cublas") if release == "13" else ("cublas", "nvidia-cublas-cu12")
    )
    for include in (Path(each, "nvidia", folder, "include") for each in sys.path):
        if (include / "cublasLt.h").exists():
            return include
    pytest.skip(f"no headers of cuBLAS {release}: pip install {wheel}")


def test_the_table_of_cublas_is_that_of_its_headers():
    text = (GENERATED / "cublas.json").read_text()
    releases = (cublas_headers.describe(CUDA / "include", blas_headers(x)) for x in ("13", "12"))
    kept, fresh = json.loads(text), cublas_headers.merged(*releases)
    if fresh["releases"] == kept["releases"]:
        assert as_text(fresh) == text
    old, new = (ChainMap(*each["families"].values()) for each in (kept, fresh))
    assert all(old[symbol] == new[symbol] for symbol in old.keys() & new.keys())


@pytest.mark.parametrize("release", ["12", "13"])
def test_cublaslts_attributes_have_the_sizes_that_its_comments_give(release):
    text = (blas_headers(release) / "cublasLt.h").read_text()
    commented = re.findall(r"(?s)/\*\*((?:(?!\*/).)*)\*/\s*(CUBLASLT_\w+)", text)
    comments, checked = {name: comment for comment, name in commented}, 0
    for kind in (MATMUL, LAYOUT, PREFERENCE, TRANSFORM, ALGORITHM):
        for number, field in kind.fields.items():
            types = re.findall(r"int\d+_t|void ?\*|float,", comments.get(kind.names[number], ""))
            for type in types[-1:]:
                bits = 32 if type == "float," else 64 if "void" in type else int(type[3:-2])
                assert 8 * getattr(kind.record, field).size == bits, field
                checked += 1
    assert checked > 50


def test_every_handler_takes_what_its_functions_declare():
    assert all(is_declared(symbol.partition("@")[0]) for symbol in ENTRIES)
    for declared in (api(name).declaration(x) for name in CUDA_APIS for x in api(name).symbols):
        if found := entry_for(declared):
            assert not {"address32", "f32", "f64"} & {*declared.parameters}, declared.symbol
            try:
                inspect.signature(found.handler).bind(None, *decoders(declared))
            except TypeError as error:
                pytest.fail(f"{declared.symbol}: {error}")


OCCUPANCY = """
#include <cuda_occupancy.h>
#include <cstdio>
void show(int version, int resident, int all_shared, int reserved,
          int threads, int registers, int shared) {
  cudaOccDeviceProp gpu;
  gpu.computeMajor = version / 10, gpu.computeMinor = version % 10, gpu.numSms = 1;
  gpu.maxThreadsPerBlock = 1024, gpu.maxThreadsPerMultiprocessor = resident, gpu.warpSize = 32;
  gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536, gpu.sharedMemPerBlock = 49152;
  gpu.sharedMemPerMultiprocessor = all_shared, gpu.sharedMemPerBlockOptin = all_shared - reserved;
  gpu.reservedSharedMemPerBlock = reserved;
  cudaOccFuncAttributes function;
  function.maxThreadsPerBlock = 1024, function.numRegs = registers;
  cudaOccDeviceState state;
  cudaOccResult result;
  int error = cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &function, &state,
                                                      threads, shared);
  printf("%d ", error ? -error : result.activeBlocksPerMultiprocessor);
}
"""


def test_occupancy_is_that_of_nvidias_calculator_on_every_gpu():
    needs = [(t, r, s) for t in (1, 65, 416, 1024) for r in (8, 41, 128, 255) for s in (0, 7000)]
    calls = [
        f"show{gpu.version, gpu.threads, gpu.shared_bytes, gpu.reserved_shared_bytes, *each};"
        for gpu in GPUS.values()
        for each in needs
    ]
    found = output_of(f"{OCCUPANCY} int main() {{ {''.join(calls)} }}", "-I", CUDA / "include")
    ours = [gpu.resident_blocks(*each) for gpu in GPUS.values() for each in needs]
    assert ours == list(map(int, found.split()))
