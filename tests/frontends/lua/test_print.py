"""`print` in a kernel, against real Lua's."""

import numpy as np
import pytest
from lupa import lua54

import warplift
from tests.frontends.lua.ways import FLOATS, INTEGERS

SHOW = """
local function both(a, b) return a, b end
local function show(i, n, x)
  print(n, x, i % 2 == 0, nil, "a\\t100%d\\0", i % 3 == 0 and x or i % 3 == 1 and "text" or n)
  print()
  print("x[" .. i .. "] = " .. x, ("%5.2f|%x"):format(x, n), tostring(n > 0), both(type(x), -x))
  for _, f in ipairs { print } do f(math.type(n), (both(1, 2))) end
end
"""


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_the_text_is_real_luas(device, kernel, capfd):
    floats = [*FLOATS, 1e14, 1e15, 99999999999999.9, 0.99999999999999994]
    integers = (INTEGERS * 2)[: len(floats)]
    lua = lua54.LuaRuntime()
    show = lua.execute(SHOW + "return show")
    for arguments in zip(range(1, len(floats) + 1), integers, floats):
        show(*arguments)
    expected = capfd.readouterr().out
    k = kernel(SHOW + "local function k(n, x) local i = gpu.global_id(); show(i, n[i], x[i]) end")
    k.launch(4, len(floats) // 4, np.array(integers), np.array(floats), device=device)
    assert expected and capfd.readouterr().out == expected


def test_what_came_before_a_fault_is_shown(kernel, capfd):
    k = kernel("local function k(x) print(x[1]); x[2] = 0 end")
    with pytest.raises(warplift.KernelFault, match="out of range"):
        k.launch(1, 1, np.array([2**64 - 1], np.uint64))
    assert capfd.readouterr().out == f"{2**64 - 1}\n"
    with pytest.raises(warplift.UnsupportedError, match=r"k.lua:1: lifted code cannot `print`"):
        k.ptx()


def test_a_bad_format_or_too_much_text_is_an_error(kernel, capfd, monkeypatch):
    for module in ("frontends.lua.printing", "frontends.lua.output", "api.lua_kernel"):
        monkeypatch.setattr(f"warplift.{module}.WORDS", 19)
    k = kernel("local function k(n, x) for _ = 1, n do print(string.format('%d', x)) end end")
    with pytest.raises(warplift.KernelFault, match=r"k.lua:1: .*no integer representation"):
        k.launch(1, 1, 1, 0.5)
    with pytest.raises(warplift.UnsupportedError, match="too often"):
        k.launch(1, 1, 4, 7.0)
    assert capfd.readouterr().out == "7\n" * 3
