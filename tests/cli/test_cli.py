"""The `warplift` command: what it prints, what it writes, and its exit status."""

import json
import os
import subprocess
import sys
from importlib.metadata import version

import llvmlite.binding as llvm
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.toolchain import nvcc, ptxas
from warplift.cli import main

TWO_EDITIONS = """
__global__ void first(int *out) { *out = 1; }
#if !defined __CUDA_ARCH__ || __CUDA_ARCH__ < 900
__global__ void second(float *out) { *out *= 2; }
#endif
"""


@pytest.fixture
def warplift(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*words):
        return main([str(word) for word in words]), *capsys.readouterr()

    return call


@pytest.fixture(scope="module")
def fatbin():
    targets = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in (80, 90)]
    return nvcc(TWO_EDITIONS, *targets, "-fatbin", suffix=".fatbin")


@pytest.fixture
def saxpy(sample_path, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(1000, dtype=np.float32))
    np.save(tmp_path / "y.npy", np.ones(1000, np.float32))
    return "run", sample_path, "-k", "saxpy", "--grid", 4, "--block", 256


def test_ls_shows_architectures_and_demangled_names(warplift, fatbin):
    status, out, _ = warplift("ls", fatbin)
    assert status == 0
    assert "code for sm_80, sm_90" in out
    assert [line.split()[-2:] for line in out.splitlines()[-2:]] == [
        ["sm_90", "first(int*)"],
        ["sm_80", "second(float*)"],
    ]


def test_ls_json_has_the_declared_sizes(warplift, sample_path):
    kernels = {
        k["name"]: k for k in json.loads(warplift("ls", sample_path, "--json")[1])["kernels"]
    }
    assert kernels["poke_shared"]["shared_bytes"] == 64 * 4
    assert kernels["poke_stack"]["local_bytes"] == 64 * 4
    assert kernels["negate"]["parameters"] == [{"offset": 0, "size": 16}]


def test_lift_writes_only_the_module_to_standard_output(warplift, sample_path):
    status, out, err = warplift("lift", sample_path, "-k", "*scale*", "--sources")
    module = llvm.parse_assembly(out)
    assert (status, err) == (0, "Lifted 2 of 2 kernels.\n")
    assert sum(not function.is_declaration for function in module.functions) == 2
    assert any("fmul double" in line and "DMUL" in line for line in out.splitlines())


def test_lift_explains_each_parameter_in_comments(warplift, sample_path):
    status, out, _ = warplift("lift", sample_path, "-k", "saxpy", "--explain")
    reasons = out[out.index("; p1: f32") : out.index("; p2: ptr<f32>")]
    assert status == 0
    assert "FFMA" in reasons
    assert llvm.parse_assembly(out).get_function("saxpy")


def test_lift_gives_a_file_for_each_cubin_and_says_which_code_it_took(warplift, fatbin, tmp_path):
    status, _, err = warplift("lift", fatbin, "-o", "out", "-j", 2)
    assert status == 0
    assert "newest code for each kernel: sm_90, sm_80" in err
    assert len([llvm.parse_assembly(f.read_text()) for f in tmp_path.glob("out/*.ll")]) == 2


def test_lift_to_ptx_for_another_gpu(warplift, sample_path, tmp_path):
    assert warplift("lift", sample_path, "--target-arch", "sm_120", "-o", "new.ptx")[0] == 0
    assert ptxas((tmp_path / "new.ptx").read_text(), 120).exists()


def test_a_refusal_gives_status_1_and_the_rest_is_written(warplift, partly_liftable, tmp_path):
    status, out, err = warplift("lift", partly_liftable, "--report", "report.json")
    assert status == 1
    assert "@plain" in out and "@unknowable" not in out
    assert "unknowable" in err and "c[0x0][0x13c]" in err
    report = {k["name"]: k for k in json.loads((tmp_path / "report.json").read_text())["kernels"]}
    assert (report["plain"]["status"], report["plain"]["casts"]) == ("lifted", 0)
    assert report["unknowable"]["status"] == "refused"
    assert "c[0x0][0x13c]" in report["unknowable"]["reason"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name a folder"),
        (["-k", "third"], "no kernel that matches 'third'"),
        (["--without", "magic"], "no pass named 'magic'"),
        (["--target-arch", "sm_1"], "sm_1"),
        (["--arch", "sm_90", "-o", "/dev/null/x.ll"], "cannot write"),
    ],
)
def test_a_wrong_lift_gives_status_2(warplift, fatbin, words, message):
    status, out, err = warplift("lift", fatbin, *words)
    assert (status, out) == (2, "")
    assert message in err


def test_lift_does_not_overwrite_its_input(warplift, sample_path, tmp_path):
    (tmp_path / "in").write_bytes(sample_path.read_bytes())
    assert warplift("lift", "in", "-o", "./in")[0] == 2
    assert (tmp_path / "in").read_bytes() == sample_path.read_bytes()


def test_a_name_reaches_the_terminal_and_the_ir_as_text(warplift, sample_path, tmp_path):
    (tmp_path / "odd").write_bytes(sample_path.read_bytes().replace(b"saxpy", b"s\x1b[Hy"))
    assert r"s\x1b[Hy" in warplift("ls", "odd")[1]
    status, out, _ = warplift("lift", "odd", "-k", "s*Hy")
    assert status == 0
    assert llvm.parse_assembly(out).get_function("s\x1b[Hy")


@pytest.mark.parametrize(
    ("word", "factor"), [("2.5", 2.5), ("-5e-1", -0.5), ("3:f32", 3), ("-3:f32", -3)]
)
def test_run_says_where_the_results_are_and_keeps_the_inputs(warplift, saxpy, word, factor):
    status, out, _ = warplift(*saxpy, 1000, word, "x.npy", "y.npy")
    assert status == 0
    assert out.startswith("y.out.npy: [") and "x.out" not in out
    assert_array_equal(np.load("y.out.npy"), factor * np.arange(1000) + 1)
    assert_array_equal(np.load("y.npy"), 1)


def test_run_in_place_keeps_a_private_file_private(warplift, saxpy):
    os.chmod("y.npy", 0o600)
    assert warplift(*saxpy, 1000, 2, "--in-place", "y.npy", "./y.npy")[0] == 0
    assert_array_equal(np.load("y.npy"), 3)
    assert os.stat("y.npy").st_mode & 0o777 == 0o600


def test_an_earlier_result_is_set_aside_when_its_array_does_not_change(warplift, saxpy):
    for factor, kept in ((2, "y.out.npy.old"), (3, "y.out.npy.old2")):
        warplift(*saxpy, 1000, factor, "x.npy", "y.npy")
        status, _, err = warplift(*saxpy, 0, factor, "x.npy", "y.npy")
        assert status == 0 and kept in err
        assert not os.path.exists("y.out.npy")
        assert_array_equal(np.load(kept), factor * np.arange(1000) + 1)


def test_two_dashes_end_the_options(warplift, saxpy):
    os.rename("x.npy", "-x.npy")
    assert warplift(*saxpy, "--", 1000, -2, "-x.npy", "y.npy")[0] == 0
    assert_array_equal(np.load("y.out.npy"), 1 - 2 * np.arange(1000))


def test_an_array_whose_header_is_damaged_gets_a_message(warplift, saxpy, tmp_path):
    path = tmp_path / "x.npy"
    path.write_bytes(path.read_bytes().replace(b"}", b"("))
    status, _, err = warplift(*saxpy, 1000, 2, "x.npy", "y.npy")
    assert status == 2
    assert "x.npy is not a whole .npy file" in err


def test_results_never_land_on_another_input(warplift, saxpy, tmp_path):
    (tmp_path / "x.npy").rename("y.out.npy")
    assert warplift(*saxpy, 1000, 2, "y.out.npy", "y.npy")[1].startswith("y.out2.npy")
    assert_array_equal(np.load("y.out.npy"), np.arange(1000))


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([1000, 2, "x.npy"], 2, "takes 4 arguments"),
        ([1000, 2, "x.npy", "z.npy"], 2, "z.npy is not a number, nor a file"),
        ([1000, 2, "x.npy", __file__], 2, "is not a whole .npy file"),
        (["300:i8", 2, "x.npy", "y.npy"], 2, "300 does not fit i8"),
        ([1000, "1e39:f32", "x.npy", "y.npy"], 2, "1e39 does not fit f32"),
        ([1000, "2:float", "x.npy", "y.npy"], 2, "'float' is not a type; there are"),
        ([2.5, 2, "x.npy", "y.npy"], 2, "2.5:f32 on the command line"),
        ([1001, 2, "x.npy", "y.npy"], 1, "out-of-bounds load at byte 4000"),
    ],
)
def test_a_bad_run_gets_one_message_and_writes_nothing(
    warplift, saxpy, tmp_path, words, status, message
):
    found, out, err = warplift(*saxpy, "--arch", "sm_90", *words)
    assert (found, out, err.count("\n")) == (status, "", 1)
    assert message in err
    assert not list(tmp_path.glob("*.out*"))


def program(*words, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.run([sys.executable, "-m", "warplift", *words], **options)


def test_the_program_gives_no_traceback():
    done = program("ls", __file__)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_the_version():
    assert program("--version").stdout == f"warplift {version('warplift')}\n"


def test_a_full_disk_gets_a_message(sample_path):
    with open("/dev/full", "w") as full:
        done = program("ls", sample_path, stdout=full)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left" in done.stderr


def test_a_terminal_that_lacks_a_letter_gets_its_number(sample_path, tmp_path):
    (tmp_path / "café").write_bytes(sample_path.read_bytes())
    done = program("ls", tmp_path / "café", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0
    assert r"caf\xe9" in done.stdout


def test_ctrl_c_ends_a_command_that_is_stuck_in_native_code():
    script = """
import ctypes, os, signal, sys, threading
from warplift.cli import ls, main
def stuck(options):
    lock, mutex = ctypes.CDLL(None).pthread_mutex_lock, ctypes.create_string_buffer(64)
    lock(mutex)
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    lock(mutex)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job has none
ls.run = stuck
sys.exit(main(["ls", "file"]))
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 130
