"""Writes the list of names that nvcc's headers take, which decompiled code must keep clear of.

nvcc says which they are: every word of its preprocessed headers is declared as a kernel, and those
that it objects to are kept. Names that start with an underscore or with CUDA's prefixes are left
out, since the decompiler avoids them all.
"""

import re
import subprocess
import tempfile
import textwrap
from pathlib import Path

from warplift.binary.tools import find_tool
from warplift.targets.cuda_cpp import symbols

HEADERS = "".join(
    f"#include <{name}>\n" for name in ("cuda_fp16.h", "cuda_bf16.h", "cassert", "cstdio")
)
TABLE = Path(symbols.__file__).with_name("header_names.txt")


def nvcc(source: str, *options: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "names.cu").write_text(source)
        command = [find_tool("nvcc") or "nvcc", "-std=c++17", *options, "names.cu"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


def usable(words: list[str]) -> set[str]:
    return {word for word in words if not symbols.RESERVED.match(word)} - symbols.KEYWORDS


def main() -> None:
    macros = usable(re.findall(r"#define (\w+)", nvcc(HEADERS, "-E", "-Xcompiler", "-dM")))
    macros |= {"linux", "unix"}  # without -std, the host compiler defines these
    words = sorted(usable(re.findall(r"\b[A-Za-z]\w*", nvcc(HEADERS, "-E"))) - macros)
    probes = "".join(
        f'extern "C" {{ struct {{}} {word}; struct {word} {{}}; }}\n' for word in words
    )
    report = nvcc(
        f"{HEADERS}#line 1\n{probes}", "-ptx", "-Xcudafe", f"--error_limit={10 * len(words)}"
    )
    taken = {words[int(line) - 1] for line in re.findall(r"(?m)^names\.cu\((\d+)\): error", report)}
    lists = (textwrap.fill(" ".join(sorted(names)), 100) for names in (macros, taken | {"main"}))
    TABLE.write_text("\n\n".join(lists) + "\n")


if __name__ == "__main__":
    main()
