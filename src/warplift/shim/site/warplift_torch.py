"""Keeps PyTorch from cuDNN and NVML, which cannot run under `exec`.

`exec` puts this folder on PYTHONPATH, and `import torch` ends by calling its entry point. It runs
in the user's Python, which need not have warplift.
"""

import importlib
import os

_SWITCHES = ("_set_cudnn_enabled", "_set_sdp_use_cudnn")
_DEFAULTS = {
    # To make these shareable, it would call NVML without seeing that there is none.
    "TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC": "0",
    # That one clears the L2 cache 200 times for each candidate. Triton's stops after 100 ms.
    "TORCHINDUCTOR_USE_EXPERIMENTAL_BENCHMARKER": "0",
}


def set_up() -> None:
    torch = importlib.import_module("torch")
    for name in _SWITCHES:
        if hasattr(torch._C, name):
            getattr(torch._C, name)(False)
            setattr(torch._C, name, _ignore)  # many scripts turn cuDNN on, as a matter of course
    vars(type(torch.backends.cudnn))["enabled"].setter = _ignore
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)


def _ignore(_: bool) -> None:
    pass
