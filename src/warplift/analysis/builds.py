"""Finds the two builds to compare, and runs ptxas where machine code is wanted but missing."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from warplift import cache
from warplift.api import Kernel, load
from warplift.api.unit import Unit, open_unit
from warplift.binary.architectures import arch_version, takes_in
from warplift.binary.container import Container
from warplift.binary.member import Member
from warplift.binary.tools import find_tool, run_tool
from warplift.errors import InputError, UnsupportedError
from warplift.ir.core import Module
from warplift.ir.probes import ProbedModule
from warplift.sass.listing import OLDEST_ARCHITECTURE

T = TypeVar("T")


@dataclass(eq=False)
class Build:
    """One kernel, at one level and for one architecture."""

    file: str
    kernel: Kernel
    assembled: bool = False  # by ptxas, from the file's PTX

    @property
    def unit(self) -> Unit:
        return self.kernel._unit

    @property
    def level(self) -> str:
        return self.unit.level

    @property
    def typed(self) -> Module:
        return self.kernel._lifted

    @cached_property
    def probed(self) -> ProbedModule:
        module = self.unit.lift(self.kernel.name, counted=True)
        assert isinstance(module, ProbedModule)
        return module

    def __str__(self) -> str:
        what = "PTX" if self.level == "ptx" else "machine code"
        source = "that ptxas made from" if self.assembled else "in"
        return f"{what} for {self.kernel.arch} {source} {self.file}"


def find_builds(
    files: Sequence[str],
    names: Sequence[str],
    archs: Sequence[str] = (),
    levels: Sequence[str] = (),
) -> tuple[Build, Build]:
    """Each list has an item for each build, or one for both. The last two may have none."""
    pairs = _both(files, "FILE"), _both(names, "-k"), _both(archs, "--arch")
    if len(files) == len(names) == 1 and len(archs) < 2 and len(levels) < 2:
        if levels:
            raise InputError("one file at one level is one build: name a second file or --arch")
        return _ptx_and_sass(files[0], names[0], archs[0] if archs else None)
    # Architectures differ in their machine code, even where they share their PTX.
    wanted = _both(levels or ["sass"] * (len(archs) == 2), "--level")
    first, second = (_find(str(f), str(n), a, level) for f, n, a, level in zip(*pairs, wanted))
    return first, second


def _both(items: Sequence[T], what: str) -> tuple[T | None, T | None]:
    if len(items) > 2:
        raise InputError(f"two builds are compared, so {what} can be given twice at most")
    return (items[0], items[-1]) if items else (None, None)


def _ptx_and_sass(file: str, name: str, arch: str | None) -> tuple[Build, Build]:
    sass = _find(file, name, arch, "sass")
    symbol = sass.kernel.name
    # Libraries keep PTX only for their newest architecture, which then has to stand for the rest.
    for target in (sass.kernel.arch, None):
        if _holds(file, symbol, target, "ptx"):
            return _find(file, symbol, target, "ptx"), sass
    raise InputError(
        f"{file} holds no PTX of {name} to compare its machine code with:"
        " name a second file, such as the .ptx that it was made from"
    )


def _holds(file: str, name: str, arch: str | None, level: str) -> bool:
    """Whatever is wrong with the file or the names is reported by the search that follows."""
    try:
        return name in load(file, arch, level)
    except InputError:
        return False


def _find(file: str, name: str, arch: str | None, level: str | None) -> Build:
    container = Container(Path(file))
    has_ptx = bool(container.architectures("ptx"))
    if not has_ptx and not container.architectures("sass"):
        raise InputError(f"{file} holds neither PTX nor machine code: `warplift lift` can make PTX")
    if level == "sass" and has_ptx and not _holds(file, name, arch, level):
        if arch is None or not _holds(file, name, None, "sass") or _holds(file, name, arch, "ptx"):
            return Build(file, _assemble(load(file, arch, "ptx")[name], arch), assembled=True)
    return Build(file, load(file, arch, level)[name])


def _assemble(ptx: Kernel, wanted: str | None) -> Kernel:
    try:
        ptxas = Path(find_tool("ptxas"))
    except UnsupportedError:
        raise UnsupportedError(
            "making machine code from PTX needs ptxas: pip install 'warplift[compare]'"
        ) from None
    arch = ptx.arch if wanted is None or takes_in(wanted, ptx.arch) else wanted
    if wanted is None and arch_version(arch) < OLDEST_ARCHITECTURE:
        arch = f"sm_{OLDEST_ARCHITECTURE}"
    member = ptx._unit.member
    # ptxas takes nothing but ASCII, even in comments.
    source = member.content().decode("utf-8-sig", "replace").encode("ascii", "replace")

    def run_ptxas() -> bytes:
        with tempfile.TemporaryDirectory(prefix="warplift-") as name:
            folder = Path(name)
            (folder / "in.ptx").write_bytes(source)
            options = f"--gpu-name={arch}", f"--entry={ptx.name}", "--output-file=out.cubin"
            run_tool("ptxas", *options, "in.ptx", about=member.name, folder=folder)
            return (folder / "out.cubin").read_bytes()

    cubin = cache.remember(("ptxas", cache.stamp(ptxas), source, arch, ptx.name), run_ptxas)
    return open_unit(Member(member.name, "cubin", arch, cubin)).make_kernel(ptx.name)
