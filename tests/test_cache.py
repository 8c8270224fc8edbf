"""The disk cache."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import warplift
from tests.support.started import started
from tests.support.toolchain import TYPED, cubin, nvcc
from warplift import cache
from warplift.api.explain import explain
from warplift.ir.text import show
from warplift.ir.verify import verify
from warplift.runtime import devices
from warplift.runtime.cpu.compiled import Compiled
from warplift.runtime.cpu.launcher import CpuKernel


@pytest.fixture(autouse=True)
def _no_entries(empty_cache):
    """The first use in a process makes an entry, for the version."""
    cache.read(())
    shutil.rmtree(empty_cache, ignore_errors=True)


def noise(seed, size=10_000):
    return random.Random(seed).randbytes(size)


def entries(folder):
    return sorted(folder.glob("*.entry"))


def test_a_result_is_made_once():
    assert cache.remember(("a", 1), lambda: b"first") == b"first"
    assert cache.remember(("a", 1), lambda: b"second") == b"first"
    assert cache.remember(("empty",), bytes) == cache.read(("empty",)) == b""


def test_keys_that_read_alike_differ():
    keys = [("ab",), ("a", "b"), (("a", "b"),), (b"ab",), (1,), ("1",), (b"1",), (True,), (None,)]
    for key in keys:
        cache.write(key, repr(key).encode())
    assert [cache.read(key) for key in keys] == [repr(key).encode() for key in keys]


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-1], lambda b: b + b"x", lambda b: b[:99] + b"xx" + b[101:]],
)
def test_a_damaged_entry_is_a_miss_and_is_mended(empty_cache, damage):
    cache.write(("key",), noise(1))
    (entry,) = entries(empty_cache)
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.read(("key",)) is None
    assert cache.remember(("key",), lambda: b"new") == cache.read(("key",)) == b"new"


def test_an_entry_under_the_wrong_name_is_a_miss(empty_cache):
    cache.write((1,), b"one")
    cache.write((2,), b"two")
    shutil.copy(*entries(empty_cache))
    assert (cache.read((1,)), cache.read((2,))) in [(b"one", None), (None, b"two")]


def test_the_limit_evicts_the_least_recently_used_and_nothing_else(empty_cache, monkeypatch):
    monkeypatch.setenv("WARPLIFT_CACHE_SIZE", "100K")
    empty_cache.mkdir()
    (empty_cache / "notes.txt").write_bytes(noise(0))
    cache.write(("favourite",), noise(0))
    for number in range(40):
        for entry in entries(empty_cache):  # a second passes
            os.utime(entry, (0, entry.stat().st_mtime - 1))
        assert cache.read(("favourite",))
        cache.write((number,), noise(number))
        assert sum(entry.stat().st_size for entry in entries(empty_cache)) <= 100 << 10
    cache.write(("too large",), noise(0, 200_000))
    assert cache.read((39,)) == noise(39)
    assert cache.read((0,)) is cache.read(("too large",)) is None
    assert (empty_cache / "notes.txt").exists()


def test_a_wrong_limit_is_named(monkeypatch):
    monkeypatch.setenv("WARPLIFT_CACHE_SIZE", "plenty")
    with pytest.raises(warplift.InputError, match="WARPLIFT_CACHE_SIZE is 'plenty'"):
        cache.write(("key",), b"")


def test_a_folder_that_cannot_be_written_is_no_error(empty_cache):
    empty_cache.write_text("a file")
    assert cache.remember(("key",), lambda: b"made") == b"made"


def test_turned_off_it_neither_reads_nor_writes(empty_cache, monkeypatch):
    cache.write(("key",), b"old")
    with cache.turned_off(), cache.turned_off(False):
        assert cache.remember(("key",), lambda: b"new") == b"new"
    with monkeypatch.context() as patch:
        patch.setenv("WARPLIFT_NO_CACHE", "1")
        assert cache.remember(("key",), lambda: b"new") == b"new"
    assert cache.read(("key",)) == b"old"


def test_the_default_folder(monkeypatch):
    monkeypatch.delenv("WARPLIFT_CACHE_DIR")
    monkeypatch.setenv("HOME", "/home/user")
    monkeypatch.setenv("XDG_CACHE_HOME", "/var/cache")
    assert cache.folder() == Path("/var/cache/warplift")
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    assert cache.folder() == Path("/home/user/.cache/warplift")


def test_a_change_to_the_source_is_a_new_version(tmp_path):
    package = tmp_path / "warplift"
    package.mkdir()
    (package / "__init__.py").write_text("one = 1")
    for name in ("cache.py", "errors.py"):
        shutil.copy(Path(warplift.__file__).with_name(name), package)

    def remembered(word, *made_by):
        script = f"from warplift import cache; print(cache.remember((), lambda: {word}, {made_by}))"
        command = [sys.executable, "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    assert remembered(b"first") == remembered(b"second") == "b'first'"
    assert remembered(b"own", "errors.py") == "b'own'"
    (package / "__init__.py").write_text("one = 2")
    assert remembered(b"third") == "b'third'"
    assert remembered(b"fourth", "errors.py") == "b'own'"
    (package / "errors.py").write_text("InputError = ValueError")
    assert remembered(b"fifth", "errors.py") == "b'fifth'"


def test_processes_share_it_while_they_evict(empty_cache, monkeypatch):
    monkeypatch.setenv("WARPLIFT_CACHE_SIZE", "100K")
    script = """if True:
        import random
        from warplift import cache
        for number in random.choices(range(12), k=200):
            data = random.Random(number).randbytes(10_000)
            assert cache.remember((number,), lambda: data) == data
    """
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert not list(empty_cache.glob("*.partial"))


VARIABLES = """
__constant__ int step[2];
__device__ int total, *where = &total;
__device__ __noinline__ int twice(int x) { return 2 * x; }
extern "C" __global__ void advance() { *where += twice(step[1]); }
extern "C" __global__ void report(float *out) {
  __shared__ int tile[4];
  tile[threadIdx.x] = total; __syncthreads();
  *out = tile[step[0]] + 0.5f;
}
"""


def test_a_second_lift_starts_nothing(tmp_path, empty_cache):
    def lift(name, *flags):
        return started("lift", cubin(VARIABLES), "-o", tmp_path / name, *flags)

    assert lift("first.ptx", "--no-cache") == {"nvdisasm": 1, "passes": 2, "llvm": 1}
    assert not empty_cache.exists()
    assert lift("other.ll") == {"nvdisasm": 1, "passes": 2}
    assert lift("second.ptx") == {"llvm": 1}
    assert lift("third.ptx") == {}
    assert len({path.read_text() for path in tmp_path.glob("*.ptx")}) == 1
    assert lift("plain.ll", "--without", "types") == {"passes": 2}
    assert lift("other.ll", "--no-cache") == {"nvdisasm": 1, "passes": 2}


def test_a_second_run_starts_nothing(sample_path, tmp_path, empty_cache):
    np.save(x := tmp_path / "x.npy", np.arange(4, dtype=np.float32))
    np.save(y := tmp_path / "y.npy", np.ones(4, np.float32))
    words = ["run", sample_path, "-k", "saxpy", "--grid", 1, "--block", 4, 4, 2, x, y, "--in-place"]
    everything = {"nvdisasm", "passes", "translation", "llvm"}
    assert started(*words).keys() == everything
    assert started(*words) == {}
    for entry in entries(empty_cache):
        entry.write_bytes(entry.read_bytes()[:-1])
    damaged = [entry.read_bytes() for entry in entries(empty_cache)]
    assert started(*words, "--no-cache").keys() == everything
    assert [entry.read_bytes() for entry in entries(empty_cache)] == damaged
    assert started(*words).keys() == everything
    assert np.load(y).tolist() == [1, 9, 17, 25]


@pytest.mark.parametrize("level", ["sass", "ptx"])
@pytest.mark.parametrize("kept", [["advance"], ["report"], ["advance", "report"]])
def test_kernels_from_the_cache_share_their_variables(kept, level):
    code = cubin(VARIABLES) if level == "sass" else nvcc(VARIABLES, "-ptx", suffix=".ptx")
    for name in kept:
        assert warplift.load(code)[name].params is not None
    module, out = warplift.load(code), np.zeros(1, np.float32)
    module.variables["step"].view(np.int32)[:] = 0, 21
    module["advance"].launch(1, 1)
    module["report"].launch(1, 1, out)
    assert (out[0], module.variables["total"].view(np.int32)[0]) == (42.5, 42)


COUNTERS = """
.version 8.0
.target sm_90
.address_size 64
.global .u32 total;
.func (.reg .u32 before) count() {
  .global .u32 other = 3;
  .global .u32 total = 10;
  atom.global.add.u32 before, [total], 1;
}
""" + "".join(
    f"""
.entry {name}(.param .u64 out) {{
  .reg .u32 x;
  .reg .u64 at;
  call (x), count, ();
  ld.param.u64 at, [out];
  st.u32 [at], x;
}}"""
    for name in ("first", "second")
)


def test_they_share_a_variable_that_a_function_declares():
    assert warplift.load(COUNTERS.encode())["second"].params
    module, out = warplift.load(COUNTERS.encode()), np.zeros(2, np.uint32)
    module["second"].launch(1, 1, out[:1])
    module["first"].launch(1, 1, out[1:])
    assert out.tolist() == [10, 11]


TWINS = """
.version 8.0
.target sm_90
.address_size 64
.global .u32 total = 10;
""" + "".join(
    f"""
.entry {name}(.param .u64 out) {{
  .reg .u32 x;
  .reg .u64 at;
  mov.u32 x, %ntid.x;
  atom.global.{operation} x, [total], x;
  ld.param.u64 at, [out];
  st.global.u32 [at], x;
}}"""
    for name, operation in (("add", "add.u32"), ("xor", "xor.b32"))
)


def test_each_kernel_and_variant_finds_its_own_translation(monkeypatch):
    monkeypatch.setattr(devices, "CpuKernel", CpuKernel)  # which other tests give no identity

    def launch_all():
        module, out = warplift.load(TWINS.encode()), np.zeros(1, np.uint32)
        module["add"].launch(1, 1, out)
        module["xor"].launch(1, 1, out)
        module["add"].launch(1, 2, out, checked=False)
        assert module.variables["total"].view(np.uint32)[0] == ((10 + 1) ^ 1) + 2 * 2
        with pytest.raises(warplift.KernelFault, match=r"out-of-bounds store.*st\.global"):
            module["add"].launch(1, 2, out[:0])

    launch_all()
    monkeypatch.setattr(Compiled, "_build", None)
    launch_all()


def test_a_lua_kernel_is_translated_again_only_if_it_differs(tmp_path):
    (script := tmp_path / "scale.lua").write_text("""
        local factors = { tonumber(arg[1]), 1 }
        local scaled = require("warplift").map(function(x) return factors[1] * x end, { 1, 2 })
        assert(scaled[2] == 2 * factors[1])""")
    assert started("lua", script, 3)["translation"] == 1
    assert started("lua", script, 5) == {}
    assert started("lua", script, 0.5)["translation"] == 1


@pytest.mark.parametrize("level", ["sass", "ptx"])
def test_a_kernel_from_the_cache_reads_as_a_new_one(level):
    path = cubin(TYPED, 90) if level == "sass" else nvcc(TYPED, "-ptx", suffix=".ptx")

    def texts():
        modules = [kernel._lifted for kernel in warplift.load(path).kernels]
        for module in modules:
            verify(module)
        return [show(module) + explain(module) for module in modules]

    assert texts() == texts()
