"""The intermediate representation: typed SSA that describes what one GPU thread does."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):  # several add ops to the table
    importlib.import_module(f"{__name__}.{_module.name}")
