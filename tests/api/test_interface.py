"""Finding kernels, passing arguments and reading variables, from Python."""

import array
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warplift
from tests.support.toolchain import cubin, ptxas

VIEW = np.dtype([("data", "u8"), ("length", "i4")], align=True)


def ramp(dtype=np.float32):
    return np.arange(32, dtype=dtype)


@pytest.mark.parametrize(
    "name",
    ["_ZN4math4fillEPff", "math::fill(float*, float)", "math::fill", "fill", "fill(float*, float)"],
)
def test_a_kernel_is_found_by_any_of_its_names(sample, name):
    assert sample[name].name == "_ZN4math4fillEPff"


def test_an_ambiguous_name_lists_the_choices(sample):
    with pytest.raises(warplift.InputError, match=r"(?s)2 kernels.*scale<(int|double)>"):
        sample["scale"]
    assert sample["math::scale<int>"].demangled == "void math::scale<int>(int*, int)"


def test_outer_namespaces_may_be_left_out_and_a_full_name_wins():
    symbols = ["_Z1fIiEvv", "_ZN1a1b1fIiEEvv", "_ZN1a1b1fIN1c1dEEEvv"]
    entries = "".join(f".entry {symbol}() {{ ret; }}" for symbol in symbols)
    module = warplift.load(f".version 8.0\n.target sm_80\n.address_size 64\n{entries}".encode())
    assert [module[name].name for name in ("f<int>", "b::f<int>", "f<c::d>")] == symbols


@pytest.mark.parametrize("name", ["math::scale<int>(int*,int)", "math::scale< int >(int *, int)"])
def test_spaces_in_a_declaration_do_not_matter(sample, name):
    assert sample[name] is sample["math::scale<int>"]


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_load_takes_a_files_bytes(sample_path, kind):
    module = warplift.load(kind(sample_path.read_bytes()))
    module["math::scale<int>"].launch(1, 32, values := ramp(np.int32), 2)
    assert_array_equal(values, 2 * ramp())


def test_text_is_loaded_as_bytes_and_is_no_path(sample):
    text = sample["saxpy"].ptx()
    assert "saxpy" in warplift.load(text.encode())
    assert "k" in warplift.load(b"return { k = function(x) x[1] = 1 end }")
    for given in (text, ".version 8.0\n.target sm_80\n"):
        with pytest.raises(warplift.InputError, match=r"^.{0,100} looks like text, not a path"):
            warplift.load(given)
    with pytest.raises(warplift.InputError, match="path or its bytes, not a list"):
        warplift.load([text])


def test_an_unknown_name_gets_a_suggestion(sample):
    with pytest.raises(warplift.InputError, match="no kernel named 'saxpi'; it has saxpy"):
        sample["saxpi"]


def test_parameters_have_their_declared_layout_and_types(sample):
    found = [(param.offset, param.size, str(param.type)) for param in sample["saxpy"].params]
    assert found == [(0, 4, "i32"), (4, 4, "f32"), (8, 8, "ptr<f32>"), (16, 8, "ptr<f32>")]


@pytest.mark.parametrize(
    ("kernel", "dtype", "factor"),
    [
        ("math::scale<double>", np.float64, 3),
        ("math::scale<double>", np.float64, 0.1),
        ("math::scale<int>", np.int32, -3),
        ("math::scale<int>", np.int32, 4.0),
        ("math::scale<int>", np.int32, np.uint32(5)),
    ],
)
def test_python_numbers_take_the_parameters_type(sample, kernel, dtype, factor):
    values = ramp(dtype)
    sample[kernel].launch(1, 32, values, factor)
    assert_array_equal(values, ramp(dtype) * factor)


def test_a_float_that_the_code_only_copies_is_passed_as_a_float(sample):
    values = ramp()
    sample["fill"].launch(1, 32, values, 2.5)
    assert_array_equal(values, 2.5)


def test_results_land_in_any_buffer(sample):
    values = array.array("i", range(32))
    sample["math::scale<int>"].launch(1, 32, values, 2)
    assert list(values) == list(range(0, 64, 2))


class Tensor:
    """Shares its memory only through DLPack."""

    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


class OlderTensor:
    """As from a library that knows only the protocol before 1.0."""

    def __init__(self, values):
        self.values = values

    def __dlpack__(self, stream=None):
        return self.values.__dlpack__()


@pytest.mark.parametrize("kind", [Tensor, OlderTensor])
def test_results_land_in_a_tensor_with_dlpack(sample, kind):
    sample["math::scale<int>"].launch(1, 32, kind(values := ramp(np.int32)), 2)
    assert_array_equal(values, 2 * ramp())


def test_a_read_only_tensor_stays_so(sample):
    with pytest.raises(warplift.KernelFault, match="read-only"):
        sample["math::scale<int>"].launch(1, 32, Tensor(np.frombuffer(bytes(128), "i4")), 2)


def test_a_pointer_in_a_struct_must_be_listed_as_reachable(sample):
    values = ramp()
    view = np.array((values.ctypes.data, 32), VIEW)[()]
    with pytest.raises(warplift.KernelFault, match="out-of-bounds load"):
        sample["negate"].launch(1, 32, view)
    sample["negate"].launch(1, 32, view, reachable=[values])
    assert_array_equal(values, -ramp())
    sample["negate"].launch(1, 32, view, checked=False)
    assert_array_equal(values, ramp())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((32, 1.0, ramp()), "saxpy: it takes 4 arguments, not 3"),
        ((2.5, 1.0, ramp(), ramp()), "argument 1 is 2.5, but .* integer"),
        ((2**32, 1.0, ramp(), ramp()), "does not fit in 32 bits"),
        ((32, 1e39, ramp(), ramp()), "too large for f32"),
        ((32, np.float64(1), ramp(), ramp()), "argument 2 is a numpy.float64 of 8 bytes"),
        ((ramp(), 1.0, ramp(), ramp()), "argument 1 is an array"),
        ((32, 1.0, [1.0], ramp()), "argument 3 is a list"),
        ((32, 1.0, ramp()[::2], ramp()), "argument 3 is not contiguous"),
        ((32, 1.0, ramp(">f4"), ramp()), "big-endian"),
        ((32, 1.0, np.zeros(8, [("xyzw", ">f4", 4)]), ramp()), "big-endian"),
        ((32, 1.0, ramp(object), ramp()), "Python objects"),
    ],
)
def test_a_wrong_argument_is_named(sample, arguments, message):
    with pytest.raises(warplift.InputError, match=message):
        sample["saxpy"].launch(1, 32, *arguments)


@pytest.mark.parametrize(
    ("grid", "block", "options", "message"),
    [
        (0, 1, {}, "grid.x must be an integer from 1"),
        (1.5, 1, {}, "grid.x must be an integer"),
        ((1, 65536), 1, {}, "grid.y"),
        (1, (1, 1, 1, 1), {}, "up to three"),
        (1, (16, 8), {}, "at most 64 threads, not 128"),
        (1, 1, {"shared_bytes": -1}, "shared_bytes"),
        (1, 1, {"timeout": 0}, "timeout"),
        (1, 1, {"device": "tpu"}, "no device named 'tpu'"),
    ],
)
def test_a_wrong_launch_is_named(sample, grid, block, options, message):
    with pytest.raises(warplift.InputError, match=message):
        sample["poke"].launch(grid, block, ramp(), 0, **options)


def test_variables_can_be_read_and_written_between_launches(sample_path):
    module = warplift.load(sample_path)
    total, weights = (module.variables[name].view(np.int32) for name in ("total", "weights"))
    module["weigh"].launch(1, 4)
    assert total == 110
    weights[:] = 1000
    module["weigh"].launch(2, 4)
    assert total == 8110
    assert "missing" not in module.variables
    with pytest.raises(warplift.InputError, match="no variable named 'missing'"):
        module.variables["missing"]


def test_launches_from_several_threads_keep_apart(sample):
    def scaled(factor):
        values = ramp(np.int32)
        sample["math::scale<int>"].launch(1, 32, values, factor)
        return values

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(scaled, range(40))), np.outer(range(40), range(32)))


def test_a_refused_kernel_is_named_and_the_others_still_run(partly_liftable):
    module, out = warplift.load(partly_liftable), np.zeros(1, np.int32)
    for use in (module["unknowable"].llvm, module.llvm):
        with pytest.raises(warplift.UnsupportedError, match=r"unknowable: .* 0x0\w+ `.*0x13c"):
            use()
    module["plain"].launch(1, 1, out)
    assert out == 7


def test_a_constant_that_points_to_another_survives_recompiling():
    source = """
    __constant__ int primes[4] = {2, 3, 5, 7};
    __constant__ const int *odd_primes = primes + 1;
    extern "C" __global__ void fetch(int *out) { out[threadIdx.x] = odd_primes[threadIdx.x]; }
    """
    original = warplift.load(cubin(source))
    for module in (original, warplift.load(ptxas(original.ptx()))):
        module["fetch"].launch(1, 3, out := np.zeros(3, np.int32))
        assert_array_equal(out, [3, 5, 7])
