"""Reads traces as Accel-Sim does, and checks what it would take on trust."""

import lzma
import math
import re
from itertools import accumulate, product
from pathlib import Path
from typing import NamedTuple


class Line(NamedTuple):
    pc: int
    mask: int
    targets: list[int]
    opcode: str
    sources: list[int]
    width: int
    addresses: dict[int, int]  # by lane
    immediate: int


class Trace(NamedTuple):
    heading: dict[str, str]
    warps: dict[tuple[tuple[int, ...], int], list[Line]]  # by block and number

    def lines(self, start=""):
        return [
            line for warp in self.warps.values() for line in warp if line.opcode.startswith(start)
        ]


def _line(text):
    words = iter(text.split())

    def registers():
        return [int(next(words).removeprefix("R")) for _ in range(int(next(words)))]

    pc, mask = int(next(words), 16), int(next(words), 16)
    targets, opcode, sources, width = registers(), next(words), registers(), int(next(words))
    lanes, addresses = [lane for lane in range(32) if mask >> lane & 1], []
    if width:
        form, base = int(next(words)), int(next(words), 16)
        if form == 1:
            steps = [int(next(words))] * (len(lanes) - 1)
            assert not lanes or lanes == list(range(lanes[0], lanes[-1] + 1)), text
        else:
            assert form == 2 and lanes, text
            steps = [int(next(words)) for _ in lanes[1:]]
        addresses = accumulate(steps, initial=base)
    (immediate,) = map(int, words)
    assert len(targets) <= 1 and len(sources) <= 4, text
    return Line(pc, mask, targets, opcode, sources, width, dict(zip(lanes, addresses)), immediate)


def _check_exits(lines, lanes):
    """The simulator waits for ever unless each lane exits, once, and the warp ends with that."""
    for line in lines:
        assert lanes and not line.mask & ~lanes, line
        lanes &= ~line.mask if line.opcode.startswith("EXIT") else -1
    assert not lanes


def read_trace(path):
    data = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    top, *blocks = data.decode().split("#BEGIN_TB\n")
    heading = dict(re.findall(r"(?m)^-(.*?) = (.*)$", top))
    grid, shape = (list(map(int, heading[f"{x} dim"][1:-1].split(","))) for x in ("grid", "block"))
    threads, warps = math.prod(shape), {}
    for text, zyx in zip(blocks, product(*map(range, grid[::-1])), strict=True):
        first, *rest, last = filter(None, text.splitlines())
        assert (first, last) == ("thread block = {},{},{}".format(*zyx[::-1]), "#END_TB")
        left = iter(rest)
        for number in range(math.ceil(threads / 32)):
            assert next(left) == f"warp = {number}"
            lines = [_line(next(left)) for _ in range(int(next(left).removeprefix("insts = ")))]
            _check_exits(lines, (1 << min(threads - 32 * number, 32)) - 1)
            warps[zyx[::-1], number] = lines
        assert next(left, None) is None
    return Trace(heading, warps)


def read_folder(folder):
    """Each copy's address and size, and each launch's trace, in their order."""
    steps = []
    for entry in Path(folder, "kernelslist.g").read_text().splitlines():
        copy = re.fullmatch(r"MemcpyHtoD,0x([0-9a-f]{16}),(\d+)", entry)
        assert copy or re.fullmatch(r"kernel-\d+\.traceg(\.xz)?", entry)
        steps.append((int(copy[1], 16), int(copy[2])) if copy else read_trace(Path(folder, entry)))
    assert isinstance(steps[-1], Trace)
    return steps
