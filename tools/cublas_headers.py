"""Writes `src/warplift/shim/generated/cublas.json` from the headers of cuBLAS 13 and 12.

    python -m tools.cublas_headers CUDA13_INCLUDE CUBLAS13_INCLUDE CUBLAS12_INCLUDE

One table serves both. A *family* is the functions whose parameters have the same names.
"""

import re
import sys
from pathlib import Path

from tools.cuda_headers import GENERATED, Declarations, as_text

# Stand-ins for what the headers include, since C does not have the halves.
_PRELUDE = """
#include <stddef.h>
#include <stdint.h>
#include <library_types.h>
#define CUBLASAPI
typedef struct CUstream_st *cudaStream_t;
typedef struct _IO_FILE FILE;
typedef struct { uint16_t x; } f16, __half;
typedef struct { uint16_t x; } bf16, __nv_bfloat16;
typedef struct { float x, y; } c32, cuComplex;
typedef struct { double x, y; } c64, cuDoubleComplex;
"""
_HALVES = re.compile(r"#if defined\(__cplusplus\)(?=\s+(CUBLASAPI )?cublasStatus_t)")
_KERNEL_SHAPES = re.compile(r"cublasLt(MatmulTile|MatmulStages|ClusterShape|MatmulInnerShape)_t")
_NAMED_ONLY = ("cublas.h", "cublasXt.h")  # the legacy interface, and that for several GPUs
# No header declares it, so it is never implemented. But cuSOLVER 12 does not load without the name.
_PRIVATE = {"cublasSetEnvironmentMode"}


def describe(cuda: Path, include: Path) -> dict:
    """Of one release. `cuda` has the toolkit's own headers."""
    text = "".join((include / name).read_text() for name in ("cublas_api.h", "cublasLt.h"))
    source = _HALVES.sub("#if 1", re.sub(r"#include.*", "", text))
    found = Declarations(_PRELUDE + source, cuda)
    major, minor, patch = (
        int(re.search(rf"#define CUBLAS_VER_{part} (\d+)", text)[1])
        for part in ("MAJOR", "MINOR", "PATCH")
    )
    others = "".join((include / name).read_text() for name in _NAMED_ONLY)
    return {
        "releases": {str(major): 10000 * major + 100 * minor + patch},
        "functions": {
            name: (" ".join(found.parameter_names[name]).lower(), " ".join(types))
            for name, types in found.functions.items()
        },
        "others": set(re.findall(r"CUBLASWINAPI\s+(cublas\w+)\(", others)),
        "records": found.records,
        "enums": {k: x for k, x in found.enums.items() if not _KERNEL_SHAPES.fullmatch(k)},
    }


def merged(newer: dict, older: dict) -> dict:
    """As the file has it."""
    functions, families = older["functions"] | newer["functions"], {}
    for name, (parameters, types) in sorted(functions.items()):
        assert types == older["functions"].get(name, ("", types))[1], name
        families.setdefault(parameters, {})[name] = types
    enums = {
        name: older["enums"].get(name, {}) | newer["enums"].get(name, {})
        for name in sorted({*older["enums"], *newer["enums"]})
    }
    others = sorted((older["others"] | newer["others"] | _PRIVATE) - functions.keys())
    return {
        "releases": older["releases"] | newer["releases"],
        "families": families,
        "names": {"others": " ".join(others)},
        "records": dict(sorted(newer["records"].items())),
        "enums": enums,
    }


if __name__ == "__main__":
    cuda, *releases = map(Path, sys.argv[1:])
    table = merged(*(describe(cuda, each) for each in releases))
    (GENERATED / "cublas.json").write_text(as_text(table))
