"""The Python interface: `load`, and what it gives."""

from warplift.api.corpus import lift_many
from warplift.api.job import Lifted, Outcome
from warplift.api.kernel import Kernel
from warplift.api.module import Module, load
from warplift.api.params import Param

__all__ = ["Kernel", "Lifted", "Module", "Outcome", "Param", "lift_many", "load"]
