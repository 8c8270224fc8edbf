"""Writes kernels, with their parameters and data, as one SPIR-V module for OpenCL."""

import struct
from collections.abc import Collection, Sequence

from warplift import spirv
from warplift.errors import UnsupportedError
from warplift.ir import ops
from warplift.ir.core import Block, Function, Global, Module, Value
from warplift.ir.ops import Cases
from warplift.ir.types import GLOBAL, I8, I64, PARAM, SHARED
from warplift.spirv.enums import Decoration, ExecutionMode, ExecutionModel
from warplift.targets.spirv.compile import Program, Variant, translate
from warplift.targets.spirv.instructions import EMITTERS, InstructionWriter
from warplift.targets.spirv.signature import UNTYPED

_ROW_WORDS = 4096  # an instruction holds at most 65,535 operands


def to_spirv(modules: Sequence[Module]) -> bytes:
    writer = SpirvWriter()
    for module in modules:
        writer.add(module)
    return writer.binary()


class SpirvWriter:
    def __init__(self) -> None:
        self._module = spirv.Module.opencl()
        self._variables: dict[Global, spirv.Value] = {}

    def add(self, module: Module) -> None:
        """Adds a self-contained kernel, with its own parameters, that runs with any block shape."""
        try:
            if pointing := [variable.name for variable in module.globals() if variable.pointers]:
                raise UnsupportedError(f"SPIR-V cannot hold the pointers in {pointing[0]}")
            program = translate(module, Variant())
        except UnsupportedError as reason:
            raise UnsupportedError(f"{module.kernel.name}: {reason}") from None
        _KernelWriter(self._module, self._variables).write(program, None, ())

    def add_for_launch(self, program: Program, arrays: Collection[int]) -> None:
        """`arrays` are the offsets of the array parameters. Each variable is one more pointer."""
        _KernelWriter(self._module, self._variables).write(program, arrays, program.variables)

    def binary(self) -> bytes:
        return self._module.binary()


class _KernelWriter(InstructionWriter):
    def __init__(self, module: spirv.Module, variables: dict[Global, spirv.Value]) -> None:
        super().__init__(module)
        self.variables = variables

    def write(
        self, program: Program, arrays: Collection[int] | None, passed: Sequence[Global]
    ) -> None:
        kernel = program.kernel
        # With no size of its own, shared memory comes from the launch.
        dynamic = [g for g in program.globals if g.space == "shared" and not g.size]
        passed = [*passed, *dynamic] if arrays is None else passed
        types = [self.parameter_type(argument, arrays) for argument in kernel.arguments]
        types += [self.type(SHARED if g.space == "shared" else GLOBAL) for g in passed]
        function = self.module.function(kernel.name, self.module.type_void(), *types)
        blocks = {block: function.block() for block in kernel.blocks}
        self.block = blocks[kernel.blocks[0]]
        leaves = [*kernel.arguments, *(variable.address for variable in passed)]
        for leaf, parameter in zip(leaves, function.parameters):
            self.ids[leaf] = self.receive(leaf, parameter)
            if leaf.op is ops.ARGUMENT and leaf.type.kind == "int" and not leaf.slot.known:
                parameter.named(UNTYPED)
        for variable in program.globals:
            if variable.address not in self.ids:
                pointer = self.define(variable, function)
                self.ids[variable.address] = self.recast(pointer, self.type(variable.address.type))
        self.write_body(kernel, blocks)
        modes = [ExecutionMode.ContractionOff]
        if program.sub_group_size:
            modes.append(ExecutionMode.SubgroupSize(program.sub_group_size))
        self.module.entry_point(ExecutionModel.Kernel, function, *modes)

    def parameter_type(self, argument: Value, arrays: Collection[int] | None) -> spirv.Type:
        if arrays is not None and argument.slot.offset in arrays:
            return self.type(GLOBAL)
        if argument.type is PARAM:
            data = self.module.type_array(self.type(I8), argument.slot.size)
            return self.pointer_to(self.module.type_struct(data), "param")
        return self.type(argument.type) if arrays is None else self.in_memory(argument.type)

    def receive(self, leaf: Value, parameter: spirv.Value) -> spirv.Value:
        if leaf.type is PARAM and parameter.type is self.type(GLOBAL):  # a struct of one pointer
            address = self.recast(parameter, self.type(I64))
            parameter = self.block.function.variable(self.pointer_to(self.type(I64), "param"))
            self.block.store(parameter, address)
        elif leaf.type is PARAM:
            by_value = spirv.enums.FunctionParameterAttribute.ByVal
            parameter.decorated(Decoration.FuncParamAttr(by_value))
        return self.recast(parameter, self.type(leaf.type))

    def define(self, variable: Global, function: spirv.Function) -> spirv.Value:
        if variable not in self.variables:
            module, word, words = self.module, self.type(I64), max(-(-variable.size // 8), 1)
            rows, width = -(-words // _ROW_WORDS), min(words, _ROW_WORDS)
            initialised = any(variable.data)
            type = module.type_array(word, width if initialised else words)
            type = module.type_array(type, rows) if initialised else type
            pointer = self.pointer_to(type, variable.space)
            if variable.space in ("local", "shared"):
                made = (function if variable.space == "local" else module).variable(pointer)
            elif initialised:
                data = variable.data.ljust(8 * rows * width, b"\0")
                value = module.constant(type, list(struct.iter_unpack(f"<{width}Q", data)))
                made = module.variable(pointer, value)
            else:
                made = module.variable(pointer, module.constant_null(type))
            self.variables[variable] = made.named(variable.name).decorated(Decoration.Alignment(16))
        return self.variables[variable]

    def write_body(self, kernel: Function, blocks: dict[Block, spirv.Block]) -> None:
        for value in kernel.values():
            is_addressed = value.op is ops.ELEMENT or value.op in ops.GUARDED
            self.passed_on.update(value.args[is_addressed:])
        phis = {}
        for block, self.block in blocks.items():
            for phi in block.phis:
                self.ids[phi] = phis[phi] = self.block.phi(self.type(phi.type))
            for value in block.body[:-1]:
                if (result := EMITTERS[value.op](self, value)) is not None:
                    self.ids[value] = result
            self.terminate(block.terminator, [blocks[successor] for successor in block.succs])
        for block in blocks:
            for phi in block.phis:
                for arg, source in zip(phi.args, block.preds):
                    phis[phi].add(self.id(arg), blocks[source])

    def terminate(self, end: Value, targets: list[spirv.Block]) -> None:
        if end.op is ops.EXIT:
            self.block.return_()
        elif end.op is ops.JUMP:
            self.block.branch(*targets)
        elif end.op is ops.BRANCH:
            self.block.branch_conditional(self.id(end.args[0]), targets[0], targets[1])
        else:
            cases = ((case, targets[index]) for case, index in end.attr_as(Cases))
            self.block.switch(self.id(end.args[0]), targets[0], *cases)
