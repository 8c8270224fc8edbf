"""What is inferred, what is declared, and what is refused and how."""

import re

import numpy as np
import pytest

import warplift
from warplift.cli import main

rng = np.random.default_rng(0)


def test_single_precision_data_stays_single(kernel):
    k = kernel("""
        local function k(scale, x, out)
          local sum = 0
          for _, value in ipairs(x) do sum = sum + 0.1 * value * scale + 1 / 3 end
          out[1] = sum / #x
        end""")
    x, out, expected = rng.random(100, "f4"), np.zeros(1, "f4"), np.float32(0)
    k.launch(1, 1, 1.7, x, out)
    for value in x:
        expected = expected + 0.1 * value * 1.7 + 1 / 3  # NumPy's rule for Python numbers
    assert out[0] == expected / 100
    assert "double" not in k.llvm()
    assert [param.type for param in k.params] == ["f32", "ptr<f32>", "ptr<f32>", "i64", "i64"]


def test_a_kernel_and_its_helper_are_specialised_for_each_type(kernel):
    k = kernel("""
        local function half(x) return x // 2 end
        local function k(x, out) out[1], out[2] = half(x[1]), half(x[1] + 0.5) end""")
    for dtype, number, expected in [("i8", 2**53 + 3, 2**52 + 1), ("u1", 255, 127), ("f2", 5, 2)]:
        out = np.zeros(2)
        k.launch(1, 1, np.array([number], dtype), out)
        assert out.tolist() == [expected, (number + 0.5) // 2]


def test_a_kernel_is_compiled_once_for_the_same_types(kernel, monkeypatch):
    k, out = kernel("local function k(a, out) out[#out] = a end"), np.zeros(3)
    k.launch(1, 1, 1.5, out[:2])
    monkeypatch.delattr("warplift.api.lua_unit.compile_kernel")
    k.launch(1, 1, 2.5, out)
    assert out.tolist() == [0, 1.5, 2.5]


def test_a_search_of_integers_may_start_from_infinity(kernel):
    k = kernel("""
        local function k(x, out)
          local least, most = math.huge, -math.huge
          for _, value in ipairs(x) do
            if value < least then least = value end
            most = math.max(most, value)
          end
          out[1], out[2] = least, most
        end""")
    x, out = rng.integers(-(2**62), 2**62, 50), np.zeros(2, "i8")
    k.launch(1, 1, x, out)
    assert out.tolist() == [x.min(), x.max()]
    with pytest.raises(warplift.KernelFault, match="no integer representation"):
        k.launch(1, 1, x[:0], out)


DECLARED = """
    ---@class Point
    ---@field x f32
    ---@field y f32

    ---@param scale f32
    ---@param points Point[]
    ---@param out f64[][]
    local function k(scale, points, out)
      ---@type f64
      local sum = 0
      for _, point in ipairs(points) do sum = sum + point.x * scale end
      out[1][1] = sum
    end"""


def test_comments_give_types_ahead_of_time_and_pin_them(kernel):
    k = kernel("\n" + DECLARED)
    assert [param.type for param in k.params] == ["f32", "ptr", "ptr<f64>", "i64", "i64", "i64"]
    assert ".entry k" in k.ptx("sm_90")
    points, out = rng.random((50, 2), "f4"), np.zeros((1, 1))
    k.launch(1, 1, 0.1, points.view([("x", "f4"), ("y", "f4")])[:, 0], out)
    assert out[0, 0] == (points[:, 0] * np.float32(0.1)).astype("f8").cumsum()[-1]
    with pytest.raises(warplift.InputError, match=r"`out` of k is declared f64.*given f32"):
        k.launch(1, 1, 0.1, points.view([("x", "f4"), ("y", "f4")])[:, 0], out.astype("f4"))


def test_lifting_with_no_types_says_what_to_declare(kernel):
    with pytest.raises(warplift.UnsupportedError, match=r"k.lua:1: .*`---@param x f32\[\]`"):
        kernel("local function k(x) x[1] = 1 end").llvm()


def test_explain_prints_the_source_with_its_types(kernel, tmp_path, capsys):
    kernel("\n" + DECLARED.replace("      ---@type f64\n", ""))
    assert main(["lift", str(tmp_path / "k.lua"), "--explain"]) == 0
    shown = capsys.readouterr().out
    assert re.search(r"local sum = 0 +-- sum: f32\n", shown)
    assert "point: {x: f32, y: f32}" in shown
    assert "define ptx_kernel void @k(" in shown


CONFLICTS = {
    "a float into integers": (
        "local half = floats[1] / 2\nintegers[1] = half",
        r"k.lua:3: `integers\[1\]` needs an integer \(i32\).*float from k.lua:2.*math.floor",
    ),
    "a float into a declared integer": (
        "local count = 0 ---@type i32\ncount = count + floats[1]",
        r"k.lua:3: `count` \(declared i32 at k.lua:2\) needs an integer",
    ),
    "a number on one path": (
        "local value = floats\nif integers[1] > 0 then value = 1 end\nfloats[1] = value + 1",
        r"k.lua:4: .*an array from k.lua:1 .* on one path, and an integer from k.lua:3.*variable",
    ),
    "a boolean in a sum": (
        "local big = floats[1] > 1\nfloats[2] = big + 1",
        r"k.lua:3: `\+` needs a number, but `big` is a boolean from k.lua:2; write `b and 1 or 0`",
    ),
}
REFUSALS = {
    'local name = "x" .. integers[1]': "strings",
    'local name = "abc"': "strings",
    "floats[1] = #tostring(floats[2])": "strings",
    'floats[1] = ("abc"):len()': "strings",
    "local t = {} for n = 1, integers[1] do t[n] = n end": "cannot grow",
    "local t = {} t[#t + 1] = 1": "cannot grow",
    "table.insert(floats, 1)": "cannot grow",
    "local t = setmetatable({}, {})": "metatables",
    "coroutine.yield()": "coroutines",
    "print(floats)": "cannot show an array",
    'local text = "x" .. floats[1]; print(text)': "strings",
    "floats[1] = math.random()": "random numbers",
    "floats[1] = math.sqr(2)": "no function `math.sqr`",
    "floats[1] = misspelt + 1": "nothing of that name",
    "total = 1": "`total` is a global, which a kernel cannot set",
    "math.pi = 3": "`math` comes from outside the kernel",
    "floats[1] = floats.x": "needs a number",
    'local tile = gpu.shared("f32", #floats)': "constant",
}


def launch_with(kernel, body):
    k = kernel(f"local function k(floats, integers)\n{body}\nend")
    k.launch(1, 1, np.ones(4), np.ones(4, "i4"))


@pytest.mark.parametrize("title", CONFLICTS)
def test_a_conflict_names_both_lines_and_a_way_out(kernel, title):
    body, message = CONFLICTS[title]
    with pytest.raises(warplift.UnsupportedError, match=message):
        launch_with(kernel, body)


@pytest.mark.parametrize("body", REFUSALS)
def test_what_a_gpu_cannot_do_is_refused_at_its_line(kernel, body):
    with pytest.raises(warplift.UnsupportedError, match=f"k.lua:2: .*{re.escape(REFUSALS[body])}"):
        launch_with(kernel, body)


FAULTS = {
    "floats[1] = floats[5] + 1": "`floats[5]` is nil",
    "floats[0] = 1": "out of range",
    "integers[1] = 1 // (integers[2] - 1)": "attempt to perform 'n//0'",
    "integers[1] = integers[2] << 31": "does not fit i32",
    "integers[1] = (floats[1] / 2) | 0": "no integer representation",
    "integers[1] = math.floor(floats[1] / 0)": "no integer representation",
    'assert(floats[1] > 1, "too small")': "too small",
    'if floats[1] > 0 then error("positive") end': "positive",
    "local function f(n) return 1 + (n > 0 and f(n + 1) or 0) end floats[1] = f(1)": "stack",
}


@pytest.mark.parametrize("body", FAULTS)
def test_what_is_an_error_in_lua_is_a_fault_at_its_line(kernel, body):
    with pytest.raises(warplift.KernelFault, match=f"{re.escape(FAULTS[body])}.*k.lua:2.*thread"):
        launch_with(kernel, body)


def test_a_timeout_stops_an_endless_kernel(kernel):
    k = kernel("local function k(x) while true do x[1] = x[1] + 1 end end")
    with pytest.raises(warplift.KernelFault, match="timeout"):
        k.launch(1, 1, np.zeros(1), timeout=0.05)
