"""Arguments for a kernel of which nothing is known but its recovered types."""

import re
from dataclasses import dataclass

import numpy as np

ARRAY_BYTES = 1 << 19
ROWS = 64  # that an array of pointers points to
SIZES = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "f16": 2, "bf16": 2, "f32": 4, "f64": 8}
FIELD = re.compile(r"\[(\d+) x i8\]|ptr(?:<[\w<>{}, ]*?>+)?|\w+")
# What the integer parameters are drawn from. Equal ones make sizes and strides fit each other.
INTEGERS = ((32,), (1,), (67,), (1024,))
MIXED = ((0, 1, 32, 32), (1, 2, 16, 64), (0, 4, 128, 128), (0, 1, 2, 3, 4, 5, 100, 101, 102))


def fields_of(*signatures):
    """For each parameter, its size and the type at each offset, from what any level shows."""
    layout = []
    for readings in zip(*signatures):
        found = [field for param in readings for field in _fields(param.type)]
        # Where they overlap, the later one is written last.
        found.sort(key=lambda field: ("ptr" in field[1], "f" in field[1], len(field[1])))
        layout.append((readings[0].size, list(dict.fromkeys(found[::-1]))[::-1]))
    return layout


def _fields(type):
    offset = 0
    for field in FIELD.finditer(type):
        if not field[1]:
            yield offset, field[0]
        offset += int(field[1] or SIZES.get(field[0], 8))


def _encoded(numbers, type):
    if type == "bf16":
        return (numbers.astype("f4").view("u4") >> 16).astype("u2")
    return numbers.astype(f"{type[0]}{SIZES[type]}")


def _decoded(data, type):
    if type == "bf16":
        return (data.view("u2").astype("u4") << 16).view("f4")
    return data.view(f"{type[0]}{SIZES[type]}")


@dataclass
class Difference:
    count: int
    first: str
    error: float  # the largest, relative to the largest number that differs; infinite for integers
    epsilon: float

    @property
    def is_rounding(self):
        return self.error <= 1000 * self.epsilon

    def __str__(self):
        return f"{self.count} elements differ, by up to {self.error:.1e}; first {self.first}"


class Arguments:
    """Both levels run on the same arrays in turn, since addresses may end up in the results."""

    def __init__(self, layout, style):
        self.rng, self.style = np.random.default_rng(style), style
        self.arrays, self.types = [], []
        self.values = [self._parameter(size, fields) for size, fields in layout]
        self.initial = self.snapshot()

    def _parameter(self, size, fields):
        data = np.zeros(size, "u1")
        for offset, type in fields:
            value = self._scalar(type).view("u1")
            data[offset : offset + len(value)] = value
        return data.view(f"V{size}")[0]

    def _scalar(self, type):
        if type.startswith("ptr"):
            return np.array([self._array(type[4:-1])], "u8")
        if type == "i8":
            return np.array([self.style % 2 if self.style < 4 else self.rng.integers(2)], "u1")
        if "f" in type:
            return self._floats(type, 1)
        choices = MIXED[self.style % 4] if self.style >= 4 else INTEGERS[self.style]
        return _encoded(self.rng.choice(choices, 1), type)

    def _floats(self, type, count):
        return _encoded(self.rng.uniform(-1.5 if self.style % 2 else 0.5, 1.5, count), type)

    def _array(self, element):
        """Gives its address."""
        count = ARRAY_BYTES // SIZES.get(element, 8)
        if element.startswith("ptr"):
            rows = self._array(element[4:-1]) + ARRAY_BYTES // 2 // ROWS * np.arange(ROWS)
            content, element = np.resize(rows, count).astype("u8"), "i64"
        elif element in SIZES and "f" in element:
            content = self._floats(element, count)
        elif element in SIZES:  # indices, or the states of generators
            content = _encoded(
                self.rng.integers(0, 2**63 if self.style % 3 else 32, count), element
            )
        else:
            content, element = self._floats("f32", ARRAY_BYTES // 4), "f32"
        raw = np.zeros(ARRAY_BYTES + 256, "u1")
        array = raw[-raw.ctypes.data % 256 :][:ARRAY_BYTES]
        array[:] = content.view("u1")
        self.arrays.append(array)
        self.types.append(element)
        return array.ctypes.data

    def snapshot(self):
        return [array.copy() for array in self.arrays]

    def reset(self):
        for array, initial in zip(self.arrays, self.initial):
            array[:] = initial

    def was_written(self, snapshot):
        return not all(map(np.array_equal, snapshot, self.initial))

    def difference(self, first, second):
        """None if they agree in every bit, but for the payloads of NaNs."""
        found = []
        for number, (type, *pair) in enumerate(zip(self.types, first, second)):
            if np.array_equal(*pair):
                continue
            x, y = (_decoded(data, type) for data in pair)
            wrong = np.not_equal(*(data.view(f"u{SIZES[type]}") for data in pair))
            if len(places := np.flatnonzero(wrong & ((x == x) | (y == y)))):
                x, y, is_float = x[places], y[places], "f" in type
                with np.errstate(all="ignore"):
                    error = abs(x - y.astype("f8")).max() / abs(x).max() if is_float else np.inf
                where = f"{type} array {number}[{places[0]}]: {x[0]} and {y[0]}"
                found.append(
                    Difference(len(x), where, error, np.finfo(x.dtype).eps if is_float else 0)
                )
        return max(found, key=lambda each: not each.is_rounding, default=None)
