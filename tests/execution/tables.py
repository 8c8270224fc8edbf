"""Tables of PTX instructions, each beside its meaning, from which kernels are generated.

Operands and results are raw bits. A meaning returns the bits of the result or, where PTX allows
several results, a container of them.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

REGISTERS = {16: ("unsigned short", "h"), 32: ("unsigned", "r"), 64: ("unsigned long long", "l")}
SCRATCH = ".reg .pred p, q; .reg .b16 h<6>; .reg .b32 t<6>; .reg .b64 w<2>;"
BLOCK = 96
UNIFORM_ROWS = 80  # each takes a launch


class _Unspecified:
    def __contains__(self, bits):
        return True


UNSPECIFIED = _Unspecified()


def allows(expected, bits, width):
    return bits == expected % (1 << width) if isinstance(expected, int) else bits in expected


@dataclass(frozen=True)
class Halves:
    """What is expected of each half of a 32-bit result."""

    low: object
    high: object

    def __contains__(self, bits):
        return allows(self.low, bits & 0xFFFF, 16) and allows(self.high, bits >> 16, 16)


@dataclass(frozen=True)
class Form:
    # A mnemonic, which takes all of the table's operands, or whole statements, in which %0 is the
    # result, %1 and on are the operands, and the registers of SCRATCH are free.
    ptx: str
    meaning: Callable
    width: int | None = None  # of the result, if it is not that of the first operand
    since: int = 75


class Table:
    """One kernel, in which each thread applies every form to one row of operands."""

    def __init__(self, name, widths, rows, forms):
        self.name, self.widths, self.rows, self.forms = name, widths, rows, list(forms)

    def source(self):
        return (
            f'extern "C" __global__ void {self.name}(\n'
            "    const unsigned long long *__restrict__ in, unsigned long long *out, int rows) {\n"
            "  const int row = blockIdx.x * blockDim.x + threadIdx.x;\n"
            "  if (row >= rows) return;\n"
            + self._body("in[{column} * rows + row]", "out[{number} * rows + row] = result;")
        )

    def _body(self, operand, store):
        every_operand = ", ".join(f"%{i}" for i in range(len(self.widths) + 1))
        lines = []
        for number, form in enumerate(self.forms):
            inputs = ", ".join(
                '"{1}"(({0}){2})'.format(*REGISTERS[width], operand.format(number=number, column=i))
                for i, width in enumerate(self.widths)
            )
            result_type, constraint = REGISTERS[self._width(form)]
            ptx = form.ptx if "%" in form.ptx else f"{form.ptx} {every_operand}"
            lines += [
                f"#if __CUDA_ARCH__ >= {form.since * 10}",
                f"{{ {result_type} result;",
                f'  asm("{{ {SCRATCH} {ptx}; }}" : "={constraint}"(result) : {inputs});',
                f"  {store.format(number=number)} }}",
                "#endif",
            ]
        return "".join(f"  {line}\n" for line in lines) + "}\n"

    def _width(self, form):
        return form.width or self.widths[0]

    @functools.cached_property
    def expected(self):
        return [[form.meaning(*row) for row in self.rows] for form in self.forms]

    def run(self, device):
        results = np.zeros((len(self.forms), len(self.rows)), np.uint64)
        operands = np.array(self.rows, np.uint64).T.copy()
        grid = -(-len(self.rows) // BLOCK)
        device.launch(self.name, grid, BLOCK, operands, results, np.int32(len(self.rows)))
        return results

    def mistakes(self, device):
        """A line for each form that gave a wrong result."""
        lines = []
        for form, expected, results in zip(self.forms, self.expected, self.run(device).tolist()):
            wrong = [
                (row, want, got)
                for row, want, got in zip(self.rows, expected, results)
                if form.since <= device.arch and not allows(want, got, self._width(form))
            ]
            if wrong:
                row, want, got = wrong[0]
                want = hex(want % (1 << self._width(form))) if isinstance(want, int) else want
                lines.append(
                    f"{form.ptx} of ({', '.join(map(hex, row))}) gave {got:#x}, not {want}"
                    f" ({len(wrong)} of {len(self.rows)} rows are wrong)"
                )
        return "\n".join(lines)


class UniformTable(Table):
    """Another table's forms on kernel parameters, which ptxas puts on the uniform datapath."""

    def __init__(self, table):
        last = len(table.rows) - 1
        rows = [table.rows[i * last // (UNIFORM_ROWS - 1)] for i in range(UNIFORM_ROWS)]
        super().__init__(f"uniform_{table.name}", table.widths, rows, table.forms)

    def source(self):
        # Each form has its own operands: one that needs them in vector registers would otherwise
        # draw the rest after it. The xor, with zero, lets a result stay uniform until it is used.
        return (
            f"struct {self.name}_operands {{\n"
            f"  unsigned long long of[{len(self.forms)}][{len(self.widths)}];\n"
            "};\n"
            f'extern "C" __global__ void {self.name}(\n'
            f"    {self.name}_operands in, unsigned long long *out) {{\n"
            + self._body("in.of[{number}][{column}]", "out[{number}] = result ^ threadIdx.x;")
        )

    def run(self, device):
        if device.level == "ptx":
            pytest.skip("PTX has no uniform datapath")
        results = np.zeros((len(self.rows), len(self.forms)), np.uint64)
        operands = np.zeros(1, [("of", np.uint64, (len(self.forms), len(self.widths)))])
        for row, out in zip(self.rows, results):
            operands["of"] = np.array(row, np.uint64)
            device.launch(self.name, 1, 1, operands[0], out)
        return results.T


def kernels(tables):
    return "\n".join(table.source() for table in tables)


def table_name(table):
    return table.name
