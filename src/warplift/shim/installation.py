"""Puts the generated libraries in a folder, and has a command's environment lead to them."""

import os
import pickle
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from warplift import cache
from warplift.errors import InputError
from warplift.shim.native.protocol import REDIRECTOR

_VERSIONED = ("libcudart.so", "libcublas.so", "libcublasLt.so")  # each for CUDA 13 and for 12
_LIBRARIES = ("libcuda.so.1", *(f"{x}.{n}" for x in _VERSIONED for n in (13, 12)), REDIRECTOR)


@contextmanager
def libraries() -> Iterator[str]:
    """Gives their folder: in the cache, or if that cannot be used, a temporary one."""
    packed = cache.remember(("exec libraries",), _build)
    with ExitStack() as stack:
        home = cache.folder()
        folder = home and home / "exec" / cache.digest((packed,)).hex()[:16]
        if not (folder and _install(folder, pickle.loads(packed))):
            from tempfile import TemporaryDirectory

            folder = Path(stack.enter_context(TemporaryDirectory(prefix="warplift-")))
            if not _install(folder, pickle.loads(packed)):
                raise InputError("exec needs a folder that may hold code; set WARPLIFT_CACHE_DIR")
        if re.fullmatch(r"[^\s:;$]+", path := os.path.abspath(folder)):
            yield path
        else:  # the loader would take the name apart
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            yield f"/proc/{os.getpid()}/fd/{descriptor}"


def _build() -> bytes:
    from warplift.shim.native.build import build_libraries

    return pickle.dumps(build_libraries())


def _install(folder: Path, files: dict[str, bytes]) -> bool:
    """Other commands may be using them, so a file is replaced only if it is wrong, and whole."""
    files["libcuda.so"] = files["libcuda.so.1"]
    for name in _VERSIONED:
        files |= {name: files[f"{name}.13"], f"cuda12/{name}": files[f"{name}.12"]}
    try:
        for each in (folder.parent, folder, folder / "cuda12"):
            each.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.stat().st_uid != os.geteuid() or os.statvfs(folder).f_flag & os.ST_NOEXEC:
            return False
        for name, data in files.items():
            if not (path := folder / name).is_file() or path.read_bytes() != data:
                (partial := path.with_name(f"{os.urandom(8).hex()}.partial")).write_bytes(data)
                partial.replace(path)
    except OSError:
        return False
    return True


def environment(folder: str, given: Mapping[str, str]) -> dict[str, str]:
    """Preloading comes before a program's own search path, in which NVIDIA's runtime may lie."""
    for_linker = f"{folder}/cuda12" if _nvcc_is_for_cuda_12() else folder
    first = {
        "LD_LIBRARY_PATH": folder,
        "LIBRARY_PATH": f"{for_linker}:{folder}",
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }
    last = {
        "LD_PRELOAD": " ".join(f"{folder}/{name}" for name in _LIBRARIES),
        "NVCC_APPEND_FLAGS": "-cudart shared",
    }
    return {
        **given,
        **{name: ":".join(filter(None, [x, given.get(name)])) for name, x in first.items()},
        **{name: " ".join(filter(None, [given.get(name), x])) for name, x in last.items()},
    }


def _nvcc_is_for_cuda_12() -> bool:
    if not (nvcc := shutil.which("nvcc")):
        return False

    def ask() -> bytes:
        try:
            return subprocess.run([nvcc, "--version"], capture_output=True, timeout=10).stdout
        except (OSError, subprocess.TimeoutExpired):
            return b""

    return b"release 12." in cache.remember(("nvcc", nvcc, cache.stamp(nvcc)), ask)
