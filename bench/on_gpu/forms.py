"""Applies single PTX instructions to columns of raw bits."""

import re

import numpy as np

from bench.on_gpu.launching import ORIGINAL, agreement, build, launch, record

_CONSTRAINTS = {16: "h", 32: "r", 64: "l"}
_BLOCK = 128
_KERNEL = """
extern "C" __global__ void form{number}(int count, {parameters}, uint{result}_t *out) {{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) asm("{form} {operands};" : "={constraint}"(out[i]) : {inputs});
}}
"""


def types_of(form):
    """Those of its result and of its operands."""
    found = re.findall(r"\.(bf16|tf32|[fsu](?:16|32|64))\b", form)
    return found[0], found[-1]


def width_of(type):
    return int(type[-2:])


class Forms:
    def __init__(self, arities):
        """It takes the number of operands of each form."""
        self._numbers = {form: number for number, form in enumerate(arities)}
        sources = [self._source(form, arity) for form, arity in arities.items()]
        self._module = build("#include <stdint.h>\n" + "".join(sources))

    def _source(self, form, arity):
        result, operand = map(width_of, types_of(form))
        return _KERNEL.format(
            number=self._numbers[form],
            form=form,
            result=result,
            constraint=_CONSTRAINTS[result],
            parameters=", ".join(f"const uint{operand}_t *x{n}" for n in range(arity)),
            operands=", ".join(f"%{n}" for n in range(arity + 1)),
            inputs=", ".join(f'"{_CONSTRAINTS[operand]}"(x{n}[i])' for n in range(arity)),
        )

    def _call(self, form, columns):
        count = len(columns[0])
        out = np.zeros(count, f"u{width_of(types_of(form)[0]) // 8}")
        inputs = np.int32(count), *map(np.ascontiguousarray, columns)
        return self._module[f"form{self._numbers[form]}"], -(-count // _BLOCK), inputs, out

    def on_gpu(self, form, *columns):
        kernel, grid, inputs, out = self._call(form, columns)
        launch(kernel, ORIGINAL, grid, _BLOCK, *inputs, out)
        return out

    def compared(self, form, *columns):
        """Gives the GPU's results, and the cells that compare those of `cpu` with them."""
        kernel, grid, inputs, out = self._call(form, columns)
        return out, agreement(record(kernel, grid, _BLOCK, inputs, out), out, *columns)
