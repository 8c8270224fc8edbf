"""Builds the programs in `programs/`, and runs them under `warplift exec`."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from tests.support.toolchain import CUDA, INSTALL_TOOLS, TOOLS, build, nvcc

PROGRAMS = Path(__file__).with_name("programs")
CUDA_12 = TOOLS.parent / "targets" / "x86_64-linux"
EXEC = [sys.executable, "-m", "warplift", "exec"]
SECONDS = 200


def source(name):
    return (PROGRAMS / "cases.h").read_text() + "#line 1\n" + (PROGRAMS / f"{name}.cu").read_text()


def case_names(name):
    return re.findall(r"(?m)^CASE\(([a-z]\w*)\)", source(name))


@cache
def program(name, *flags, release=13):
    return link_program(source(name), *flags, release=release)


def link_program(text, *flags, release=13):
    """Linked with NVIDIA's own runtime, which is also on its search path, as a user's would be."""
    folder = CUDA / "lib" if release == 13 else CUDA_12 / "lib"
    linking = ["-cudart", "none", "-L", folder, f"-l:libcudart.so.{release}"]
    linking += ["-Xlinker", f"--disable-new-dtags,-rpath={folder},--unresolved-symbols=ignore-all"]
    flags = [*(flags or ["-gencode", "arch=compute_75,code=sm_80"]), "-w", *linking]
    if release == 13:
        return nvcc(text, *flags, suffix=".exe")
    if not CUDA_12.exists():
        pytest.skip(f"no CUDA 12: {INSTALL_TOOLS}")
    command = [TOOLS / "nvcc", "-std=c++17", "-I", CUDA_12 / "include", *flags]
    return build(text, ".cu", command, ".exe")


def run(*words, timeout=SECONDS, **options):
    command = [*EXEC, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)


def outcomes(done):
    """By case. One that is missing had its program end first."""
    return dict(line.split(": ", 1) for line in done.stdout.splitlines() if ": " in line)
