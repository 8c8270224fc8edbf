"""Lift NVIDIA GPU binaries to typed LLVM IR, and run them without a GPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from warplift import forks as forks  # first, so that it is there for a fork during any later import
from warplift.errors import Error, InputError, KernelFault, UnsupportedError

if TYPE_CHECKING:
    from warplift.api.corpus import lift_many
    from warplift.api.job import Lifted, Outcome
    from warplift.api.kernel import Kernel
    from warplift.api.module import Module, load
    from warplift.api.params import Param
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
_HOMES = {
    "Kernel": "api.kernel",
    "Lifted": "api.job",
    "Module": "api.module",
    "Outcome": "api.job",
    "Param": "api.params",
    "Surface": "runtime.textures",
    "TensorMap": "runtime.tensor_maps",
    "Texture": "runtime.textures",
    "lift_many": "api.corpus",
    "load": "api.module",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # so that a type checker still sees a misspelt name

    def __getattr__(name: str) -> object:
        """The interface loads on first use, so that the command line starts at once."""
        if name not in __all__:
            raise AttributeError(f"module 'warplift' has no attribute {name!r}")
        if name == "compare":  # a package, which can be called
            return import_module("warplift.compare")
        return getattr(import_module(f"warplift.{_HOMES[name]}"), name)
