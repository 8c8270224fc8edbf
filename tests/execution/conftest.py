"""The one place where the execution tests load and launch a binary."""

import functools
import re

import pytest

import warplift
from tests.frontends.ptx.texts import ptx, saved
from tests.support.promises import broken_promises
from tests.support.toolchain import ARCHITECTURES, ptxas

# An architecture to compile for, perhaps one to recompile the lifted code for, and the level to
# read each time. The usual ones cover each generation's instructions, and keep the suite short;
# --every-arch takes them all. The target "cuda" is the same architecture, by way of CUDA C++.
USUAL = [(75,), (90,), (120,), (89, 100), (90, None, "ptx")]
EVERY = [
    *((arch, None, level) for level in ("sass", "ptx") for arch in ARCHITECTURES),
    *((89, 100), (75, 120), (90, 90), (120, 120)),
    *((80, 80, "ptx"), (120, 120, "ptx"), (86, 90, "sass", "ptx"), (90, 90, "sass", "ptx")),
    *((75, "cuda"), (90, "cuda"), (120, "cuda"), (80, "cuda", "ptx")),
]
OPTIMISED = [(90,), (90, None, "sass"), (120, None, "ptx")]  # the rest mostly run in quick code
ON_OPENCL = (90, "opencl")
USUALLY_DECOMPILED = "test_conversions"  # the one module that takes a "cuda" build by default
PROMISES = re.compile(r"\b(atom|red|membar|fence|bar|barrier)\.|\.(volatile|maxntid|reqntid)\b")


def read(text, arch, level):
    """The level "cuda" is the machine code that nvcc makes of the decompiled machine code."""
    if level == "cuda":
        return read(ptx(read(text, arch, "sass").cuda(), arch), arch, "sass")
    return warplift.load(ptxas(text, arch) if level == "sass" else saved(text))


def written_again(module, arch, target):
    """The PTX of a module that was built for `arch`, and the architecture that it is for."""
    if target == "cuda":
        return ptx(module.cuda(), arch), arch
    return module.ptx(f"sm_{target}"), target


@functools.cache
def load(source, arch, target=None, level="sass", level_again="sass"):
    text = ptx(source, arch)
    module = read(text, arch, level)
    if not target:
        return module
    recompiled, target = written_again(module, arch, target)
    if PROMISES.search(text):
        assert broken_promises(ptxas(text, arch), ptxas(recompiled, target)) == []
    return read(recompiled, target, level_again)


def build_name(build):
    return "-".join(str(part) for part in build if part)


class Device:
    """Runs the kernels of one CUDA source, as compiled for one architecture."""

    def __init__(
        self,
        source,
        arch,
        target=None,
        level="sass",
        level_again="sass",
        kind="cpu",
        may_refuse=False,
    ):
        self.kind = kind
        self.may_refuse = may_refuse
        self.arch = arch
        self.level = level
        self.recompiled = target is not None
        self._module = load(source, arch, target, level, level_again)

    def launch(self, kernel, grid, block, *arguments, **options):
        # The limit only keeps a deadlock from hanging the suite.
        options |= {"timeout": 60, "device": self.kind}
        try:
            self._module[kernel].launch(grid, block, *arguments, **options)
        except warplift.UnsupportedError as refusal:
            if not self.may_refuse:
                raise
            pytest.skip(str(refusal))

    def variable(self, name):
        if self.recompiled and name not in self._module.variables:
            pytest.skip("recompiling merges the __constant__ variables into one")
        return self._module.variables[name]


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        builds = EVERY if metafunc.config.getoption("every_arch") else USUAL
        if builds is USUAL and metafunc.module.__name__.endswith(USUALLY_DECOMPILED):
            builds = [*builds, (90, "cuda")]
        if metafunc.definition.get_closest_marker("also_on_opencl"):
            builds = [*builds, ON_OPENCL]
        metafunc.parametrize("device", builds, indirect=True, ids=build_name)


def pytest_collection_modifyitems(items):
    for item in items:
        if (only := item.get_closest_marker("usual_builds")) and "device" in item.fixturenames:
            if build_name(item.callspec.params["device"]) not in only.args:
                item.add_marker("every_arch")


@pytest.fixture
def device(request):
    """A Device for the `SOURCE` of the requesting test's module."""
    if request.param == ON_OPENCL:
        request.getfixturevalue("opencl")
        return Device(request.module.SOURCE, 90, kind="opencl")
    if request.param in OPTIMISED:
        request.getfixturevalue("optimised")
    kind = request.config.getoption("device")
    return Device(request.module.SOURCE, *request.param, kind=kind, may_refuse=kind != "cpu")
