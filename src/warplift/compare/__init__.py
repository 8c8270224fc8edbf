"""Compares two builds of a kernel, most often its PTX and the machine code made from it.

Calling `warplift.compare(first, second, grid, block, *args)` does so: see `result.compare`.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class _CallableModule(ModuleType):
    """Importing any part of a package binds its name, so a function of that name would be lost."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.__wrapped__(*args, **options)

    @property
    def __wrapped__(self) -> Any:
        """By this name, `inspect.signature` finds its parameters."""
        return import_module(f"{self.__name__}.result").compare


sys.modules[__name__].__class__ = _CallableModule
