"""Empty, cut, damaged and unrelated files, and a disassembler that fails."""

import gzip
import os
import struct
import subprocess
import sys

import pytest
import zstandard

import warplift
from tests.binary import fuzzing
from tests.binary.samples import as_dll, as_object, assembled, fatbin, printed, ptx, run
from tests.support.sweeps import sweep
from warplift.binary.names import demangle

MEMORY_CAP = 400 << 20


def assert_one_message(outcome, message):
    status, out, err = outcome
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (bytes(5000), "is not a cubin"),
        (bytes(range(256)) * 20, "is not a cubin"),
        (b"MZ is how this note starts\n", "is not a cubin"),
        (gzip.compress(b"kernels", mtime=0), "unpack it"),
        (".version 8.0\n".encode("utf-16"), "save it as UTF-8"),
        (b".version 8.0\n.tar", "damaged or cut PTX"),
        (b"\x03\x02\x23\x07" + bytes(16), "is SPIR-V, which is not lifted"),
        (b"!<thin>\n", "thin archive"),
        (b"!<arch>\n", "does not contain device code"),
        (b"\x7fELF\x02\x01", "damaged or cut"),
        (b"\x50\xed\x55\xba\x01\x00", "damaged or cut"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unrelated_file_is_named_for_what_it_is(command, tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    assert_one_message(command("lift", "file"), message)


def test_only_a_regular_file_is_opened(command, tmp_path):
    os.mkfifo("pipe")
    os.symlink("loop", "loop")
    messages = {"pipe": "not a regular file", tmp_path: "directory", "loop": "symbolic links"}
    for path, message in messages.items():
        assert_one_message(command("ls", path), message)
        assert_one_message(command("spirv", "dis", path), message)


def test_a_text_beyond_the_limit_is_not_read(command):
    with open("huge", "wb") as file:
        file.write(b"// a comment\n" * 1000)
        file.truncate(1 << 30)
    assert_one_message(command("ls", "huge"), "which is the limit")


def test_pointers_that_nest_too_deeply_are_refused():
    links = range(1, 600)
    text = ".version 8.0\n.target sm_75\n.address_size 64\n.global .u64 v0;\n"
    text += "".join(f".global .u64 v{n} = generic(v{n - 1});\n" for n in links)
    text += f".entry k() {{ .reg .u64 a; ld.u64 a, [v{links[-1]}]; st.u64 [a], 0; }}"
    module = warplift.load(assembled("75", text=text))
    with pytest.raises(warplift.UnsupportedError, match="nest too deeply"):
        module["k"].llvm()
    with pytest.raises(warplift.UnsupportedError, match="too long"):
        module.variables[f"v{links[-1]}"]


@pytest.mark.parametrize("kind", ["cubin", "fatbin", "object", "archive", "dll"])
def test_a_file_that_is_cut_anywhere_gets_a_message(command, tmp_path, kind):
    path = assembled("90a")
    if kind != "cubin":
        path = fatbin(tmp_path / "fatbin", {"90a": path}, "-compress-all")
    if kind in ("object", "archive", "dll"):
        path = (as_dll if kind == "dll" else as_object)(tmp_path / "host.x", path.read_bytes())
    if kind == "archive":
        run("ar", "qc", tmp_path / "host.a", path)
        path = tmp_path / "host.a"
    data = path.read_bytes()
    for tenths in range(1, 9):
        (tmp_path / "cut").write_bytes(data[: len(data) * tenths // 10])
        assert_one_message(command("ls", "cut"), "damaged or cut")


@pytest.mark.parametrize(
    ("claimed", "message"),
    [(4096, "does not expand"), (500 << 20, "more than memory allows"), (2 << 30, "the limit is")],
)
def test_a_member_that_expands_to_gigabytes_is_refused_in_little_memory(tmp_path, claimed, message):
    compressor = zstandard.ZstdCompressor(level=1).compressobj()
    packed = b"".join(compressor.compress(bytes(1 << 20)) for _ in range(1024)) + compressor.flush()
    entry = struct.pack(
        "<HHIQI8xI8xQ8xQ", 2, 0x101, 64, len(packed), len(packed), 90, 0x8011, claimed
    )
    header = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry + packed))
    (tmp_path / "bomb").write_bytes(header + entry + packed)
    limits = "prlimit", f"--as={MEMORY_CAP}", "--cpu=20"
    words = [*limits, sys.executable, "-m", "warplift", "ls", tmp_path / "bomb"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert_one_message((done.returncode, done.stdout, done.stderr), message)


def test_a_name_that_would_spell_out_to_gigabytes_is_outlined():
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    levels = "".join(f"S0_IS{digit}_S{digit}_E" for digit in digits[1:])
    assert demangle(f"_Z1fI4pairIiiE{levels[:33]}Evv").count("int") == 2 + 4 + 8 + 16
    assert demangle(f"_Z1fI4pairIiiE{levels}Evv") == "f<...>(...)"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("kill -SEGV $$", "nvdisasm crashed (Segmentation fault)"),
        ("exec sleep 60", "did not finish in 1 s"),
        ("true", "nvdisasm lists no code"),
        ("echo 'nvdisasm fatal : Illegal instruction' >&2; exit 1", "read it: Illegal instruction"),
    ],
)
def test_a_failure_of_nvdisasm_gets_a_message(command, tmp_path, monkeypatch, script, message):
    tool = tmp_path / "failing"
    tool.write_text(f"#!/bin/sh\n{script}\n")
    tool.chmod(0o755)
    monkeypatch.setenv("WARPLIFT_NVDISASM_TIMEOUT", "1")
    status, out, err = command("lift", assembled("90a"), "--nvdisasm", tool)
    assert (status, out) == (2, "")
    assert err.count(message) == 1


def test_instructions_that_nvdisasm_cannot_decode_get_a_message(command, tmp_path):
    path = assembled("90a")
    first = printed("nvdisasm", "-c", "-hex", path).split("/* 0x")[1][:16]
    (tmp_path / "bad").write_bytes(
        path.read_bytes().replace(bytes.fromhex(first)[::-1], b"\xff" * 8)
    )
    status, _, err = command("lift", "bad")
    assert status == 2
    assert "nvdisasm" in err


def test_a_missing_nvdisasm_is_named(command):
    status, _, err = command("lift", assembled("90a"), "--nvdisasm", "no such tool")
    assert status == 2
    assert "no such tool, which is named as nvdisasm, is not a program" in err


@pytest.mark.parametrize("name", [b"s\x1b[Hy", b"s\n\r\x07y", b"s\xc2\x9b\xffy", b"../.y"])
def test_a_name_is_only_ever_text(command, tmp_path, name):
    (tmp_path / "odd").write_bytes(assembled("90a").read_bytes().replace(b"saxpy", name))
    table = command("ls", "odd")[1]
    assert len(table.split("\n")) == len(command("ls", assembled("90a"))[1].split("\n"))
    shown = [table, command("ls", "odd", "--json")[1]]
    for options in (["--sources", "--explain"], ["--to", "ir", "--sources"], ["--to", "ptx"]):
        shown += command("lift", "odd", "-k", "*y", *options)[1:]
    with pytest.raises(warplift.InputError) as error:
        warplift.load("odd")["missing"]
    for text in (*shown, str(error.value)):
        assert text.replace("\n", "").replace("\t", "").isprintable()


def test_a_source_name_in_ptx_is_only_ever_text(command, tmp_path):
    text = ptx("-lineinfo").read_text().replace("in.cu", "in\x1b[H.cu")
    status, out, _ = command(
        "lift", assembled(90, "-lineinfo", text=text), "-k", "saxpy", "--sources"
    )
    assert status == 0
    assert "\x1b" not in out


@pytest.mark.parametrize("target", fuzzing.QUICK_TARGETS)
@pytest.mark.parametrize("first", sweep([0], [30]))
def test_mutated_inputs_get_a_result_or_a_message(target, first):
    outcomes = [fuzzing.attempt(target, seed) for seed in range(first, first + 30)]
    assert any(outcomes) or target == "names"
