"""Compiles and loads the library."""

import importlib
import pkgutil
from functools import cache as once

from warplift import cache
from warplift.targets.cpu import sanitizer
from warplift.targets.cpu.host import MachineCode, object_code, processor
from warplift.targets.cpu.sanitizer.functions import module_text


def library_text() -> str:
    for family in pkgutil.iter_modules(sanitizer.__path__):  # importing one registers its entries
        importlib.import_module(f"{sanitizer.__name__}.{family.name}")
    return module_text()


@once
def library() -> MachineCode:
    """Running it puts the addresses of its entries at the start of a `Shadow`."""
    key = "sanitizer", processor()
    return MachineCode(cache.remember(key, lambda: object_code(library_text())))
