"""The one place where the execution tests load and launch a binary."""

import functools

import pytest
from toolchain import ARCHITECTURES, cubin, ptxas

import warplift

# An architecture to compile for, and perhaps one to recompile the lifted code for. The usual ones
# cover each generation's instructions, and keep the suite short; --every-arch takes them all.
USUAL = [(75, None), (86, None), (90, None), (120, None), (89, 100)]
EVERY = [*((arch, None) for arch in ARCHITECTURES), (89, 100), (75, 120), (90, 90), (120, 120)]


@functools.cache
def load(source, arch, target=None):
    module = warplift.load(cubin(source, arch))
    return warplift.load(ptxas(module.ptx(f"sm_{target}"), target)) if target else module


class Device:
    """Runs the kernels of one CUDA source, as compiled for one architecture."""

    def __init__(self, source, arch, target=None, kind="cpu"):
        self.kind = kind
        self.arch = arch
        self.recompiled = target is not None
        self._module = load(source, arch, target)

    def launch(self, kernel, grid, block, *arguments, **options):
        # The limit only keeps a deadlock from hanging the suite.
        options |= {"timeout": 60, "device": self.kind}
        try:
            self._module[kernel].launch(grid, block, *arguments, **options)
        except warplift.UnsupportedError as refusal:
            if self.kind == "cpu":
                raise
            pytest.skip(str(refusal))

    def variable(self, name):
        if self.recompiled and name not in self._module.variables:
            pytest.skip("recompiling merges the __constant__ variables into one")
        return self._module.variables[name]


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        builds = EVERY if metafunc.config.getoption("every_arch") else USUAL
        names = [f"sm_{arch}" + (f"-as-{target}" if target else "") for arch, target in builds]
        metafunc.parametrize("device", builds, indirect=True, ids=names)


@pytest.fixture
def device(request):
    """A Device for the `SOURCE` of the requesting test's module."""
    return Device(request.module.SOURCE, *request.param, request.config.getoption("device"))
