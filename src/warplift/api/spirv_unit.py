"""A unit of SPIR-V, as a binary or as assembly. It is not lifted: OpenCL runs it as it is."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from warplift import spirv
from warplift.api.unit import Facts, Unit
from warplift.errors import InputError, UnsupportedError
from warplift.ir.core import Module
from warplift.spirv import binary
from warplift.spirv.generated.grammar import GRAMMAR
from warplift.spirv.grammar import version_word
from warplift.spirv.hints import without_hints
from warplift.spirv.kernels import EntryPoint, read_kernels
from warplift.targets.spirv.signature import Signature

if TYPE_CHECKING:
    from warplift.runtime.opencl.foreign import ForeignProgram


class SpirvUnit(Unit):
    @cached_property
    def binary(self) -> bytes:
        """The module, valid and little-endian."""
        content = self.member.content()
        try:
            if binary.is_binary(content):
                return _validated(binary.pack(binary.read(content)[1]))
            return _assembled(content.decode("utf-8-sig", "surrogateescape"))
        except spirv.BinaryError as error:
            raise InputError(f"{self.name} is not valid SPIR-V: {error.cause}") from None
        except spirv.TextError as error:
            raise InputError(f"{self.name} is not SPIR-V assembly: {error}") from None

    @cached_property
    def entry_points(self) -> dict[str, EntryPoint]:
        code = self.binary
        try:
            return read_kernels(code)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    @cached_property
    def programs(self) -> dict[object, ForeignProgram]:
        """By device. Its kernels share one, and so share its variables."""
        return {}

    def read_kernels(self) -> Mapping[str, Facts]:
        return {name: _facts(entry) for name, entry in self.entry_points.items()}

    def translate(self, name: str, counted: bool) -> Module:
        raise UnsupportedError(
            f"{name} is SPIR-V, which is not lifted: it can only be listed, and launched on opencl"
        )

    def parameter_types(self, name: str) -> list[str]:
        return []


def _validated(code: bytes) -> bytes:
    """With -g or -O, llvm-spirv misplaces debug records and loops' merges. Neither is needed."""
    with suppress(spirv.BinaryError):
        spirv.validate(code)
        return code
    spirv.validate(code := without_hints(code))
    return code


def _assembled(text: str) -> bytes:
    """By default it has the newest version, which few drivers take. It gets the lowest it can."""
    code = spirv.assemble(text)
    if binary.read(code)[0].version == GRAMMAR.version:
        for minor in range(GRAMMAR.version >> 8 & 0xFF):
            with suppress(spirv.BinaryError):
                return _validated(code[:4] + binary.pack([version_word(1, minor)]) + code[8:])
    return _validated(code)


def _facts(entry: EntryPoint) -> Facts:
    parameters = None
    with suppress(UnsupportedError):  # launching the kernel says so
        slots = [argument.slot for argument in Signature(entry).module.kernel.arguments]
        parameters = [(slot.offset, slot.size) for slot in slots]
    return Facts(entry.instructions, parameters, None, entry.local_bytes, block=entry.local_size)
