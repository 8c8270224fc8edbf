"""cuBLAS and cuBLASLt under `exec`. None of it needs NVIDIA's library or its headers."""

import json
import re
import sys

import pytest

from tests.shim.running import PROGRAMS, outcomes, run
from tests.support.sweeps import sweep
from tests.support.toolchain import build
from warplift.shim.blas.call import FUNCTIONS, ROUTINES
from warplift.shim.blas.dispatch import find
from warplift.shim.headers import api
from warplift.shim.native.protocol import ARGUMENT_WORDS

PROGRAM = r"""
#include <stdio.h>
int cudaMalloc(float **, size_t), cublasCreate_v2(void **), cublasGetVersion_v2(void *, int *);
int cublasSetVector(int, int, const float *, int, float *, int);
int cublasGetVector(int, int, const float *, int, float *, int);
int cublasSgemm_v2(void *, int, int, int, int, int, const float *, const float *, int,
                   const float *, int, const float *, float *, int);
const char *cublasGetStatusName(int);
size_t cublasLtGetVersion(void);
int main(void) {
  float host[4] = {1, 2, 3, 4}, one = 1, zero = 0, *a, *c;
  void *handle;
  int version;
  cublasCreate_v2(&handle), cublasGetVersion_v2(handle, &version);
  cudaMalloc(&a, sizeof host), cudaMalloc(&c, sizeof host);
  cublasSetVector(4, sizeof(float), host, 1, a, 1);
  int status = cublasSgemm_v2(handle, 0, 0, 2, 2, 2, &one, a, 2, a, 2, &zero, c, 2);
  cublasGetVector(4, sizeof(float), c, 1, host, 1);
  printf("%s %g %g %g %g\n", cublasGetStatusName(status), host[0], host[1], host[2], host[3]);
  printf("%d %zu\n", version / 10000, cublasLtGetVersion() / 10000);
}
"""
OPENER = r"""
#include <dlfcn.h>
#include <stdio.h>
int main(void) {
  void *by_path = dlopen("/usr/local/cuda/lib64/libcublasLt.so.12.8.4.1", RTLD_NOW);
  size_t (*version)(void) = dlsym(by_path, "cublasLtGetVersion");
  printf("%zu %d %d\n", version() / 10000, !!dlopen("libnear.so", RTLD_NOW), !!dlopen(0, RTLD_NOW));
}
"""


def run_cases(name, *options):
    cases = re.findall(r"(?m)^def case_(\w+)", (PROGRAMS / name).read_text())
    done = run(*options, sys.executable, PROGRAMS / name, *cases)
    assert outcomes(done) == dict.fromkeys(cases, "ok"), done.stderr
    return done


def test_the_routines(tmp_path):
    done = run_cases("blas_routines.py", "--report", report := tmp_path / "report.json")
    assert "cublasSgemm_v2: lda is 3, but must be 4 or more\n" in done.stderr
    assert done.stderr.count("cublasXtCreate is not supported") == 1
    fault = r"cublasSgemm_v2: out-of-bounds read of A: 64 bytes at byte 0 of .*, which has 60"
    assert re.search(fault, done.stderr) and done.returncode == 1
    summary = json.loads(report.read_text())
    assert summary["faults"] == 2 and "cublasXtCreate" in summary["unsupported"]


def test_cublaslt():
    assert run_cases("blas_lt.py").returncode == 0


@pytest.mark.parametrize("release", sweep([13], [12]))
def test_a_program_links_and_runs(release, tmp_path):
    """For CUDA 12, `exec` would have to find its nvcc to offer the plain names."""
    (tmp_path / "app.c").write_text(PROGRAM)
    names = "cudart", "cublas", "cublasLt"
    flags = [f"-l{name}" if release == 13 else f"-l:lib{name}.so.12" for name in names]
    done = run("sh", "-c", 'gcc app.c "$@" -o app && ./app', "sh", *flags, cwd=tmp_path)
    assert done.stdout == f"CUBLAS_STATUS_SUCCESS 7 10 15 22\n{release} {release}\n", done.stderr


def test_a_path_to_nvidias_library_opens_ours_and_others_are_found_as_before(tmp_path):
    (tmp_path / "libnear.so").symlink_to(build("", ".c", ["gcc", "-shared"], ".so"))
    opener = build(OPENER, ".c", ["gcc", "-Wl,--enable-new-dtags,-rpath=."], ".exe")
    assert run(opener, cwd=tmp_path).stdout == "12 1 1\n"


def test_every_routine_in_the_header_has_a_handler():
    declared = [api("cublas13").declaration(symbol) for symbol in api("cublas13").parameter_names]
    assert max(len(each.parameters) for each in declared) <= ARGUMENT_WORDS
    found = {each.symbol: find(each) for each in declared}
    assert {each[0] for each in found.values() if each} == {*FUNCTIONS, *ROUTINES}
    missing = {symbol for symbol, handler in found.items() if not handler}
    others = "Logger|Emulation|Grouped.*Layout|Cache|Cpu|CapGet|Xerbla|Uint8"
    assert not [symbol for symbol in missing if not re.search(others, symbol)]
