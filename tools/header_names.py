"""Writes the lists of names that nvcc's headers take, which decompiled code must keep clear of.

They are the macros, and then the other global names. nvcc says which those are: each word of its
headers is declared, and those that it objects to are kept.
"""

import re
import subprocess
import tempfile
import textwrap
from pathlib import Path

from warplift.binary.tools import find_tool
from warplift.targets.cuda_cpp import symbols

INCLUDED = ("cuda_fp16.h", "cuda_bf16.h", "cassert", "cstdio")
HEADERS = "".join(f"#include <{name}>\n" for name in INCLUDED)
PROBE = 'extern "C" {{ struct {{}} {0}; struct {0} {{}}; }}\n'
TABLE = Path(symbols.__file__).with_name("header_names.txt")


def nvcc(source: str, *options: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "names.cu").write_text(source)
        command = [find_tool("nvcc") or "nvcc", "-std=c++17", *options, "names.cu"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


def usable(words: list[str]) -> set[str]:
    return {word for word in words if not symbols.RESERVED.match(word)} - symbols.KEYWORDS


def refused(words: set[str]) -> set[str]:
    listed = sorted(words)
    source = f"{HEADERS}#line 1\n{''.join(map(PROBE.format, listed))}"
    report = nvcc(source, "-ptx", "-w", "-Xcudafe", f"--error_limit={10 * len(listed)}")
    return {listed[int(line) - 1] for line in re.findall(r"(?m)^names\.cu\((\d+)\): error", report)}


def main() -> None:
    macros = usable(re.findall(r"#define (\w+)", nvcc(HEADERS, "-E", "-Xcompiler", "-dM")))
    macros |= {"linux", "unix"}  # without -std, the host compiler defines these
    words = usable(re.findall(r"\b[A-Za-z_]\w*", nvcc(HEADERS, "-E"))) - macros
    lists = macros, refused(words) | {"main"}
    TABLE.write_text("\n\n".join(textwrap.fill(" ".join(sorted(x)), 100) for x in lists) + "\n")


if __name__ == "__main__":
    main()
