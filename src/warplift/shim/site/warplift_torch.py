"""Has PyTorch use its own kernels where it would call cuDNN, which cannot run under `exec`.

`exec` puts this folder on PYTHONPATH, and `import torch` ends by calling its entry point. It runs
in the user's Python, which need not have warplift.
"""

import importlib

_SWITCHES = ("_set_cudnn_enabled", "_set_sdp_use_cudnn")


def set_up() -> None:
    torch = importlib.import_module("torch")
    for name in _SWITCHES:
        if hasattr(torch._C, name):
            getattr(torch._C, name)(False)
            setattr(torch._C, name, _ignore)  # many scripts turn cuDNN on, as a matter of course
    vars(type(torch.backends.cudnn))["enabled"].setter = _ignore


def _ignore(_: bool) -> None:
    pass
