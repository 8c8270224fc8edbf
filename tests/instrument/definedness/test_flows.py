"""Undefined bits follow the data through each kind of op, and no further than the data does."""

import functools
import re
from pathlib import Path

import pytest

import warplift
from tests.execution.conftest import read
from tests.frontends.ptx.texts import ptx
from tests.instrument.test_bugs import BUGS, run

HERE = Path(__file__).parent
# The first of each is the usual one.
BUILDS = {
    "flows": [(90, "sass"), (80, "sass"), (120, "sass"), (90, "ptx")],
    "hopper": [("90a", "ptx"), ("90a", "sass")],
    "blackwell": [("100a", "ptx"), ("100a", "sass")],
}
RARER = {"unwritten_tensor_memory", "padded_rows_in_tensor_memory", "printed"}
ONLY_IN_PTX = {"variable_set_in_a_branch"}  # its register holds some earlier value


def cases():
    for file, builds in BUILDS.items():
        for name in re.findall(r"(?m)^BUG\((\w+)\)", (HERE / f"{file}.cu").read_text()):
            own = builds[-1:] if name in ONLY_IN_PTX else builds
            for arch, level in own:
                is_usual = (arch, level) == builds[0] and name not in RARER
                marks = () if is_usual else pytest.mark.every_arch
                yield pytest.param(
                    file, arch, level, name, marks=marks, id=f"{name}-{arch}-{level}"
                )


@functools.cache
def load(file, arch, level):
    source = (BUGS / "twins.h").read_text() + (HERE / f"{file}.cu").read_text()
    return read(ptx(source, arch), arch, level)


@pytest.mark.parametrize(("file", "arch", "level", "name"), list(cases()))
def test_only_a_value_that_matters_is_found(file, arch, level, name):
    module = load(file, arch, level)
    run(module[f"{name}_mended"])
    with pytest.raises(warplift.KernelFault, match="uninitialised value"):
        run(module[name])
