"""What cuBLASLt does to a product before it stores it: biases, activations, and their gradients."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from warplift.shim.blas.call import Call
from warplift.shim.blas.elements import BF16, F32, I8, U8, Array, Element, element_of
from warplift.shim.blas.operands import Operand
from warplift.shim.headers import api
from warplift.shim.status import NotSupported

# The words of each one's name are its steps.
_STEPS = {
    number: frozenset(name.removeprefix("CUBLASLT_EPILOGUE_").split("_")) - {"DEFAULT"}
    for name, number in api("cublas13").enums["cublasLtEpilogue_t"].items()
}
_SLOPE, _CUBIC = math.sqrt(2 / math.pi), 0.044715  # of the approximation of GELU by tanh
_MASK_BITS, _AUXILIARY_ELEMENTS = 128, 8  # an auxiliary matrix's steps are multiples of these


def _tanh(x: Array) -> Array:
    return np.tanh(_SLOPE * x * (1 + _CUBIC * x * x))


def _gelu_slope(x: Array) -> Array:
    tanh = _tanh(x)
    slope: Array = 0.5 * (1 + tanh + x * (1 - tanh * tanh) * _SLOPE * (1 + 3 * _CUBIC * x * x))
    return slope


class Output:
    """A matrix that may be scaled as it is stored, and whose largest magnitude may be wanted."""

    def __init__(self, call: Call, operand: Operand, scale: int, largest: int) -> None:
        self.operand, name = operand, operand.name
        is_scaled = scale and operand.element.is_tiny
        self._scale = call.on_device(f"{name}'s scale", F32, scale) if is_scaled else None
        self._largest = call.on_device(f"{name}'s amax", F32, largest) if largest else None

    def store(self, values: Array) -> None:
        if self._largest:
            self._largest.store(np.abs(values).max(initial=0))
        self.operand.store(values * self._scale.load() if self._scale else values)


class Epilogue:
    def __init__(self, call: Call, settings: Any, a: Element, c: Element, d: Operand) -> None:
        call.require(settings.epilogue in _STEPS, f"there is no epilogue {settings.epilogue}")
        self.steps = steps = _STEPS[settings.epilogue]
        if steps and d.element.is_complex:
            raise NotSupported("an epilogue of a complex product")
        count, rows, columns = d.shape
        self.bias = d._replace(
            name="the bias",
            element=_bias_type(settings.bias_data_type, a, c, d.element),
            address=settings.bias_pointer,
            shape=(count, columns if "BGRADB" in steps else rows, 1),
            steps=(settings.bias_batch_stride, 1, 0),
            is_listed=False,
        )
        if steps & {"AUX", "DRELU", "DGELU"}:
            scale, largest = settings.epilogue_aux_scale_pointer, settings.epilogue_aux_amax_pointer
            self._auxiliary = Output(
                call, self._auxiliary_matrix(call, settings, d), scale, largest
            )

    def _auxiliary_matrix(self, call: Call, settings: Any, d: Operand) -> Operand:
        """A bit for each element, for ReLU; or GELU's inputs."""
        lead, stride = settings.epilogue_aux_ld, settings.epilogue_aux_batch_stride
        (count, rows, columns), is_mask = d.shape, bool(self.steps & {"RELU", "DRELU"})
        unit = _MASK_BITS if is_mask else _AUXILIARY_ELEMENTS
        why = f"the auxiliary matrix's ld and stride must be multiples of {unit}, and hold it"
        call.require(lead >= rows and not (lead % unit or stride % unit), why)
        if is_mask:
            element, rows, lead, stride = U8, -(-rows // 8), lead // 8, stride // 8
        else:
            given = settings.epilogue_aux_data_type
            element = d.element if given == -1 else element_of(given)
        if element.is_tiny and "DGELU" in self.steps:
            raise NotSupported("GELU's gradient from 8-bit floats")
        layout = (count, rows, columns), (stride, 1, lead)
        return Operand(
            d.driver, "the auxiliary matrix", element, settings.epilogue_aux_pointer, *layout
        )

    def apply(self, values: Array) -> Array:
        steps = self.steps
        if "BIAS" in steps:
            values = values + self.bias.load()
        if "RELU" in steps:
            if "AUX" in steps:
                self._auxiliary.operand.store(np.packbits(values > 0, 1, "little"))
            values = np.maximum(values, 0)
        elif "GELU" in steps:
            if "AUX" in steps:
                self._auxiliary.store(values)
            values = 0.5 * values * (1 + _tanh(values))
        elif "DRELU" in steps:
            mask = self._auxiliary.operand.load().astype(np.uint8)
            values = np.where(np.unpackbits(mask, 1, values.shape[1], "little"), values, 0)
        elif "DGELU" in steps:
            values = values * _gelu_slope(self._auxiliary.operand.load())
        if "BGRAD" in steps:
            self.store_gradient(values)
        return values

    def store_gradient(self, values: Array) -> None:
        self.bias.store(values.sum(2, keepdims=True))


def _bias_type(given: int, a: Element, c: Element, d: Element) -> Element:
    if given != -1:
        return element_of(given)
    if d.is_tiny:
        return c
    return F32 if d == I8 else BF16 if a.is_tiny and d == F32 else d
