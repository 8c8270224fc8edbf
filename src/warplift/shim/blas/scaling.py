"""The factors of a product of 8-bit or 4-bit floats, with their scales applied."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from warplift.shim.blas.elements import E2M1, E4M3, F32, U8, UE8M0, Array, Element
from warplift.shim.blas.operands import Operand, dense
from warplift.shim.headers import api
from warplift.shim.status import CudaError, NotSupported

_PREFIX = "CUBLASLT_MATMUL_MATRIX_SCALE_"
_MODES = {
    number: name.removeprefix(_PREFIX)
    for name, number in api("cublas13").enums["cublasLtMatmulMatrixScale_t"].items()
}
_TILED = {"VEC16_UE4M3": (E4M3, 16), "VEC32_UE8M0": (UE8M0, 32)}  # and how many share a scale
_BLOCK = 128


def _pieces(length: int, size: int) -> int:
    return -(-length // size)


class Factor:
    """A, or the transpose of B. So its rows are the result's, and its columns are summed."""

    def __init__(self, operand: Operand, mode: int, scales: int) -> None:
        self.operand, self._scales = operand, scales
        if mode not in _MODES:
            raise CudaError(why=f"{mode} is no cublasLtMatmulMatrixScale_t")
        name, (count, rows, _) = _MODES[mode], operand.shape
        if operand.element == E2M1 and operand.steps[2] != 1:
            raise NotSupported("a product of 4-bit floats that are not next to each other along k")
        self._of_rows: Operand | None = None
        self._of_blocks: Callable[[], Array] | None = None
        if name in ("SCALAR_32F", "OUTER_VEC_32F", "PER_BATCH_SCALAR_32F"):
            shape = dense(rows if name[0] == "O" else 1, 1 if name[0] == "S" else count)
            self._of_rows = self._operand(F32, *shape) if scales else None
        elif name in _TILED:
            self._of_blocks = lambda: self._tiled(*_TILED[name])
        elif name in ("VEC128_32F", "BLK128x128_32F"):
            self._of_blocks = self._by_vectors if name[0] == "V" else self._by_squares
        else:
            raise NotSupported(_PREFIX + name)

    def load(self) -> Array:
        """With the scales that vary along k."""
        values = self._unpacked() if self.operand.element == E2M1 else self.operand.load()
        if self._of_blocks:
            return values * self._of_blocks()[:, : values.shape[1], : values.shape[2]]
        return values

    def scale(self, sums: Array) -> Array:
        """Applies those that do not."""
        return sums * self._of_rows.load() if self._of_rows else sums

    def _operand(self, element: Element, *layout: tuple[int, int, int]) -> Operand:
        driver, name = self.operand.driver, f"{self.operand.name}'s scales"
        return Operand(driver, name, element, self._scales, layout[0], layout[1])

    def _unpacked(self) -> Array:
        (count, rows, depth), (stride, lead, _) = self.operand.shape, self.operand.steps
        shape, steps = (count, rows, _pieces(depth, 2)), (stride // 2, lead // 2, 1)
        pairs = self.operand._replace(element=U8, shape=shape, steps=steps).load()
        return E2M1.decode(
            np.stack([pairs & 15, pairs >> 4], -1).reshape(count, rows, -1)[..., :depth]
        )

    def _tiled(self, element: Element, width: int) -> Array:
        """Tiles of 128 rows by 4 scales, in which rows that are 32 apart lie together."""
        count, rows, depth = self.operand.shape
        down, across = _pieces(rows, _BLOCK), _pieces(depth, 4 * width)
        scales = np.abs(self._operand(element, *dense(down * across * 512, count)).load())
        by_rows = scales.reshape(count, down, across, 32, 4, 4).transpose(0, 1, 4, 3, 2, 5)
        return by_rows.reshape(count, down * _BLOCK, 4 * across).repeat(width, 2)

    def _by_vectors(self) -> Array:
        count, rows, depth = self.operand.shape
        across = _pieces(depth, _BLOCK)
        scales = self._operand(F32, (count, rows, across), (rows * across, 1, rows))
        return scales.load().repeat(_BLOCK, 2)

    def _by_squares(self) -> Array:
        """A row of scales is padded to a multiple of 4."""
        count, rows, depth = self.operand.shape
        down, across = _pieces(rows, _BLOCK), _pieces(depth, _BLOCK)
        lead = 4 * _pieces(across, 4)
        scales = self._operand(F32, (count, down, across), (down * lead, lead, 1))
        return scales.load().repeat(_BLOCK, 1).repeat(_BLOCK, 2)
