"""Textures and surfaces from NumPy arrays. `tests/execution/` checks what kernels make of them."""

import copy
import gc
import pickle
import sys

import numpy as np
import pytest

import warplift
from tests.shim.running import run
from tests.support.toolchain import ROOT, cubin
from warplift import Surface, Texture
from warplift.cli import main

SOURCE = (ROOT / "examples" / "resample.cu").read_text()
FLOATS, BYTES = np.zeros((4, 4), np.float32), np.zeros((4, 4), np.uint8)


@pytest.fixture(scope="module")
def binary():
    return cubin(SOURCE)


@pytest.fixture(scope="module")
def resampled(binary):
    kernel = warplift.load(binary)["resample"]

    def launch(texture):
        kernel.launch(1, 4, texture, Surface(out := np.zeros((1, 4), np.float32)))
        return out[0].tolist()

    return launch


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (np.zeros(4), {}, "cannot hold float64"),
        (FLOATS.T, {}, "in C order"),
        (FLOATS, {"channels": 3}, "1, 2 or 4 channels"),
        (FLOATS, {"channels": 2}, r"\(4, 4\), not \(.*width, 2\)"),
        (FLOATS[:0], {}, r"the shape \(0, 4\)"),
        (FLOATS[0], {"layered": True}, r"not \(layers, \[height,\] width\)"),
        (np.zeros((6, 2, 3), "f4"), {"cube": True}, r"not \(6, width, width\)"),
        (np.zeros(131_073, "u1"), {}, "larger than a GPU allows"),
        ([], {}, "no levels"),
        ([FLOATS, FLOATS], {}, r"level 1 must be float32 of the shape \(2, 2\)"),
        ([FLOATS] * 4, {}, "at most 3 levels"),
        (FLOATS, {"filter": "cubic"}, "must be point or linear"),
        (FLOATS, {"address": "wrap"}, "need normalized_coordinates"),
        (FLOATS, {"border": "red"}, "must be a number"),
        (FLOATS, {"normalized_reads": True}, "integers of 8 or 16 bits"),
        (BYTES, {"filter": "linear"}, "cannot be filtered"),
        (BYTES, {"border": 0.5}, "a value of uint8, not 0.5"),
        (BYTES, {"border": -1}, "a value of uint8, not -1"),
        (BYTES.astype("u4"), {"border": 0x7F80_0001}, "signalling NaN"),
        (BYTES, {"srgb": True}, "with normalized_reads"),
        (FLOATS[0], {"linear_memory": True, "filter": "linear"}, "fetched by index"),
    ],
)
def test_a_bad_texture_is_explained(array, options, message):
    with pytest.raises(warplift.InputError, match=message):
        Texture(array, **options)


def test_a_surface_must_be_writable():
    with pytest.raises(warplift.InputError, match="read-only"):
        Surface(np.frombuffer(bytes(4), np.uint8))


def test_a_texture_is_its_array_and_a_deep_copy_is_not(resampled):
    texture = Texture(image := np.array([[0, 10]], np.float32), filter="linear")
    copies = [copy.deepcopy(texture), pickle.loads(pickle.dumps(texture))]
    image[0, 1] = 20
    assert resampled(texture) == [0, 10, 20, 20]
    assert [resampled(each) for each in copies] == [[0, 5, 10, 10]] * 2


def test_a_handle_lasts_as_long_as_its_texture(resampled):
    texture = Texture(FLOATS + 3)
    handle = np.uint64(texture.handle)
    assert resampled(handle) == [3] * 4
    del texture
    gc.collect()
    with pytest.raises(warplift.KernelFault, match="texture"):
        resampled(handle)


def test_compare_takes_them(binary, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", FLOATS + 1), np.save("half.npy", FLOATS[:2, :2]), np.save("out.npy", FLOATS)
    files = str(binary), str(cubin(SOURCE.replace("write(", "write(-")))
    start = ["compare", *files, "-k", "resample", "--grid", "4", "--block", "4"]
    main([*start, "texture:in.npy+half.npy,filter=linear", "surface:out.npy"])
    assert "out.npy[0, 0] is 1.0 from" in capsys.readouterr().out
    assert main([*start, "texture:in.npy,filtre=linear", "surface:out.npy"]) == 2
    assert "'filtre' is not an option" in capsys.readouterr().err
    assert main([*start, "texture:in.npy,layered=no", "surface:out.npy"]) == 2
    assert "layered must be true or false, not 'no'" in capsys.readouterr().err


ON_CUDA = """
import sys, numpy as np, warplift
kernel, image = warplift.load(sys.argv[1])["resample"], np.float32([[0, 10, 30], [1, 2, 3]])
for given, is_linear in ((image, False), (image, True), ([image, image[:1, :1]], False)):
    texture = warplift.Texture(given, filter="linear", linear_memory=is_linear)
    kernel.launch(2, 2, texture, warplift.Surface(out := np.zeros((2, 2), "f4")), device="cuda")
    print(*out.ravel())
"""


@pytest.mark.every_arch
def test_the_cuda_device_copies_them(binary):
    """The mipmap's coordinates are normalised, so all but the first are beyond its edges."""
    done = run(sys.executable, "-c", ON_CUDA, binary)
    assert done.stdout == "0.0 5.0 1.0 1.5\n" * 2 + "6.0 16.5 2.0 3.0\n", done.stderr
