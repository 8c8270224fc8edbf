"""Whole programs, under `warplift lua`."""

import subprocess
import sys

import numpy as np
import pytest

from tests.frontends.lua.ways import EXAMPLES
from tests.luahost.running import HERE
from warplift.luahost.program import Program


def run(*words, **options):
    command = [sys.executable, "-m", "warplift", "lua", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_launches_agree_with_plain_lua(device):
    done = run("--device", device, HERE / "program.lua", "-1", "--flag")
    assert (done.stderr, done.stdout) == ("", "fine\t-1\t--flag\n")


PRINTED = {
    "matmul": np.arange(1, 7).reshape(2, 3) @ np.arange(7, 13).reshape(3, 2),
    "reduction": [[100000 * 100001 // 2]],
    "nbody": np.outer([1, -100], [3, 4, 0]) / 5**3,
}


@pytest.mark.parametrize("name", PRINTED)
def test_an_example_prints_its_result(name):
    printed = np.loadtxt(run(EXAMPLES / f"{name}.lua").stdout.splitlines(), ndmin=2)
    np.testing.assert_allclose(printed, PRINTED[name])


def test_the_mandelbrot_example_writes_its_picture(tmp_path):
    assert run(EXAMPLES / "mandelbrot.lua", cwd=tmp_path).returncode == 0
    header, _, pixels = (tmp_path / "mandelbrot.ppm").read_bytes().partition(b"\n")
    assert header == b"P6 960 720 255"
    black = (np.frombuffer(pixels, "u1").reshape(720, 960, 3) == 0).all(axis=2)
    assert black.sum() * (3.2 / 960) ** 2 == pytest.approx(1.507, rel=0.02)  # the set's area


def test_a_program_ends_cleanly_after_coroutines_and_finalizers(tmp_path):
    (script := tmp_path / "main.lua").write_text("""
        local gpu = require "warplift"
        last = setmetatable({}, { __gc = function() print(a[1], (pcall(a.totable, a))) end })
        a = coroutine.wrap(gpu.map)(math.abs, gpu.array("i8", { -7 }))
        collectgarbage()""")
    done = run(script)
    assert (done.returncode, done.stdout) == (0, "7\tfalse\n")


def test_sanitize_reaches_each_launch(tmp_path):
    (script := tmp_path / "main.lua").write_text("require('warplift').map(math.abs, { 1 })")
    assert "only on the cpu" in Program(script, "opencl", sanitize=True).run([])


def test_a_program_has_files_modules_and_an_exit_status(tmp_path):
    (tmp_path / "helper.lua").write_text("return function(x) return x + 1 end")
    script = tmp_path / "main.lua"
    script.write_text("""
        local found = require("warplift").map(require "helper", { io.read("n") })
        io.write(found[1], "\\n")
        if arg[1] then os.exit(3) end
        error("the end")""")
    done = run(script, input="41")
    assert (done.returncode, done.stdout) == (1, "42\n")
    assert "main.lua:5: the end" in done.stderr
    assert run(script, "exit", input="1").returncode == 3
    assert run(tmp_path / "missing.lua").returncode == 2
