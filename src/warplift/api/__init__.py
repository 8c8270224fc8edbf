"""The Python interface: `load`, and what it gives."""

from warplift.api.kernel import Kernel
from warplift.api.module import Module, load
from warplift.api.params import Param

__all__ = ["Kernel", "Module", "Param", "load"]
