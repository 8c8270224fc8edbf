"""Measures how decompiled kernels read: their gotos, and their lines for each LLVM instruction.

    uv run python bench/decompiler.py [--compile] [--each] [FILE...]

A file is CUDA source, or anything that warplift loads. The default is this folder's kernels. Lines
are all those of a kernel, with its comment, functions, types and variables, but not the helpers.
"""

import argparse
import re
from pathlib import Path
from typing import NamedTuple

import warplift
from tests.support import toolchain
from warplift.errors import UnsupportedError

HERE = Path(__file__).parent
OWN = [*sorted(HERE.glob("kernels/*.cu")), HERE / "study_kernels.cu"]
_MMA_FORM = '-DFORM="m16n8k16.row.col.f32.f16.f16.f32"'  # which one of the kernels leaves open


class Figures(NamedTuple):
    name: str
    has_goto: bool
    lines: int
    llvm_instructions: int
    size: int = 0  # in machine instructions
    recompiled_size: int = 0


def measure(path: Path, arch: int, compiles: bool) -> list[Figures]:
    if path.suffix == ".cu":
        path = toolchain.cubin(path.read_text(), arch, f"-I{path.parent}", _MMA_FORM)
    module, found = warplift.load(path), []
    if compiles:
        again = warplift.load(toolchain.cubin(module.cuda(), module.kernels[0].arch[3:]))
    for kernel in module.kernels:
        try:
            text = kernel.cuda()
        except UnsupportedError as refusal:
            print(f"refused: {refusal}")
            continue
        sections = [each for each in text.split("\n\n") if not _is_helper(each)]
        figures = Figures(
            kernel.name,
            bool(re.search(r"\bgoto \w+;", text)),
            sum(len(section.splitlines()) for section in sections),
            len(re.findall(r"(?m)^  \S", kernel.llvm())),
        )
        if compiles:
            sizes = kernel.instructions, again[kernel.name].instructions
            figures = figures._replace(size=sizes[0] or 0, recompiled_size=sizes[1] or 0)
        found.append(figures)
    return found


def _is_helper(section: str) -> bool:
    return section.startswith(("#include", "template", "__device__ __forceinline__"))


def row(name: str, kernels: list[Figures]) -> str:
    _, gotos, lines, instructions, size, recompiled = zip(*kernels)
    cells = [f"{name[:48]:48}", f"{len(kernels):7}", f"{sum(gotos):9}", f"{sum(lines):7}"]
    cells.append(f"{sum(lines) / sum(instructions):15.2f}")
    if sum(size):
        cells.append(f"{sum(recompiled) / sum(size):10.2f}")
    return "  ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path, default=OWN)
    parser.add_argument("--arch", type=int, default=90, help="for files of source")
    parser.add_argument("--compile", action="store_true", help="also compare the code's size")
    parser.add_argument("--each", action="store_true", help="give a row to each kernel")
    options = parser.parse_args()
    heading = f"{'':48}  kernels  with goto    lines  per instruction"
    print(heading + "  recompiled" * options.compile)
    every = []
    for path in options.files:
        every += (kernels := measure(path, options.arch, options.compile))
        groups = [(k.name, [k]) for k in kernels] if options.each else [(path.name, kernels)]
        for name, group in groups if kernels else ():
            print(row(name, group), flush=True)
    print(row("all", every))


if __name__ == "__main__":
    main()
