"""Modules from the builder, judged by `spirv-val`."""

import re
import runpy
import struct
from pathlib import Path

import numpy as np
import pytest

from tests.spirv import khronos
from warplift import InputError, spirv
from warplift.spirv import enums, tables
from warplift.spirv.builder.results import RULES
from warplift.spirv.decoder import decode
from warplift.spirv.enums import (
    BuiltIn,
    Decoration,
    ExecutionMode,
    ExecutionModel,
    MemoryAccess,
    MemorySemantics,
    Scope,
    StorageClass,
)
from warplift.spirv.generated.grammar import GRAMMAR
from warplift.spirv.generator.methods import HANDWRITTEN
from warplift.spirv.generator.spelling import attribute_name, snake_case


def checked(binary: bytes, *options: str) -> str:
    """The text of a module that both validators accept."""
    assert khronos.spirv_val(binary, *options) == ""
    spirv.validate(binary)
    return khronos.spirv_dis(binary, "--no-indent")


def declared(text: str) -> set[str]:
    return set(re.findall(r'^Op(?:Capability |Extension ")(\w+)', text, re.MULTILINE))


class Kernel:
    """An OpenCL module with one kernel, whose first block is open."""

    def __init__(self, version=None):
        self.module = module = spirv.Module.opencl(version)
        self.u32, self.f32 = module.type_int(32), module.type_float(32)
        self.one = module.constant(self.u32, 1)
        self.function = module.function("main", module.type_void(), self.pointer(self.u32))
        module.entry_point(ExecutionModel.Kernel, self.function)
        (self.out,), self.block = self.function.parameters, self.function.block()

    def pointer(self, type):
        return self.module.type_pointer(StorageClass.CrossWorkgroup, type)

    def finish(self, block=None) -> str:
        (block or self.block).return_()
        return checked(self.module.binary())


@pytest.fixture
def kernel():
    return Kernel()


def test_the_example_adds_vectors():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/spirv_vector_add.py"))
    text = checked(example["vector_add"](), "--target-env", "opencl1.2")
    assert declared(text) == {"Kernel", "Addresses", "Int64"}
    assert 'OpEntryPoint Kernel %vector_add "vector_add" %gl_GlobalInvocationID' in text


@pytest.mark.parametrize(
    ("version", "environment", "extensions", "interface"),
    [
        (None, "vulkan1.0", {"SPV_KHR_storage_buffer_storage_class", "SPV_KHR_16bit_storage"}, 1),
        ((1, 5), "vulkan1.2", set(), 2),
    ],
)
def test_a_vulkan_shader(version, environment, extensions, interface):
    module = spirv.Module.vulkan(version)
    u32, f16 = module.type_int(32), module.type_float(16)
    halves = module.type_struct(module.type_runtime_array(f16, stride=2), offsets=[0], block=True)
    pointer = module.type_pointer(StorageClass.StorageBuffer, halves)
    buffer, _ = (
        module.variable(pointer).decorated(Decoration.DescriptorSet(0), Decoration.Binding(n))
        for n in range(2)
    )
    position = module.built_in(BuiltIn.GlobalInvocationId, module.type_vector(u32, 3))
    with module.function("main", module.type_void()) as main:
        entry, merge, inside = main.block(), main.block(), main.block()
        index = entry.composite_extract(entry.load(position), 0)
        in_range = entry.u_less_than(index, entry.array_length(u32, buffer, 0))
        entry.selection_merge(merge, enums.SelectionControl.NONE)
        entry.branch_conditional(in_range, inside, merge)
        element = inside.access_chain(buffer, module.constant(u32, 0), index)
        inside.store(element, inside.glsl_std_450.sqrt(f16, inside.load(element)))
        inside.branch(merge)
        merge.return_()
    module.entry_point(ExecutionModel.GLCompute, main, ExecutionMode.LocalSize(64, 1, 1))
    text = checked(module.binary(), "--target-env", environment)
    assert declared(text) == {"Shader", "Float16", "StorageBuffer16BitAccess", *extensions}
    assert re.search(r'OpEntryPoint.*"main"(.*)', text)[1].count("%") == interface


def test_types_and_constants_are_declared_once(kernel):
    module, u32, f32 = kernel.module, kernel.u32, kernel.f32
    assert module.type_int(32) is u32 and module.type_array(f32, 1) is module.type_array(
        f32, kernel.one
    )
    assert (
        module.type_struct(u32) is module.type_struct(u32) is not module.type_struct(u32, name="S")
    )
    assert module.constant(u32, -1) is module.constant_bits(u32, 0xFFFFFFFF)
    assert module.constant(f32, 0.0) is not module.constant(f32, -0.0)
    assert module.constant(f32, float("nan")) is module.constant_bits(f32, 0x7FC00000)
    pair = module.type_vector(f32, 2)
    assert module.constant(pair, [1, 2.0]) is module.constant(pair, (module.constant(f32, 1), 2))
    assert module.spec_constant(u32, 1) is not module.spec_constant(u32, 1)
    text = kernel.finish()
    assert text.count("OpTypeInt") == text.count("OpTypeArray") == 1


@pytest.mark.parametrize("type", [np.float16, np.float32, np.float64])
def test_float_constants_round_as_numpy_rounds(type):
    module, size = spirv.Module.opencl(), np.dtype(type).itemsize
    values = [0.1, -0.0, 1e-7, 2049.0, 2051.0, 1e-46, -65504.0, float("-inf"), float("nan")]
    for value in values:
        bits = int.from_bytes(type(value).tobytes(), "little")
        float_type = module.type_float(8 * size)
        assert module.constant(float_type, value) is module.constant_bits(float_type, bits)


def test_a_loop_with_forward_references_and_blocks_made_out_of_order(kernel):
    module, function, entry = kernel.module, kernel.function, kernel.block
    done, latch, head = function.block("done"), function.block("latch"), function.block("head")
    entry.branch(head)
    following = module.forward(kernel.u32).named("following")
    count = head.phi(kernel.u32, (kernel.one, entry), (following, latch))
    head.branch(latch)
    total = head.phi(kernel.u32).add(kernel.one, entry)
    following.bind(latch.i_add(count, kernel.one))
    total.add(latch.i_mul(total, following), latch)
    latch.branch_conditional(latch.u_less_than(following, latch.load(kernel.out)), head, done)
    slot = function.variable(module.type_pointer(StorageClass.Function, kernel.u32))
    done.store(slot, total)
    assert re.findall(r"%([a-z]+) = OpLabel", kernel.finish(done)) == ["head", "latch", "done"]


def test_calls_reach_later_and_imported_functions_and_their_built_ins(kernel):
    module, u32 = kernel.module, kernel.u32
    later, outside = module.function("later", u32), module.imported_function("outside", u32, u32)
    kernel.block.store(kernel.out, kernel.block.function_call(later))
    module.built_in(BuiltIn.SubgroupSize, u32).named("unused")
    with later.block() as block:
        dimensions = block.load(module.built_in(BuiltIn.WorkDim, u32))
        block.return_value(block.function_call(outside, dimensions))
    text = kernel.finish()
    assert 'OpEntryPoint Kernel %main "main" %WorkDim\n' in text and "Linkage" in declared(text)


def test_a_recursive_struct(kernel):
    link = kernel.module.type_forward_pointer(StorageClass.CrossWorkgroup)
    node = kernel.module.type_struct(kernel.u32, link)
    link.point_to(node)
    assert kernel.pointer(node) is link
    first = kernel.block.bitcast(link, kernel.out)
    assert kernel.block.load(kernel.block.access_chain(first, kernel.one)).type is link
    kernel.finish()


def test_operands_with_parameters_and_wide_literals(kernel):
    module, block = kernel.module, kernel.block
    u64, f32 = module.type_int(64), kernel.f32
    word = block.load(kernel.out, MemoryAccess.Aligned(4) | MemoryAccess.Volatile)
    real = block.convert_u_to_f(f32, word).decorated(
        Decoration.FPRoundingMode(enums.FPRoundingMode.RTZ)
    )
    block.opencl_std.fma(f32, real, real, real)
    size = module.spec_constant(kernel.u32, 2).decorated(Decoration.SpecId(0))
    module.type_array(f32, module.spec_constant_op(kernel.u32, enums.Op.IAdd, size, size))
    other = kernel.function.block("other")
    block.switch(block.u_convert(u64, word), other, (1 << 40, other), (-1, other))
    text = kernel.finish(other)
    for expected in (
        "Volatile|Aligned 4",
        "FPRoundingMode RTZ",
        " fma ",
        "OpSpecConstantOp %uint IAdd",
    ):
        assert expected in text
    assert f"%other {1 << 40} %other {(1 << 64) - 1} %other" in text


def atomic_add(kernel, type, method):
    pointer = kernel.block.bitcast(kernel.pointer(type), kernel.out)
    method(pointer, Scope.Device, MemorySemantics.Relaxed, kernel.module.constant(type, 1))


@pytest.mark.parametrize(
    ("use", "version", "needs"),
    [
        (lambda k: None, "1.0", ""),
        (lambda k: k.module.type_vector(k.module.type_int(8), 16), "1.0", "Int8 Vector16"),
        (lambda k: k.module.type_pointer(StorageClass.Generic, k.u32), "1.0", "GenericPointer"),
        (
            lambda k: atomic_add(k, k.module.type_int(64), k.block.atomic_i_add),
            "1.0",
            "Int64 Int64Atomics",
        ),
        (
            lambda k: atomic_add(k, k.module.type_float(64), k.block.atomic_f_add_ext),
            "1.0",
            "Float64 AtomicFloat64AddEXT SPV_EXT_shader_atomic_float_add",
        ),
        (
            lambda k: k.block.group_non_uniform_shuffle(Scope.Subgroup, k.one, k.one),
            "1.3",
            "GroupNonUniformShuffle",
        ),
        (
            lambda k: k.block.i_add(k.one, k.one).decorated(Decoration.NoSignedWrap),
            "1.0",
            "SPV_KHR_no_integer_wrap_decoration",
        ),
        (
            lambda k: k.block.ext_inst(k.module.type_void(), "NonSemantic.Acme", 1, k.one),
            "1.0",
            "SPV_KHR_non_semantic_info",
        ),
        (
            lambda k: k.module.capability(enums.Capability.SubgroupDispatch),
            "1.1",
            "SubgroupDispatch",
        ),
    ],
)
def test_capabilities_extensions_and_the_version_follow_from_use(kernel, use, version, needs):
    use(kernel)
    text = kernel.finish()
    assert declared(text) == {"Kernel", "Addresses", *needs.split()}
    assert f"; Version: {version}\n" in text


def test_a_long_source_is_cut_between_characters(kernel):
    source = "a" + "€" * 200_000
    kernel.module.source_text(enums.SourceLanguage.OpenCL_C, 120, "long.cl", source)
    pieces = re.findall(r'^OpSource.* "(.*)"$', kernel.finish(), re.MULTILINE)
    assert len(pieces) == 3 and "".join(pieces) == source


def test_a_module_can_be_written_and_then_added_to(kernel):
    before = kernel.finish()
    assert checked(kernel.module.binary()) == before
    kernel.module.type_int(16)
    assert declared(checked(kernel.module.binary())) - declared(before) == {"Int16"}


def written(kernel):
    kernel.block.return_()
    kernel.module.binary()


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda k: k.module.binary(), "has no terminator"),
        (lambda k: (k.block.return_(), k.block.nop()), "has ended already"),
        (lambda k: k.block.i_add(k.one, "1"), "expected a value"),
        (lambda k: k.block.i_add(k.one, Kernel().one), "another module"),
        (lambda k: k.block.bitcast(k.one, k.one), "expected a type"),
        (lambda k: k.block.load(k.one), "expected a typed pointer"),
        (lambda k: k.block.load(k.out, Scope.Device), "a member of MemoryAccess"),
        (lambda k: k.block.composite_extract(k.one, k.one), "expected a number"),
        (lambda k: k.module.constant(k.u32, 1 << 32), "does not fit"),
        (lambda k: k.module.constant(k.u32, 1.5), "is not a"),
        (lambda k: k.module.constant(k.f32, 1e39), "too large"),
        (lambda k: k.module.constant(k.module.type_vector(k.f32, 2), [1]), "cannot have 1 parts"),
        (lambda k: k.one.named("a\0b"), "NUL"),
        (lambda k: k.module.forward(k.f32).bind(k.one), "cannot be a"),
        (lambda k: (k.block.not_(k.module.forward(k.u32)), written(k)), "is not bound"),
        (lambda k: (k.module.function("empty", k.u32), written(k)), "empty has no block"),
        (lambda k: (k.one.named("x" * 300_000), written(k)), "at most 65,535"),
        (lambda k: (k.block.group_non_uniform_elect(k.u32, k.one), written(k)), "needs SPIR-V 1.3"),
        (lambda k: spirv.Module.opencl((2, 0)), "no 2.0"),
    ],
)
def test_a_mistake_is_named(mistake, cause):
    with pytest.raises(InputError, match=cause):
        mistake(Kernel((1, 2)))


def arguments(operands, value):
    """Some argument for each operand, and the words that they should give."""
    given, expected = [], []
    for operand in operands:
        kind = tables.KINDS[operand.kind]
        if kind.category == "Composite":
            pair, encoded = arguments([operand._replace(kind=b) for b in kind.bases], value)
            argument = tuple(pair)
        elif kind.enumerants:
            plain = next(e for e in kind.enumerants if not e.parameters)
            enum = getattr(enums, kind.name)
            argument = enum.of(plain.value) if hasattr(enum, "of") else enum(plain.value)
            encoded = [plain.value]
        elif kind.name == "LiteralString":
            argument, encoded = "abc", struct.unpack("<I", b"abc\0")
        else:
            argument = value if kind.category == "Id" else len(given) + 16
            encoded = [int(argument)]
        given.append(argument)
        expected += encoded
    return given, expected


def test_every_instruction_has_a_method_that_writes_its_operands_in_order():
    core = [(None, i) for i in GRAMMAR.instructions if i.name not in HANDWRITTEN]
    for extended, instruction in core + [(s, i) for s in GRAMMAR.sets for i in s.instructions]:
        kernel = Kernel()
        name = snake_case(instruction.name if extended else instruction.name[2:])
        scope = kernel.block if hasattr(kernel.block, name) else kernel.module
        scope = getattr(kernel.block, attribute_name(extended.name)) if extended else scope
        given, expected = arguments(instruction.inputs, kernel.one)
        if not extended and instruction.name in RULES:
            getattr(scope, name)(*given, result_type=kernel.u32)
        else:
            getattr(scope, name)(*[kernel.u32] * bool(extended or instruction.has_type), *given)
        if not kernel.block.terminated:
            kernel.block.return_()
        found = [
            words[5 if extended else 1 + instruction.has_type + instruction.has_result :]
            for _, shape, words in decode(kernel.module.binary())[1]
            if (shape.inner or shape.instruction) is instruction
        ]
        assert expected in found, instruction.name
