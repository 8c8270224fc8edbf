"""Lifting many units: `lift_many`, the workers of `lift -j`, and the files that they give."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor

import llvmlite.binding as llvm
import pytest

import warplift
from tests.support.toolchain import ROOT, cubin, nvcc, ptxas
from warplift import lift_many
from warplift.binary.tools import find_nvdisasm
from warplift.cli import main
from warplift.cli.workers import Workers

# The first kernel's shared memory would go by the name of the second.
NEIGHBOURS = """
__device__ int counter;
extern "C" __global__ void sum(int *out) {
  __shared__ int tile[32];
  tile[threadIdx.x] = *out; __syncthreads(); *out = tile[counter];
}
extern "C" __global__ void sum_shared(int *out) { *out = counter; }
"""


def kernels_in(code):
    return {f.name for f in llvm.parse_assembly(code.decode()).functions if not f.is_declaration}


def lift(*words):
    return main(["lift", *map(str, words)])


@pytest.fixture
def library(tmp_path):
    """Two units, for sm_80 and sm_90, with a kernel each."""
    parts = [
        nvcc(f'extern "C" __global__ void k{n}(int *out) {{ *out = 1; }}', target, "-fatbin",
             suffix=".fatbin")
        for n in (80, 90)
        for target in [f"-gencode=arch=compute_{n},code=sm_{n}"]
    ]  # fmt: skip
    (tmp_path / "library").write_bytes(b"".join(part.read_bytes() for part in parts))
    return tmp_path / "library"


@pytest.mark.parametrize("kind", ["none", "threads", "processes"])
def test_any_executor_gives_each_result_in_order(kind, library, partly_liftable, tmp_path):
    executor = {
        "none": lambda: None,
        "threads": lambda: ThreadPoolExecutor(3),
        "processes": lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn")),
    }[kind]()
    paths = [library, tmp_path / "missing", partly_liftable]
    newer, older, missing, partly = lift_many(paths, executor, cache=kind == "processes")
    if executor:
        executor.shutdown()
    assert (newer.file, newer.arch, kernels_in(newer.code)) == (str(library), "sm_90", {"k90"})
    assert (older.error, older.kernels[0].params) == (None, ["ptr<i32>"])
    assert "No such file" in missing.error
    assert kernels_in(partly.code) == {"plain"}
    assert {k.name: k.status for k in partly.kernels}["unknowable"] == "refused"


def test_jobs_need_no_file_and_few_are_out_at_once(library):
    submitted = []

    class Counting(ThreadPoolExecutor):
        def submit(self, function, job):
            submitted.append(job)
            library.unlink(missing_ok=True)
            return super().submit(function, job)

    with Counting(1) as executor:
        results = lift_many(library, executor, ahead=1)
        assert (kernels_in(next(results).code), len(submitted)) == ({"k90"}, 1)
        assert kernels_in(next(results).code) == {"k80"}


@pytest.mark.parametrize(
    "options", [{"to": "c"}, {"target_arch": "sm_1"}, {"without": ["magic"]}, {"ahead": 0}]
)
def test_a_wrong_option_is_refused_at_once(options):
    with pytest.raises(warplift.InputError):
        lift_many([], **options)


def test_a_worker_that_dies_is_replaced():
    with Workers(1) as workers:
        first = workers.submit(os.getpid).result()
        with pytest.raises(BrokenExecutor, match="killed"):
            workers.submit(os.kill, first, signal.SIGKILL).result()
        with pytest.raises(ZeroDivisionError):
            workers.submit(divmod, 1, 0).result()
        assert workers.submit(os.getpid).result() not in (first, os.getpid())


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [("kill -9 $PPID", 1, "its worker process was killed"), ("exit 1", 2, "cannot read it")],
)
def test_one_lost_unit_is_named_and_the_rest_is_written(
    fault, status, message, library, tmp_path, monkeypatch, capsys
):
    tool = tmp_path / "nvdisasm"
    script = f'#!/bin/sh\ngrep -qa k90 "$3" && {fault}\nexec "{find_nvdisasm()}" "$@"\n'
    tool.write_text(script)
    tool.chmod(0o755)
    monkeypatch.setenv("WARPLIFT_NVDISASM", str(tool))
    report = tmp_path / "report.json"
    assert lift(library, "-j", 2, "-o", tmp_path / "out", "--report", report) == status
    assert message in capsys.readouterr().err
    assert [kernels_in(path.read_bytes()) for path in tmp_path.glob("out/*")] == [{"k80"}]
    reasons = {k["name"]: k["reason"] for k in json.loads(report.read_text())["kernels"]}
    assert "sm_90" in reasons["k90"] and reasons["k80"] is None


def test_units_with_long_names_that_start_alike_get_a_file_each(library, tmp_path):
    long = library.rename(tmp_path / ("." + "é" * 127))
    assert lift(long, "-j", 1, "-o", tmp_path / "out") == 0
    found = [kernels_in(path.read_bytes()) for path in tmp_path.glob("out/[!.]*.ll")]
    assert sorted(map(sorted, found)) == [["k80"], ["k90"]]


def test_no_output_replaces_the_input_or_another(sample_path, tmp_path):
    source = tmp_path / "sample.ll"
    source.write_bytes(sample_path.read_bytes())
    assert lift(source, "-o", tmp_path) == 2
    assert lift(source, "-o", tmp_path / "out", "--report", tmp_path / "out") == 2
    assert (list(tmp_path.iterdir()), source.read_bytes()) == ([source], sample_path.read_bytes())


@pytest.mark.parametrize("name", ["sum", 's"\\', "\x01um", "9;}", "é."])
def test_any_name_gives_valid_llvm_and_ptx(name, tmp_path):
    path = tmp_path / "renamed"
    data = cubin(NEIGHBOURS).read_bytes().replace(b"counter", b"llvm.a\r")
    path.write_bytes(data.replace(b"sum", name.encode()))
    (as_llvm,), (as_ptx,) = lift_many(path), lift_many(path, to="ptx")
    assert as_llvm.code.decode().replace("\n", "").isprintable()
    kept = "_" * name.startswith("\x01") + name
    assert kernels_in(as_llvm.code) == {kept, f"{kept}_shared"}
    assert len(warplift.load(ptxas(as_ptx.code.decode())).kernels) == 2


def test_a_dask_cluster_that_loses_a_worker(library):
    pytest.importorskip("distributed")
    example = ROOT / "examples" / "dask_corpus.py"
    output = subprocess.check_output([sys.executable, example, *[library] * 3], text=True)
    assert "Killed the worker" in output
    assert "Lifted 6 of 6 kernels" in output


def test_ctrl_c_ends_the_workers_quietly(library, tmp_path):
    tool, started = tmp_path / "nvdisasm", tmp_path / "started"
    os.mkfifo(started)
    tool.write_text(f'#!/bin/sh\necho >> "{started}"\nexec sleep 600\n')
    tool.chmod(0o755)
    words = ["-m", "warplift", "lift", library, "-j2", "-o", tmp_path / "out", "--nvdisasm", tool]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job has none
    with open(started, "r+b", buffering=0) as signs:
        command = subprocess.Popen(
            [sys.executable, *words], stderr=subprocess.PIPE, process_group=0
        )
        signs.read(1), signs.read(1)
    os.killpg(command.pid, signal.SIGINT)
    assert b"Traceback" not in command.communicate()[1]
    assert command.returncode == 130
