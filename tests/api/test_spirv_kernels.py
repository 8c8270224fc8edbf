"""SPIR-V as an input: from clang and llvm-spirv, as assembly, and from `lift --to spirv`."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warplift
from tests.spirv import khronos
from tests.support.toolchain import cubin
from warplift import InputError, UnsupportedError
from warplift.cli import main

RECORD = np.dtype(
    {"names": list("abc"), "formats": ["i1", "f8", "3i4"], "offsets": [0, 8, 16], "itemsize": 32}
)
FLOATS, INTS = np.zeros(16, np.float32), np.zeros(16, np.int32)
ASSEMBLY = """; no header, so no version
OpCapability Addresses
OpCapability Kernel
{}
OpMemoryModel Physical64 OpenCL
OpEntryPoint Kernel %k "k"
%void = OpTypeVoid
%int = OpTypeInt 32 0
%ints = OpTypePointer CrossWorkgroup %int
%type = OpTypeFunction %void %ints %int
%k = OpFunction %void None %type
%out = OpFunctionParameter %ints
%n = OpFunctionParameter %int
%start = OpLabel
%square = OpIMul %int %n %n
OpStore %out %square
OpReturn
OpFunctionEnd
"""


@pytest.fixture(scope="module")
def module():
    return warplift.load(khronos.produced("launched.cl", "-O1", "-g"))


def test_parameters_have_their_declared_types(module):
    types = {k.name: [p.type for p in k.params] for k in module if k.name != "sample"}
    assert types == {
        "scale": ["ptr<f32>", "ptr<f32>", "f32", "i32"],
        "reverse": ["ptr<i32>", "local<i32>", "local<i32>"],
        "unpack": ["{i8, [7 x i8], f64, i32, i32, i32, [4 x i8]}", "{f32, f32}", "i16", "ptr<f64>"],
    }
    assert (module["reverse"].block, module["reverse"].shared_bytes) == ((8, 2, 1), 64)


def test_it_runs_on_opencl_by_default(opencl, module):
    x = np.arange(8, dtype=np.float32)
    module["scale"].launch(2, 4, x, np.ones(6, np.float32), 2, 6)
    assert_array_equal(x, np.arange(8) + 12 * (np.arange(8) < 6))


def test_local_memory_has_the_size_given(opencl, module):
    values = np.arange(16, dtype=np.int32)
    module["reverse"].launch(1, (8, 2), values, 64, 64)
    module["reverse"].launch(1, (8, 2), values, 64, shared_bytes=64)
    assert_array_equal(values, 9 * np.arange(16))


@pytest.mark.parametrize("misalignment", [0, 1])
def test_structs_and_vectors_go_by_value(opencl, module, misalignment):
    room = np.ones(12)
    out = room[-room.ctypes.data % 32 // 8 + misalignment :][:4]
    record = (3, 0.5, (4, 5, 6))
    record = np.array(record, RECORD)[()] if misalignment else record
    module["unpack"].launch(1, 1, record, (7, 8), -9, out)
    assert_array_equal(out, [4.5, 7, 9, -8])


@pytest.mark.parametrize(
    ("name", "block", "args", "options", "error", "message"),
    [
        ("scale", 1, (FLOATS,), {}, InputError, "takes 4 arguments, not 1"),
        ("scale", 1, (INTS, FLOATS, 1, 1), {}, InputError, "holds int32, but .* points to f32"),
        ("scale", 1, (8, FLOATS, 1, 1), {}, InputError, "argument 1 is 8, but .* a pointer"),
        ("scale", 1, (FLOATS, FLOATS, 1, 1.0), {}, InputError, "is 1.0, but .* an i32"),
        ("scale", 1, (FLOATS, FLOATS, np.int32(1), 1), {}, InputError, "numpy.int32, but .* f32"),
        ("scale", 1, (FLOATS, FLOATS, 1, 2**32), {}, InputError, "does not fit in 32 bits"),
        ("scale", 1, (FLOATS, FLOATS, 1, 1), {"shared_bytes": 4}, InputError, "is for a last"),
        ("scale", 1, (FLOATS, FLOATS, 1, 1), {"device": "cpu"}, UnsupportedError, "only on"),
        ("reverse", 16, (INTS, 64, 64), {}, InputError, r"requires a block of \(8, 2, 1\)"),
        ("reverse", (8, 2), (INTS, 64), {}, InputError, "give its size in bytes"),
        ("reverse", (8, 2), (INTS, INTS, 64), {}, InputError, "argument 2 is local memory"),
        ("reverse", (8, 2), (INTS, 64, 1 << 40), {}, UnsupportedError, "bytes of local memory"),
        ("unpack", 1, (np.zeros((), RECORD)[()], FLOATS, 1, None), {}, InputError, "not a pointer"),
        ("unpack", 1, ((1, 2), (1, 2), 1, None), {}, InputError, "2 values, and the parameter 5"),
        ("sample", 1, (FLOATS, INTS), {}, UnsupportedError, "no launch can pass: image"),
    ],
)
def test_a_bad_launch_is_refused(opencl, module, name, block, args, options, error, message):
    with pytest.raises(error, match=message):
        module[name].launch(1, block, *args, **options)


def test_it_is_not_lifted(module):
    for ask in (module["scale"].llvm, module["scale"].ptx, module.llvm):
        with pytest.raises(UnsupportedError, match="is SPIR-V, which is not lifted"):
            ask()


def test_what_is_no_kernel_is_named():
    text = ASSEMBLY.format("")
    for data, message in {
        khronos.produced("particles.comp", "--target-env", "vulkan1.1"): "a GLCompute shader",
        khronos.spirv_as(text)[:-8]: "is not valid SPIR-V",
        text.replace("OpIMul", "OpFMul").encode(): "is not valid SPIR-V: .*OpFMul",
        text.replace("OpIMul", "OpTimes").encode(): "line 15, column 11",
    }.items():
        with pytest.raises(InputError, match=message):
            warplift.load(data)["k"]


def test_the_drivers_failure_is_an_error(opencl):
    kernel = warplift.load(ASSEMBLY.format('OpExtension "SPV_NO_such_thing"').encode())["k"]
    with pytest.raises(UnsupportedError, match="did not compile it"):
        kernel.launch(1, 1, INTS, 1)


def test_the_commands_take_assembly(opencl, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.spvasm").write_text(ASSEMBLY.format(""))
    assert main(["ls", "k.spvasm", "--json"]) == 0
    (listed,) = json.loads(capsys.readouterr().out)["kernels"]
    assert (listed["name"], listed["parameter_bytes"]) == ("k", 12)
    np.save("out.npy", INTS)
    assert main(["run", "k.spvasm", "-k", "k", "--grid=1", "--block=1", "out.npy", "12"]) == 0
    assert np.load("out.out.npy")[0] == 144


def test_lifted_spirv_runs_with_the_kernels_own_arguments(opencl):
    source = """struct View { float *data; int length; };
    extern "C" __global__ void k(View view, float last) {
        auto [x, n] = view;
        extern __shared__ float kept[];
        kept[threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        x[threadIdx.x] = threadIdx.x < n ? kept[n - 1 - threadIdx.x] : last;
    }"""
    kernel, x = warplift.load(warplift.load(cubin(source)).spirv())["k"], np.arange(4, dtype="f4")
    kernel.launch(1, 4, (x, np.int32(3)), np.float32(0.5), shared_bytes=16)
    assert_array_equal(x, [2, 1, 0, 0.5])
    with pytest.raises(InputError, match="only the parameter's size is known"):
        kernel.launch(1, 4, (x, np.int32(3)), 2, shared_bytes=16)
    with pytest.raises(InputError, match="each number as a NumPy scalar"):
        kernel.launch(1, 4, (x, 3), np.float32(2), shared_bytes=16)
