"""Runs NVIDIA's command-line tools."""

from __future__ import annotations

import importlib.util
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from warplift.errors import InputError, UnsupportedError


@cache
def find_tool(name: str) -> str:
    """The tool from NVIDIA's wheels, else from PATH."""
    package = importlib.util.find_spec("nvidia")
    roots = package.submodule_search_locations or [] if package else []
    folders = [os.path.join(root, "cu13", "bin") for root in roots]
    found = shutil.which(name, path=os.pathsep.join([*folders, *os.get_exec_path()]))
    if found is None:
        raise UnsupportedError(f"{name} is missing: install nvidia-cuda-{name}")
    return found


def run_tool(name: str, *arguments: str | Path, about: str, folder: Path | None = None) -> str:
    """The tool's output. If it fails, the input named by `about` is taken to be at fault."""
    command = [find_tool(name), *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="latin-1")
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        raise InputError(f"{about}: {name} cannot read it: {lines[-1].split(' : ')[-1].strip()}")
    return done.stdout
