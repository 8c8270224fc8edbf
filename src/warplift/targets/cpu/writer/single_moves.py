"""Functions that move a run's lanes one by one, where their places are known and in bounds."""

from functools import lru_cache
from typing import NamedTuple

from warplift.ir.types import Type
from warplift.targets.cpu.native.builder import Expr, FunctionBuilder
from warplift.targets.cpu.native.panels import joined, transposed_fours
from warplift.targets.cpu.writer.code import lanes, scalar


class Cells(NamedTuple):
    element: Type
    offsets: tuple[int, ...]  # of each lane, in bytes

    @property
    def type(self) -> str:
        return lanes(self.element, len(self.offsets))

    @property
    def quad_type(self) -> str:
        return f"{{ {', '.join([self.type] * 4)} }}"


@lru_cache(maxsize=256)
def loader(cells: Cells) -> str:
    """The text of a function from a pointer to a vector, with NAME for its name."""
    f = FunctionBuilder()
    start, vector = Expr(f, "ptr", "%start"), Expr(f, cells.type, "poison")
    for lane, offset in enumerate(cells.offsets):
        vector = vector.insert(lane, (start + offset).load(scalar(cells.element)))
    f.do(f"ret {vector}")
    return f.text(f"{cells.type} NAME({start}) #0")


@lru_cache(maxsize=256)
def quad_loader(cells: Cells) -> str:
    """The same for four neighbouring words of each lane, which give a vector each."""
    f = FunctionBuilder()
    start, results = Expr(f, "ptr", "%start"), Expr(f, cells.quad_type, "poison")
    quads = [(start + offset).load(lanes(cells.element, 4)) for offset in cells.offsets]
    for n, row in enumerate(transposed_fours([joined(quads[n::4]) for n in range(4)])):
        results = f.let(results.type, f"insertvalue {results}, {row}, {n}")
    f.do(f"ret {results}")
    return f.text(f"{results.type} NAME({start}) #0")


@lru_cache(maxsize=256)
def storer(cells: Cells) -> str:
    """The same for one that takes a pointer, a vector, and a set of its lanes, and the offsets."""
    f, every = FunctionBuilder(), (1 << len(cells.offsets)) - 1
    start, vector, mask = (
        Expr(f, "ptr", "%start"),
        Expr(f, cells.type, "%x"),
        Expr(f, "i32", "%set"),
    )
    with f.either((mask & every).eq(every)) as (whole, partial):
        with whole:
            for lane, offset in enumerate(cells.offsets):
                (start + offset).store(vector[lane])
        with partial:
            items = f.allocate(cells.type)
            items.store(vector)
            with f.set_bits(mask & every) as lane_number:
                item = (items + lane_number * cells.element.size).load(scalar(cells.element))
                offsets = Expr(f, "ptr", "%offsets")
                (start + (offsets + lane_number * 4).load("i32")).store(item)
    f.do("ret void")
    return f.text(f"void NAME({start}, {vector}, {mask}, ptr %offsets) #0")
