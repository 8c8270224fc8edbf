"""Lift NVIDIA GPU binaries to typed LLVM IR, and run them without a GPU."""

from warplift.api import Kernel, Module, Param, load
from warplift.errors import Error, InputError, KernelFault, UnsupportedError

__all__ = [
    "Error",
    "InputError",
    "Kernel",
    "KernelFault",
    "Module",
    "Param",
    "UnsupportedError",
    "load",
]
