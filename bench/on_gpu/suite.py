"""Runs one file of `tests/execution/` with each of its launches made in three ways."""

import os
from collections import Counter

import pytest

import warplift
from bench.on_gpu.launching import ORIGINAL, RECOMPILED, in_three_ways, launch
from bench.on_gpu.log import SPOILT
from tests.support.toolchain import ROOT
from warplift.ir import ops
from warplift.runtime.cuda.driver import first_gpu

_NAMES = {ORIGINAL: "original", RECOMPILED: "recompiled"}
_QUICK_TESTS = 2


class Plugin:
    def __init__(self, log):
        self._log, self._version = log, first_gpu().version
        self._done = {cells.get("test") for _, _, cells in log.rows()}  # by an earlier process
        self._counts, self._notes, self._is_spoilt = Counter(), {}, False
        self._refusals = set()

    def pytest_collectstart(self):
        from tests.execution import conftest

        conftest.EVERY[:] = [(self._version,)]

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        """The tests with builds of their own keep to their usual ones."""

        def is_wanted(item):
            if "device" in item.fixturenames:
                return item.callspec.params["device"] == (self._version,)
            return not item.get_closest_marker("every_arch")

        wanted = list(filter(is_wanted, items))[: _QUICK_TESTS if self._log.quick else None]
        items[:] = [item for item in wanted if _name(item.nodeid) not in self._done]

    def launch(self, kernel, grid, block, *args, device="cpu", **options):
        if device != "cpu" or any(each.has(ops.PRINT) for each in kernel._lifted.functions):
            return launch(kernel, device, grid, block, *args, **options)
        found = in_three_ways(kernel, grid, block, *args, **options)
        self._counts["launches"] += 1
        for way, outcome in found.items():
            if isinstance(outcome, warplift.UnsupportedError):
                self._counts[f"{_NAMES[way]}_not_run"] += 1
                self._note_refusal(way, str(outcome).removeprefix(f"{kernel.demangled}: "))
            elif outcome:
                self._notes.setdefault(_NAMES[way], f"{kernel.name}: {outcome}")
                self._is_spoilt |= isinstance(outcome, warplift.KernelFault)
            else:
                self._counts[_NAMES[way]] += 1
        if self._is_spoilt:
            pytest.fail("a kernel faulted on the GPU")

    def _note_refusal(self, way, why):
        if (way, why) not in self._refusals:
            self._refusals.add((way, why))
            self._log.row("Not run", job=self._log.job, way=_NAMES[way], why=why[:200])

    def pytest_runtest_logreport(self, report):
        if report.when != "call" and not report.failed:
            return
        test, counts = _name(report.nodeid), dict.fromkeys(["launches", *_NAMES.values()], 0)
        counts |= self._counts
        self._log.row("Test kernels", test=test, tests=1, failed=int(report.failed), **counts)
        if report.failed or self._notes:
            why = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")[:200]
            verdict = f"FAILS: {why}" if report.failed else "passes"
            self._log.row("Tests that differ", report.failed, test=test, it=verdict, **self._notes)
        self._counts, self._notes = Counter(), {}
        if self._is_spoilt:
            os._exit(SPOILT)  # a kernel that is still running would hold up a proper exit


def _name(node):
    return node.rpartition("/test_")[2]


def run(log, name):
    plugin = Plugin(log)
    warplift.Kernel.launch = lambda *args, **options: plugin.launch(*args, **options)
    words = ["-q", "--every-arch", "-p", "no:cacheprovider", f"{ROOT}/tests/execution/{name}.py"]
    status = pytest.main(words, [plugin])
    codes = pytest.ExitCode
    return 0 if status in (codes.OK, codes.TESTS_FAILED, codes.NO_TESTS_COLLECTED) else int(status)
