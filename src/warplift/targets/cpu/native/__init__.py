"""Routines for the units that a CPU lacks, with a file for each. See `routine.py`."""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):  # importing a family registers it
    importlib.import_module(f"{__name__}.{_family.name}")
