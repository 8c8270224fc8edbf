"""What the sanitizer says of a race, and the protocols that it must tell from one."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest

import warplift
from tests.frontends.ptx.texts import ptx, saved
from tests.support.toolchain import ptxas

SOURCE = Path(__file__).with_name("protocols.cu").read_text()
USUAL = ("90a", "sass")
BUILDS = [USUAL, ("90a", "ptx"), (80, "sass"), (120, "sass")]

# For each kernel, words of the message for each of its bugs, from 1.
BUGS = {
    "neighbours": ["race between warps"],
    "one_value": ["race between warps", "race between warps"],
    "thrown_away": ["race between warps"],
    "written_back": ["race between warps"],
    "half_of_a_word": ["atomic update"],
    "greatest_float": ["race between warps"],
    "every_thread_locks": ["flag that was not acquired", "race between"],
    "last_block": ["race between"],
    "phases_of_a_grid": ["race between blocks"] * 7,
    "volatile_flag": ["race between warps"],
    "wrong_members": ["goes past it", "some go past it", "more than its 64", "another mask"],
    "early_exits": ["race between warps"],
    "heap_used_again": ["byte 0 of argument 2"],
    "partner_gone": ["the start of another block", "the exit of another block"],
    "product_in_flight": ["read of wgmma", "used before its wait"],
    "tensor_memory_in_flight": ["read of tcgen05.mma", "of tensor memory"],
}
BUILDS_OF = {
    "partner_gone": [*BUILDS[:2], BUILDS[3]],
    "product_in_flight": BUILDS[1::-1],
    "tensor_memory_in_flight": [("100a", "ptx"), ("100a", "sass")],
}


@functools.cache
def load(arch, level):
    text = ptx(SOURCE, arch, "-lineinfo", *["-DFROM_PTX"] * (level == "ptx"))
    return warplift.load(ptxas(text, arch) if level == "sass" else saved(text))


def run(kernel, bug, **options):
    out, state = np.zeros((2, 1024), np.int32)
    kernel.launch(4, 128, out, state, bug, sanitize=True, timeout=60, **options)


def cases():
    for name in BUGS:
        for number, build in enumerate(BUILDS_OF.get(name, BUILDS)):
            marks = pytest.mark.every_arch if number else ()
            yield pytest.param(name, build, marks=marks, id=f"{name}-{build[0]}-{build[1]}")


@pytest.mark.parametrize(("name", "build"), list(cases()))
def test_a_protocol_passes_and_its_bugs_are_found(name, build):
    kernel, bugs = load(*build)[name], BUGS[name]
    run(kernel, 0)
    for bug, words in enumerate(
        bugs[:1] if (name, build) == ("product_in_flight", USUAL) else bugs
    ):
        with pytest.raises(warplift.KernelFault, match="race") as fault:
            run(kernel, bug + 1)
        assert words in str(fault.value), bug + 1


def test_a_finding_names_both_accesses_once_with_a_count():
    with pytest.raises(warplift.KernelFault) as fault:
        run(load("90a", "ptx")["neighbours"], 1)
    (finding,) = (each for each in fault.value.findings if each.kind == "race")
    record, lines = json.loads(json.dumps(finding.as_json())), SOURCE.splitlines()
    assert record["address"] == {"array": "the shared array `tile`", "offset": 0}
    assert record["count"] == 4 * 128
    write, read = sorted(record["accesses"], key=lambda access: access["action"] == "read")
    assert (write["thread"], read["thread"]) == ([0, 0, 0], [32, 0, 0])
    assert write["block"] == read["block"]
    assert "st.shared" in write["instruction"] and "ld.shared" in read["instruction"]
    texts = [lines[int(access["source"].rpartition(":")[2]) - 1] for access in (write, read)]
    assert texts == ["  tile[T] = I;", "  out[I] = tile[T ^ 32];"]
    assert "__syncthreads()" in record["advice"]


@pytest.mark.parametrize("options", [{"checked": False}, {"device": "opencl"}])
def test_it_needs_a_checked_run_on_the_cpu(options):
    with pytest.raises(warplift.InputError, match="sanitize=True"):
        run(load(*USUAL)["neighbours"], 0, **options)


LUA = """
local gpu = require "warplift"
local function shift(from, to)
  local i = gpu.global_id()
  if i < #from then to[i] = from[i + 1] end
end
return { shift = shift }
"""


def test_an_array_that_is_passed_twice_races_with_itself(tmp_path):
    (path := tmp_path / "shift.lua").write_text(LUA)
    shift, x, y = warplift.load(path)["shift"], np.arange(256.0), np.zeros(256)
    shift.launch(2, 128, x, y, sanitize=True)
    assert (y[:-1] == x[1:]).all()
    with pytest.raises(warplift.KernelFault, match=r"race between(.|\n)*shift\.lua:5"):
        shift.launch(2, 128, x, x, sanitize=True)
