"""`load` and `Module`: opens a file, and finds its kernels and variables by name."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warplift.api.kernel import Kernel
from warplift.api.selection import Selection
from warplift.api.unit import Unit, check_passes
from warplift.binary.container import Container
from warplift.binary.names import answers_to, spellings
from warplift.errors import InputError, printable

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MOST_SUGGESTIONS = 8
_UNNAMED = "<bytes>"


def load(
    path: str | os.PathLike[str] | bytes | bytearray | memoryview,
    arch: str | None = None,
    level: str | None = None,
    *,
    unit: str | int | None = None,
    hidden: bool = False,
    without: Collection[str] = (),
) -> Module:
    """Open a file that holds kernels, or the bytes of one. Nothing is lifted until it is used.

    With no `arch`, each kernel comes from the newest architecture that holds it; with no `level`,
    from machine code where there is some, else from PTX. `unit` keeps only the cubins or PTX
    modules with that number or name. `hidden` adds the code that a library keeps among its data.
    `without` names passes to leave out, which changes how the code reads and never what it does.
    """
    data = None
    if isinstance(path, bytes | bytearray | memoryview):
        data, path = bytes(path), _UNNAMED
    elif not isinstance(path, str | os.PathLike):
        raise InputError(f"load takes a file's path or its bytes, not a {type(path).__name__}")
    check_passes(without)
    selection = Selection(Container(Path(path), hidden, data), arch, level, without, unit)
    kernel = cache(_kernel)

    def kernels_of(edition: int) -> list[Kernel]:
        return [kernel(u, name) for u, names in selection.edition(edition) for name in names]

    @cache
    def by_symbol(symbol: str) -> list[Kernel]:
        return [kernel(u, symbol) for u in selection.holding(symbol)]

    editions = [cache(partial(kernels_of, n)) for n in range(len(selection))]
    return Module(str(path), editions, by_symbol)


def _kernel(unit: Unit, name: str) -> Kernel:
    if unit.level == "spirv":
        from warplift.api.spirv_kernel import SpirvKernel

        return SpirvKernel(unit, name)
    if unit.level != "lua":
        return Kernel(unit, name)
    from warplift.api.lua_kernel import LuaKernel
    from warplift.api.lua_unit import LuaUnit

    assert isinstance(unit, LuaUnit)
    return LuaKernel(unit, name)


class Module:
    """The kernels and variables of a file. `module[name]` gives a kernel."""

    def __init__(
        self,
        name: str,
        editions: Sequence[Callable[[], list[Kernel]]],
        by_symbol: Callable[[str], list[Kernel]] = lambda _: [],
    ) -> None:
        self.name = name
        self._by_symbol = by_symbol  # a shortcut, which spares reading all of a library
        self._editions = editions  # newest first; each gives the kernels that no newer one has

    def __repr__(self) -> str:
        return f"<warplift.Module {printable(self.name)}>"

    @property
    def kernels(self) -> list[Kernel]:
        return [kernel for edition in self._editions for kernel in edition()]

    @cached_property
    def units(self) -> list[Module]:
        """A module for each cubin or PTX module that has kernels."""
        by_unit: dict[Unit, list[Kernel]] = {}
        for kernel in self.kernels:
            by_unit.setdefault(kernel._unit, []).append(kernel)
        return [Module(unit.name, [kernels.copy]) for unit, kernels in by_unit.items()]

    @cached_property
    def variables(self) -> Mapping[str, NDArray[Any]]:
        """Each `__device__` and `__constant__` variable, as a live array of its bytes."""
        from warplift.api.variables import Variables  # lifting has no need of NumPy

        return Variables(list(dict.fromkeys(kernel._unit for kernel in self.kernels)))

    def __iter__(self) -> Iterator[Kernel]:
        return iter(self.kernels)

    def __contains__(self, name: str) -> bool:
        return bool(self._matches(name))

    def _matches(self, name: str) -> list[Kernel]:
        if isinstance(name, str) and name.startswith("_Z") and (found := self._by_symbol(name)):
            return list(found)
        for kernels in (edition() for edition in self._editions):
            found = [kernel for kernel in kernels if kernel.name == name]
            if found := found or [kernel for kernel in kernels if answers_to(kernel.name, name)]:
                return [k for k in found if answers_to(k.name, name, in_full=True)] or found
        return []

    def __getitem__(self, name: str) -> Kernel:
        first, *others = found = self.twins(name)
        if any(kernel.name != first.name for kernel in others):  # each is private to its unit
            raise _ambiguous(name, [f"{kernel.name} in {kernel.unit}" for kernel in found])
        return first

    def twins(self, name: str) -> list[Kernel]:
        """The kernel of this name from each unit that has one."""
        found = self._matches(name)
        declarations = list(dict.fromkeys(kernel.demangled for kernel in found))
        if len(declarations) == 1:
            return found
        if declarations:
            raise _ambiguous(name, declarations)
        import difflib

        names = {min(spellings(kernel.name), key=len) for kernel in self.kernels}
        close = difflib.get_close_matches(str(name), names) or sorted(names)[:_MOST_SUGGESTIONS]
        hint = f"; it has {', '.join(close)}" if close else ""
        more = " and others" if len(close) < len(names) else ""
        raise InputError(f"{self.name} has no kernel named {name!r}{hint}{more}")

    def _only_unit(self) -> list[Kernel]:
        if len(self.units) > 1:
            raise InputError(f"{self.name} holds {len(self.units)} units: ask each of its .units")
        if not self.units:
            raise InputError(f"{self.name} holds no kernels")
        self.kernels[0]._unit.expected.update(kernel.name for kernel in self.kernels)
        return self.kernels

    def llvm(self) -> str:
        """Every kernel in one LLVM module. Raises if any is refused."""
        from warplift.targets.nvvm.module import to_llvm  # running a kernel has no need of it

        kernels = self._only_unit()
        return to_llvm([kernel._lifted for kernel in kernels], kernels[0].arch)

    def ptx(self, arch: str | None = None) -> str:
        """Every kernel in one PTX module. Raises if any is refused."""
        from warplift.targets.architectures import default_target
        from warplift.targets.nvvm.module import to_ptx

        kernels = self._only_unit()
        return to_ptx(
            [kernel._lifted for kernel in kernels], arch or default_target(kernels[0].arch)
        )

    def cuda(self) -> str:
        """Every kernel in one file of CUDA C++. Raises if any is refused."""
        from warplift.targets.cuda_cpp.module import to_cuda

        kernels = self._only_unit()
        lifted, first = [kernel._lifted for kernel in kernels], kernels[0]
        return to_cuda(lifted, first.arch, first._unit.declaration)

    def spirv(self) -> bytes:
        """Every kernel in one SPIR-V module. Raises if any is refused."""
        from warplift.targets.spirv.module import to_spirv  # its tables take a while to load

        return to_spirv([kernel._lifted for kernel in self._only_unit()])


def _ambiguous(name: str, choices: list[str]) -> InputError:
    shown = "".join(f"\n  {printable(choice)}" for choice in choices[:_MOST_SUGGESTIONS])
    return InputError(f"{len(choices)} kernels are named {name!r}; pick one, as in:{shown}")
