"""Structured code and Python numbers, judged by spirv-val and by running beside Python."""

import random
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warplift
from tests.spirv.test_builder import Kernel, checked
from warplift import InputError, spirv
from warplift.spirv.enums import BuiltIn, ExecutionMode, ExecutionModel, MemorySemantics, Scope
from warplift.spirv.enums import StorageClass as Storage

PROGRAMS, INPUTS, MASK = 16, 32, 0xFFFF
LEAPS = ("break", "continue", "return")


def statements(rng, depth, in_loop):
    """A random program over three variables, as nested tuples."""
    made = []
    for _ in range(rng.randint(0 if depth < 3 else 3, 3)):
        kind = rng.choice(["set", "set", "if", "if", "for", "while", "loop"][: 7 if depth else 2])
        arms = {"set": 0, "if": 2}.get(kind, 1)
        inner = [statements(rng, depth - 1, in_loop or kind != "if") for _ in range(arms)]
        made.append((kind, rng.randrange(3), rng.randrange(3), rng.randint(1, 5), *inner))
    if depth < 3 and rng.random() < 0.3:
        made.append((rng.choice(LEAPS[0 if in_loop else 2 :]), rng.randrange(3), 0, 0))
    return made


def as_python(program, indent=" "):
    yield f"{indent}pass"
    for kind, x, y, n, *inner in program:
        yield indent + {
            "set": f"v[{x}] = v[{x}] * 3 + v[{y}] + {n} & {MASK}",
            "if": f"if v[{x}] & {n}:",
            "for": f"for i in range({n}, -2, -2) if {y} else range(v[{x}] & 3):",
            "while": f"for _ in range({n}):",
            "loop": f"for _ in range({n}):",
            "return": f"return v[{x}]",
        }.get(kind, kind)
        if kind == "for":
            yield f"{indent} v[{y}] = v[{y}] + i & {MASK}"
        for number, arm in enumerate(inner if y else inner[:1]):
            yield from [f"{indent}else:"] * number
            yield from as_python(arm, indent + " ")


def build(b, v, program):
    for kind, x, y, n, *inner in program:
        if not b.reachable:
            return
        if kind == "set":
            v[x].set(b.bitwise_and(b.i_add(b.i_add(b.i_mul(v[x], 3), v[y]), n), MASK))
        elif kind == "if":
            with b.if_(b.i_not_equal(b.bitwise_and(v[x], n), 0)):
                build(b, v, inner[0])
            if y:
                with b.else_():
                    build(b, v, inner[1])
        elif kind == "for":
            bounds = (n, -2, -2) if y else (0, b.bitwise_and(v[x], 3))
            with b.for_range(*bounds, type=v[x].type) as i:
                v[y].set(b.bitwise_and(b.i_add(v[y], i), MASK))
                build(b, v, inner[0])
        elif kind in LEAPS:
            b.return_value(v[x]) if kind == "return" else getattr(b, f"{kind}_")()
        else:
            left = b.local(v[x].type, n)
            with b.loop() if kind == "loop" else b.while_(lambda n=left: b.s_greater_than(n, 0)):
                with b.if_(b.i_equal(left, 0)):
                    b.break_()
                left.set(b.i_sub(left, 1))
                build(b, v, inner[0])


def functions(module, programs):
    u32 = module.type_int(32)
    for number, program in enumerate(programs):
        function = module.function(f"f{number}", u32, u32)
        with function.body() as b:
            v = [b.local(u32, start) for start in (function.parameters[0], 1, 2)]
            build(b, v, program)
            if b.reachable:
                b.return_value(b.i_add(b.i_add(v[0], v[1]), v[2]))
        yield function


@pytest.fixture(scope="module")
def programs():
    return [statements(random.Random(seed), 3, False) for seed in range(PROGRAMS)]


def test_random_programs_follow_vulkans_structured_rules(programs):
    module = spirv.Module.vulkan()
    with (main := module.function("main", module.type_void())).body() as b:
        for function in functions(module, programs):
            b.function_call(function, 7)
    module.entry_point(ExecutionModel.GLCompute, main, ExecutionMode.LocalSize(1, 1, 1))
    text = checked(module.binary(), "--target-env", "vulkan1.0")
    assert "OpUnreachable" in text and "OpVariable" not in text


def test_random_programs_compute_what_python_does(opencl, programs):
    module = spirv.Module.opencl()
    u32, size = module.type_int(32), module.type_int(64)
    position = module.built_in(BuiltIn.GlobalInvocationId, module.type_vector(size, 3))
    main = module.function(
        "k", module.type_void(), module.type_pointer(Storage.CrossWorkgroup, u32)
    )
    with main.body() as b:
        index = b.u_convert(u32, b.composite_extract(b.load(position), 0))
        for number, function in enumerate(functions(module, programs)):
            place = b.ptr_access_chain(main.parameters[0], b.i_add(index, number * INPUTS))
            b.store(place, b.function_call(function, index))
    module.entry_point(ExecutionModel.Kernel, main)
    checked(module.binary(), "--target-env", "opencl1.2")
    found = np.zeros((PROGRAMS, INPUTS), np.uint32)
    warplift.load(module.binary())["k"].launch(INPUTS, 1, found)
    for program, row in zip(programs, found):
        exec("\n".join(["def f(v):", *as_python(program), " return sum(v)"]), names := {})
        assert_array_equal(row, [names["f"]([n, 1, 2]) for n in range(INPUTS)])


def test_only_a_local_that_changes_gets_a_phi():
    module = spirv.Module.opencl()
    u32 = module.type_int(32)
    function = module.function("f", u32, u32)
    with function.body() as b:
        fixed, total = b.local(u32, 5), b.local(u32, 0)
        with b.for_range(0, function.parameters[0]), b.for_range(0, fixed):
            total.set(b.i_add(total, fixed))
        b.return_value(total)
    assert checked(module.binary()).count("OpPhi") == 4  # a counter and the total, in each loop


def test_numbers_take_the_types_that_follow():
    k = Kernel()
    m, b, u64, f64 = k.module, k.block, k.module.type_int(64), k.module.type_float(64)
    pair, record = m.type_vector(k.f32, 2), m.type_struct(k.u32, f64)
    x, n, v = m.undef(k.f32), m.undef(u64), m.undef(pair)
    made = {
        r"OpFMul %float %float_2 %\d": b.f_mul(2, x),
        r"OpFAdd %float %\d+ %float_0_5": b.f_add(x, np.float32(0.5)),
        r"OpIAdd %ulong %\d+ %ulong_18446744073709551615": b.i_add(n, -1),
        r"OpISub %uint %uint_3 %uint_4": b.i_sub(3, 4, result_type=k.u32),
        r"OpULessThan %bool %\d+ %ulong_7": b.u_less_than(n, np.int8(7)),
        r"OpShiftLeftLogical %ulong %\d+ %ulong_40": b.shift_left_logical(n, 40),
        r"OpSelect %float %true %float_3 %\d": b.select(True, 3, x),
        r"OpConstantComposite %v2float %float_6 %float_6": b.f_sub(v, 6),
        r"OpConstantComposite %v2float %float_7 %float_8": b.f_sub(v, (7, 8)),
        r"OpVectorTimesScalar %v2float %\d+ %float_9": b.vector_times_scalar(v, 9),
        r"OpCompositeConstruct %\w+ %uint_5 %double_5": b.composite_construct(record, 5, 5),
        r"OpCompositeInsert %\w+ %double_6 ": b.composite_insert(6, m.undef(record), 1),
        r"OpVariable %\w+ Function %double_7": k.function.variable(
            m.type_pointer(Storage.Function, f64), 7
        ),
        r"OpPtrAccessChain %\w+ %\d+ %uint_4294967295": b.ptr_access_chain(k.out, -1),
        r"OpPtrAccessChain %\w+ %\d+ %ulong_2147483648": b.ptr_access_chain(k.out, 2**31),
        r"OpStore %\d+ %uint_9": b.store(k.out, 9),
        r"OpAtomicIAdd .* %uint_11": b.atomic_i_add(
            k.out, Scope.Device, MemorySemantics.Relaxed, 11
        ),
        r"fma %\d+ %float_10 %float_11": b.opencl_std.fma(k.f32, x, 10, 11),
        r"ldexp %\d+ %uint_12": b.opencl_std.ldexp(k.f32, x, 12),
    }
    text = k.finish()
    assert [pattern for pattern in made if not re.search(pattern, text)] == []


def leave(b, form, inside=lambda: None):
    with form:
        return inside()


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda b, n: b.i_add(1, 2), "OpIAdd: the type of 1 does not follow"),
        (lambda b, n: b.convert_s_to_f(n.type, 2), r"write module.constant\(type, 2\)"),
        (lambda b, n: b.shift_left_logical(1, n), "does not follow"),
        (lambda b, n: b.i_add(n, 256), "256 does not fit in 8 bits"),
        (lambda b, n: b.s_less_than(n, 128), "128 does not fit in 8 signed bits"),
        (lambda b, n: b.opencl_std.u_min(n.type, n, -1), "-1 does not fit in 8 unsigned bits"),
        (lambda b, n: b.i_mul(n, 2.0), "2.0 is not an integer"),
        (lambda b, n: b.i_mul(n, True), "True is not a constant of <OpTypeInt 8"),
        (lambda b, n: b.i_mul(n, [1, 2]), r"\[1, 2\] is not a constant"),
        (lambda b, n: b.f_add(b.undef(b.module.type_float(16)), 1e6), "1000000.0"),
        (lambda b, n: b.break_(), "break_ is outside any loop"),
        (lambda b, n: leave(b, b.else_()), "straight after the end of an if_"),
        (lambda b, n: leave(b, b.if_(n)), "a condition must be a <OpTypeBool"),
        (lambda b, n: leave(b, b.while_(True)), "takes a function"),
        (lambda b, n: leave(b, b.for_range(0, 3)), "pass type="),
        (lambda b, n: leave(b, b.for_range(0, n, 0)), "must not be zero"),
        (lambda b, n: leave(b, b.if_(True), lambda: b.local(n.type, 0)).get(), "has ended"),
        (lambda b, n: (leave(b, b.loop()), b.i_add(n, 1)), "nothing can follow"),
        (lambda b, n: b.local(n.type, 0).set(b.i_equal(n, n)), "a local must be"),
        (lambda b, n: None, "f can reach its end, and returns no value"),
    ],
)
def test_a_mistake_is_named(mistake, cause):
    module = spirv.Module.opencl()
    function = module.function("f", module.type_int(8), module.type_int(8))
    with pytest.raises(InputError, match=cause), function.body() as b:
        mistake(b, *function.parameters)
