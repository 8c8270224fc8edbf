"""`pytest --warplift`, which runs the tests under `warplift exec`.

Under `exec`, however it was started, a kernel's fault or a sanitizer's finding fails the test that
launched it, and CUDA is then made usable again for the next. Anywhere else this does nothing.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import sys
from collections.abc import Generator

import pytest

from warplift.runtime.gpus import GPUS
from warplift.shim.native.protocol import ADDRESS_VARIABLE, RECOVERY, SANITIZE_VARIABLE

_ANY_GPU = "any"
_SANITIZE = "--sanitize"
_MOST_TEXT = 1 << 16


def pytest_addoption(parser: pytest.Parser) -> None:
    """An option with an optional value would take the path in `--warplift tests` for it."""
    add = parser.getgroup("warplift").addoption
    meaning = "run CUDA on the CPU, as `warplift exec` does; --warplift=sm_120 chooses the GPU"
    meaning += f", and {_SANITIZE} beside it fails tests that race or use uninitialised values"
    add("--warplift", dest="warplift", action="store_const", const=_ANY_GPU, help=meaning)
    for arch in (f"sm_{version}" for version in GPUS):
        option = f"--warplift={arch}"
        add(option, dest="warplift", action="store_const", const=arch, help=argparse.SUPPRESS)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    """`--sanitize` is declared last, and only if no other plugin or conftest.py has that name."""
    arch = early_config.known_args_namespace.warplift
    sanitizes = bool(arch) and _SANITIZE in args
    if arch and ADDRESS_VARIABLE not in os.environ:
        _start_again(early_config, arch, sanitizes)
    if sanitizes and SANITIZE_VARIABLE not in os.environ:
        raise pytest.UsageError(f"under `warplift exec`, give {_SANITIZE} to that command")
    yield
    if sanitizes and _SANITIZE in parser.parse_known_and_unknown_args(args)[1]:
        parser.addoption(_SANITIZE, dest="warplift_sanitize", action="store_true")


def _start_again(early_config: pytest.Config, arch: str, sanitizes: bool) -> None:
    """CUDA's libraries must be replaced before a process starts."""
    if list(early_config.invocation_params.args) != sys.argv[1:]:
        raise pytest.UsageError("--warplift cannot restart pytest.main(); use `warplift exec`")
    if capture := early_config.pluginmanager.getplugin("capturemanager"):
        capture.stop_global_capturing()
    options = ["--arch", arch] * (arch != _ANY_GPU) + [_SANITIZE] * sanitizes
    again = [sys.executable, *sys.orig_argv[1:]]
    os.execv(sys.executable, [sys.executable, "-m", "warplift", "exec", *options, "--", *again])


def pytest_configure(config: pytest.Config) -> None:
    if ADDRESS_VARIABLE in os.environ and hasattr(ctypes.CDLL(None), RECOVERY):
        config.pluginmanager.register(_Faults(), "warplift-faults")


class _Faults:
    def __init__(self) -> None:
        self._recover = getattr(ctypes.CDLL(None), RECOVERY)
        self._text = ctypes.create_string_buffer(_MOST_TEXT)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, None, None]:
        """Waits for the phase's kernels, since a test may end before its fault shows."""
        goes_on = call.when == "setup" and not call.excinfo  # a stream may be waiting for the test
        if not goes_on and self._recover(self._text, _MOST_TEXT):
            faults = self._text.value.decode(errors="replace")
            try:
                raise pytest.fail.Exception(faults, pytrace=False) from (
                    call.excinfo and call.excinfo.value
                )
            except pytest.fail.Exception:
                call.excinfo = pytest.ExceptionInfo.from_current()
        yield
