"""`bench/hardware.py`, whose GPU here is `warplift exec`."""

import sys

import numpy as np
import pytest

from bench.on_gpu import mufu_tables
from tests.shim.running import run
from tests.support.sweeps import sweep
from tests.support.toolchain import ROOT

JOBS = {
    "tensor_maps": "| plain im2col u8 ",
    "test_surfaces": "| surfaces.py | 2 | 0 | 4 | 4 | 4 |",
    "textures": "| weights | 4096 of 4096 |",
    "tensor_cores": "| mma_f16_f32 | 5120 of 5120 |",
    "nans": "| fma.rn.f64 cvt.rn.f16.f32 | all |",
    "mufu": "| ex2.approx.f16 | 65536 of 65536 |",
    "random_0": "| 0 | 1 | 1 | 1 |",
    "times": "| triad | ",
}


def hardware(folder, *words):
    done = run(sys.executable, ROOT / "bench" / "hardware.py", "--quick", "-o", folder, *words)
    assert done.returncode == 0, done.stderr + (folder / "report.md").read_text()
    return (folder / "report.md").read_text()


@pytest.mark.parametrize("job", sweep(["textures"], [job for job in JOBS if job != "textures"]))
def test_a_job_reports(job, tmp_path):
    report = hardware(tmp_path, "-k", job)
    assert JOBS[job] in report and "This is no GPU" in report
    if job == "textures":  # the texels are the corners of a square, so a result is their weights
        weights = np.load(tmp_path / "recordings.npz")["textures.weights.results"]
        assert (weights.sum(axis=1) == 1).all()


def test_what_the_time_does_not_allow_is_listed(tmp_path):
    assert "| mufu | it ran out of time |" in hardware(tmp_path, "--seconds", 0.001)


def test_a_row_of_a_table_is_derived_from_its_results():
    a, b, c = 987_654_321_987, -43_210, 1_234
    x, _ = mufu_tables.inputs_of("rcp", 5)
    exact = a + b * x + c * mufu_tables.truncated_squares()[x]
    results = ((exact >> 16 << 16) / 2**40).astype(np.float32).view(np.uint32)
    row = mufu_tables.fit("rcp", x, results)
    assert row.least <= a <= row.greatest < row.least + 64 and (row.b, row.c) == (b, c)
    results[777] += 1
    assert mufu_tables.fit("rcp", x, results) is None
