"""The one place where the execution tests load and launch a binary."""

import functools

import pytest
from toolchain import ARCHITECTURES, cubin

import warplift


@functools.cache
def load(source, arch):
    return warplift.load(cubin(source, arch))


class Device:
    """Runs the kernels of one CUDA source, as compiled for one architecture."""

    def __init__(self, source, arch):
        self.arch = arch
        self._module = load(source, arch)

    def launch(self, kernel, grid, block, *arguments, **options):
        # The limit only keeps a deadlock from hanging the suite.
        self._module[kernel].launch(grid, block, *arguments, timeout=60, **options)

    def variable(self, name):
        return self._module.variables[name]


@pytest.fixture(params=ARCHITECTURES, ids="sm_{}".format)
def device(request):
    """A Device for the `SOURCE` of the requesting test's module."""
    return Device(request.module.SOURCE, request.param)
