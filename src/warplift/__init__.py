"""Lift NVIDIA GPU binaries to typed LLVM IR, and run them without a GPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from warplift import forks as forks  # first, so that it is there for a fork during any later import
from warplift.errors import Error, InputError, KernelFault, UnsupportedError

if TYPE_CHECKING:
    from warplift.api import Kernel, Lifted, Module, Outcome, Param, lift_many, load
    from warplift.compare.result import compare
    from warplift.runtime.tensor_maps import TensorMap
    from warplift.runtime.textures import Surface, Texture

__all__ = [
    "Error",
    "InputError",
    "Kernel",
    "KernelFault",
    "Lifted",
    "Module",
    "Outcome",
    "Param",
    "Surface",
    "TensorMap",
    "Texture",
    "UnsupportedError",
    "compare",
    "lift_many",
    "load",
]
# These need NumPy, which lifting does without.
_HOMES = dict.fromkeys(["Surface", "Texture"], "warplift.runtime.textures")
_HOMES["TensorMap"] = "warplift.runtime.tensor_maps"


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # so that a type checker still sees a misspelt name

    def __getattr__(name: str) -> object:
        """The interface loads on first use, so that the command line starts at once."""
        if name not in __all__:
            raise AttributeError(f"module 'warplift' has no attribute {name!r}")
        if name == "compare":  # a package, which can be called
            return import_module("warplift.compare")
        return getattr(import_module(_HOMES.get(name, "warplift.api")), name)
