"""The intermediate representation: typed SSA that describes what one GPU thread does."""

import importlib
import pkgutil

_ON_REQUEST = ("packing", "text")  # lifting has no need of these

for _module in pkgutil.iter_modules(__path__):  # several add ops to the table
    if _module.name not in _ON_REQUEST:
        importlib.import_module(f"{__name__}.{_module.name}")
