"""Typed arrays outside kernels: their elements, and their bulk transfers, against NumPy."""

import io
import re
import resource

import numpy as np
import pytest

from tests.luahost.running import HERE, failure_of, run
from warplift.luahost.program import Program

TYPES = {f"{kind}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)}
TYPES |= {"f16": "f2", "f32": "f4", "f64": "f8", "boolean": "?"}
NESTED = np.dtype([("id", "u1"), ("at", "f4", (2,)), ("rest", [("on", "?"), ("n", "i8")])])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_floats_are_rounded_as_numpy_rounds_them(tmp_path):
    halves = np.arange(1 << 16, dtype="u2").view("f2")
    finite = np.sort(halves[np.isfinite(halves)]).astype("f8")
    ties = np.append((finite[1:] + finite[:-1]) / 2, [65520, -65520, 1e300, 5e-324, -0.0])
    values = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [np.nan]])
    np.save("values.npy", values)
    np.save("halves.npy", halves)
    run(
        tmp_path,
        """
        local function copy(from, type, to)
          local source = gpu.load(from)
          local target = gpu.array(type, #source)
          for i, x in ipairs(source) do target[i] = x end
          gpu.save(to, target)
        end
        copy("values.npy", "f16", "f2.npy")
        copy("values.npy", "f32", "f4.npy")
        copy("halves.npy", "f64", "f8.npy")""",
    )
    for name, source in {"f2": values, "f4": values, "f8": halves}.items():
        with np.errstate(all="ignore"):
            found, expected = np.load(f"{name}.npy"), source.astype(name)
        np.testing.assert_array_equal(found, expected, strict=True)
        np.testing.assert_array_equal(np.signbit(found), np.signbit(expected))


def test_elements_take_only_what_fits():
    assert Program(HERE / "elements.lua", "cpu").run([]) is None


def test_arrays_go_in_and_out_unchanged(tmp_path):
    noise = np.random.default_rng(0).integers(1, 100, (2, 3, 4))
    arrays = {name: noise.astype(code) for name, code in TYPES.items()}
    arrays |= {"empty": np.zeros((2, 0), "f4"), "nested": noise[0].astype(NESTED)}
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)
        array.tofile(f"{name}.raw")
    run(
        tmp_path,
        f"for name in ('{' '.join(arrays)}'):gmatch('%S+') do"
        """
          local a = gpu.load(name .. ".npy")
          gpu.save(name .. ".out.npy", gpu.array(a, #a[1] > 0 and a:totable() or a))
          gpu.fromfile(a, name .. ".raw"):tofile(name .. ".out.raw")
          assert(a:tobytes() == io.open(name .. ".raw"):read("a"))
          assert(gpu.frombytes(a, a[2]:tobytes()):tobytes() == a[2]:tobytes())
        end""",
    )
    for name, array in arrays.items():
        np.testing.assert_array_equal(np.load(f"{name}.out.npy"), array, strict=True)
        assert (tmp_path / f"{name}.out.raw").read_bytes() == array.tobytes()


def test_big_endian_and_fortran_order_files_are_converted(tmp_path):
    grid = np.arange(6).reshape(2, 3)
    padded = np.dtype([("a", "u1"), ("b", ">i4", (2,))], align=True)
    for name, dtype in {"numbers": ">f4", "columns": "i2", "records": padded}.items():
        np.save(f"{name}.npy", grid.astype(dtype, order="C" if name == "numbers" else "F"))
    run(
        tmp_path,
        """
        same(gpu.load("numbers.npy"):tobytes(), string.pack("<ffffff", 0, 1, 2, 3, 4, 5))
        same(gpu.load("columns.npy"):totable(), { { 0, 1, 2 }, { 3, 4, 5 } })
        same(gpu.load("records.npy")[2][1]:tobytes(), string.pack("<!4Bi4i4", 3, 3, 3))""",
    )


def test_raw_bytes_are_as_string_pack_has_them(tmp_path):
    run(
        tmp_path,
        """
        local file = io.open("image", "w+b")
        file:write("head\\n")
        gpu.array("i16", { { 1, -2 }, { 3, 4 } }):tofile(file)
        file:write("\\0\\7\\1")
        file:seek("set")
        same(file:read("a"), "head\\n" .. string.pack("<i2i2i2i2", 1, -2, 3, 4) .. "\\0\\7\\1")
        file:seek("set", 5)
        same(gpu.fromfile("i16", file, 2, 2):totable(), { { 1, -2 }, { 3, 4 } })
        same(gpu.fromfile("boolean", file):tobytes(), "\\0\\1\\1")
        fails("has 0 bytes, but u8%[1%] takes 1", gpu.fromfile, "u8", file, 1)
        local records = gpu.frombytes({ y = "f32", x = "u8" }, string.pack("<!4Bf", 7, 0.5))
        same(records:totable(), { { x = 7, y = 0.5 } })
        fails("has 5 bytes, but each f32 takes 4", gpu.frombytes, "f32", "12345")
        fails("has 5 bytes, but u8%[2%]%[2%] takes 4", gpu.frombytes, "u8", "12345", 2, 2)
        fails("cannot write", records.tofile, records, io.open("image"))
        file:close()
        fails("open file", records.tofile, records, file)""",
    )


def _npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


BAD_FILES = {
    "is not a .npy file": b"P5 1 1 255 x",
    "not a whole .npy file.*read all": _npy(np.ones(9))[:-1],
    "not a whole .npy file.*header": _npy(np.ones(9))[:30],
    "not a whole .npy file.*Object": _npy(np.array([None])),
    "holds complex128": _npy(np.ones(2, complex)),
    "holds .*S3": _npy(np.ones(2, [("a", "f4"), ("b", "S3")])),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_file_that_is_no_array_is_refused(message, tmp_path):
    (tmp_path / "bad.npy").write_bytes(BAD_FILES[message])
    assert re.search(f"main.lua:1: bad.npy.* {message}", failure_of(tmp_path, "gpu.load 'bad.npy'"))


@pytest.mark.parametrize("call", ["gpu.save('old', big)", "big:tofile('old')"])
def test_a_failed_write_keeps_the_old_file(call, tmp_path):
    (tmp_path / "old").write_text("precious")
    (tmp_path / "main.lua").write_text(
        f"gpu = require 'warplift'; big = gpu.array('u8', 9999); {call}"
    )
    program, limits = (
        Program(tmp_path / "main.lua", "cpu"),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        failure = program.run([])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot write old: File too large" in failure
    assert (tmp_path / "old").read_text() == "precious"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["main.lua", "old"]
