"""gpu.scan, gpu.sort, gpu.filter and gpu.map2d."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.luahost.running import HERE, failure_of, run
from warplift.luahost.program import Program

SLOW = pytest.mark.every_arch


@pytest.mark.parametrize(
    ("device", "sanitize", "cases"),
    [
        ("cpu", False, "few"),
        pytest.param("cpu", True, "all", marks=SLOW),
        pytest.param("opencl", False, "all", marks=SLOW),
    ],
)
def test_they_agree_with_plain_lua(device, sanitize, cases, capfd):
    assert Program(HERE / "algorithms.lua", device, sanitize).run([cases]) is None
    assert capfd.readouterr().out == "fine\n"


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_a_sort_has_numpys_stable_order(device, tmp_path):
    special = [np.nan, -0.0, 0.0, np.inf, -np.inf]
    values = np.random.default_rng(0).choice([*special, *range(-9, 9)], 777).astype("f4")
    np.save(tmp_path / "a.npy", values)
    run(tmp_path, "gpu.save(... .. '/b.npy', gpu.sort(gpu.load(... .. '/a.npy')))", device=device)
    assert np.load(tmp_path / "b.npy").tobytes() == np.sort(values, kind="stable").tobytes()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("return gpu.map(5)", "needs a function"),
        ("gpu.map(function() end, {1})", "is nil"),
        ("gpu.map(function(x) return {x, y = x} end, {1})", "always be a record"),
        ("gpu.reduce(math.max, {1, 'two'})", "a string"),
        ("gpu.sort({true, false})", "needs a function to compare"),
        ("gpu.scan(string.rep, {1, 2})", "strings"),
        ("return gpu.barrier()", "only inside a kernel"),
        ("return gpu.u8('x')", "needs a number"),
        ("table.insert(gpu.array('u8', 1), 1)", "cannot grow"),
        ("gpu.array('u8', {{1}, {1, 2}})", "no table of the shape"),
        ("print(gpu.array({id = 'u64'}, {{id = -1}})[1].id)", "no Lua integer"),
        ("gpu.map(math.abs, setmetatable({}, {__len = function() error('own', 2) end}))", "own"),
        ("assert(xpcall(gpu.load, debug.traceback, 'none.npy'))", "cannot read"),
    ],
)
def test_an_error_cites_only_the_programs_line(line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failure = failure_of(Path(), f"\n{line}")
    assert failure.startswith("main.lua:2: ") and message in failure
    assert set(re.findall(r"[^\s<]+:-?\d+", failure)) == {"main.lua:2"}, failure
    assert not re.search(r"\?:|<the call>|\[string", failure), failure
