"""Names for a module's functions and variables, whatever the input calls them."""

import re
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from warplift.ir.core import Function, Global
from warplift.ir.ops import SERVICES
from warplift.targets.backend import UNMANGLED
from warplift.targets.readable import short_name

_RESERVED = re.compile(rf"llvm\.|{UNMANGLED}|$")


class Symbols:
    """Kernels keep their names, and so do variables whose names are still free."""

    def __init__(self, kernels: Iterable[str]) -> None:
        self._taken = {*kernels, *SERVICES.values()}
        self._names: WeakKeyDictionary[Function | Global, str] = WeakKeyDictionary()
        self._kernel = ""  # the one that is being written

    def add_kernel(self, kernel: Function) -> None:
        self._kernel = kernel.name
        if not _RESERVED.match(kernel.name):
            self._names[kernel] = kernel.name

    def of(self, named: Function | Global) -> str:
        if named not in self._names:
            is_private = isinstance(named, Function) or named.space == "shared" or named.fixed
            self._names[named] = self._fresh(
                self._shortened(named.name) if is_private else named.name
            )
        return self._names[named]

    def type_of_parameter(self, number: int) -> str:
        return self._fresh(self._shortened(f"{self._kernel}_p{number}"))

    def _shortened(self, name: str) -> str:
        """Without the mangled names in it, for what no one outside the module can ask for."""
        if self._kernel.startswith("_Z"):
            name = name.replace(self._kernel, short_name(self._kernel))
        return "$".join(
            short_name(part) if part.startswith("_Z") else part for part in name.split("$")
        )

    def _fresh(self, wanted: str) -> str:
        name = "_" + wanted if _RESERVED.match(wanted) else wanted
        while name in self._taken:
            name += f"${len(self._taken)}"
        self._taken.add(name)
        return name
