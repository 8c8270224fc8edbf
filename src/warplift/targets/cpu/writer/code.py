"""LLVM IR for vectors of lanes and for masks. Operands are LLVM's names, not values of our IR."""

from collections.abc import Sequence
from functools import cache, lru_cache

from warplift.ir.types import I32, Type
from warplift.targets.cpu.abi import LANES, offset_of
from warplift.targets.cpu.host import has_fast_gathers, host
from warplift.targets.llvm import FLOAT_NAMES, Code, literal
from warplift.targets.preparation import stored_as

MASK = f"<{LANES} x i1>"
WHOLE_WARP = "-1"  # a set of lanes is an i32
INVARIANT = ", !invariant.load !{}"
_LIKELY = '!prof !{!"branch_weights", i32 1000, i32 1}'


@cache
def scalar(type: Type) -> str:
    return FLOAT_NAMES.get(stored_as(type), stored_as(type).name)


def lanes(type: Type, count: int = LANES) -> str:
    return f"<{count} x {scalar(type)}>"


@lru_cache(maxsize=1024)  # the same few shuffles and offsets come up again and again
def listed(type: Type, *numbers: int) -> str:
    return "<" + ", ".join(f"{type} {literal(type, n & type.mask)}" for n in numbers) + ">"


class VectorCode(Code):
    def __init__(self) -> None:
        super().__init__()
        self.definitions: dict[str, None] = {}  # of the tables and routines that the lines use
        self.has_masked_moves = host().has_masked_moves
        self.has_masked_words = host().family == "x86_64"
        self.has_fast_gathers = has_fast_gathers(host())
        self._functions: dict[str, str] = {}
        self._tables: dict[tuple[object, ...], str] = {}
        self.label = ""  # of the LLVM block being written
        self._labels = 0

    def do(self, instruction: str) -> None:
        self.lines.append("  " + instruction)

    def new_labels(self, *names: str) -> list[str]:
        self._labels += 1
        return [f"{name}{self._labels}" for name in names]

    def start(self, label: str) -> None:
        self.label = label
        self.lines.append(label + ":")

    def expect(self, condition: str, likely: str, otherwise: str) -> None:
        self.do(f"br i1 {condition}, label %{likely}, label %{otherwise}, {_LIKELY}")

    def table(self, name: str, type: Type | str, items: Sequence[int | str]) -> str:
        if (key := (type, *items)) not in self._tables:
            symbol = self._tables[key] = f"@{name}{len(self._tables)}"
            contents = f"[{len(items)} x {type}] [{', '.join(f'{type} {x}' for x in items)}]"
            self.definitions[f"{symbol} = private constant {contents}"] = None
        return self._tables[key]

    def function(self, text: str) -> str:
        """Defines it, once. The text has NAME where the name goes, which this gives."""
        name = self._functions.setdefault(text, f"@moves{len(self._functions)}")
        self.definitions[text.replace("NAME", name, 1)] = None
        return name

    def looked_up(self, words: Sequence[int], index: str) -> str:
        """`index` has its type."""
        place = self.let(f"getelementptr i32, ptr {self.table('sets', I32, words)}, {index}")
        return self.let(f"load i32, ptr {place}")

    def field(self, struct: str, name: str, extra: int = 0) -> str:
        """The address of a field of `%struct`, which `abi.py` describes."""
        return self.let(f"getelementptr i8, ptr %{struct}, i64 {offset_of(struct, name) + extra}")

    def update(self, operation: str, pointer: str, operand: str) -> None:
        result = self.let(f"{operation} i32 {self.let(f'load i32, ptr {pointer}')}, {operand}")
        self.do(f"store i32 {result}, ptr {pointer}")

    def overwritten(self, type: str, pointer: str) -> str:
        """Loads what a store is blended with. Unless it is volatile, LLVM makes a masked move."""
        volatile = "" if self.has_masked_moves else "volatile "
        return self.let(f"load {volatile}{type}, ptr {pointer}, align 1")

    def splat(self, type: Type, name: str, count: int = LANES) -> str:
        if name[0] != "%":
            return f"splat ({scalar(type)} {name})"
        first = self.let(f"insertelement {lanes(type, 1)} poison, {scalar(type)} {name}, i32 0")
        return self.shuffle(lanes(type, 1), first, [0] * count)

    def shuffle(self, type: str, first: str, indices: list[int], second: str = "poison") -> str:
        if type.startswith(f"<{len(indices)} ") and indices == list(range(len(indices))):
            return first
        chosen = listed(I32, *indices) if any(indices) else "zeroinitializer"
        return self.let(
            f"shufflevector {type} {first}, {type} {second}, <{len(indices)} x i32> {chosen}"
        )

    def concatenate(self, element: Type, parts: list[tuple[str, int]]) -> str:
        """Each part is a vector and its length."""
        whole, length = parts[0]
        for name, count in parts[1:]:
            width = max(length, count)
            whole, name = (
                self.shuffle(lanes(element, size), part, [n % size for n in range(width)])
                for part, size in ((whole, length), (name, count))
            )
            order = [*range(length), *range(width, width + count)]
            whole, length = self.shuffle(lanes(element, width), whole, order, name), length + count
        return whole

    def to_vector(self, bits: str) -> str:
        return self.let(f"bitcast i32 {bits} to {MASK}")

    def to_bits(self, vector: str) -> str:
        return self.let(f"bitcast {MASK} {vector} to i32")

    def blend(self, bits: str, type: str, yes: str, no: str) -> str:
        return self.let(f"select {MASK} {self.to_vector(bits)}, {type} {yes}, {type} {no}")

    def first_lane(self, bits: str) -> str:
        return self.let(self.call("llvm.cttz.i32", "i32", ("i32", bits), ("i1", "false")))
