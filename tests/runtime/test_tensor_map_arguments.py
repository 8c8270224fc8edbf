"""What `TensorMap` makes of an array, and what it refuses."""

import copy
import pickle

import numpy as np
import pytest

from tests.execution.copier import noise
from warplift import InputError, TensorMap

MATRIX, IMAGES = noise((8, 256), np.float16), noise((2, 4, 4, 64))


@pytest.mark.parametrize(
    ("array", "box", "options", "reason"),
    [
        (MATRIX, 8, {}, "the box must be 2 whole numbers, not 8"),
        (MATRIX, (8, 8.0), {}, "whole numbers"),
        (MATRIX, (0, 8), {}, "from 1 to 256"),
        (MATRIX, (257, 8), {}, "from 1 to 256"),
        (MATRIX, (8, 4), {}, "8 bytes, which is not a multiple of 16"),
        (MATRIX, (8, 64), {"swizzle": 64}, "128 bytes, but its swizzle spans only 64"),
        (MATRIX, (8, 8), {"swizzle": 48}, "swizzle cannot be 48"),
        (MATRIX, (8, 8), {"swizzle": [32]}, "swizzle cannot be"),
        (MATRIX, (8, 8), {"type": "half"}, "type cannot be 'half'"),
        (MATRIX, (8, 8), {"element_strides": (9, 1)}, "from 1 to 8"),
        (MATRIX, (8, 8), {"element_strides": (1, 2)}, "innermost element stride must be 1"),
        (MATRIX, (8, 8), {"type": "u16", "fill": np.nan}, "only floats"),
        (MATRIX, (8, 8), {"fill": 1}, "fill must be 0 or a NaN, not 1"),
        (MATRIX, (8, 64), {"type": "b4x16_p64"}, "must have 128 elements"),
        (MATRIX, (8, 128), {"type": "b4x16_p64", "swizzle": "128_atom_64"}, "cannot have"),
        (MATRIX, (8, 128), {"type": "b6x16_p32"}, "no whole number of its elements"),
        (MATRIX, (8, 8), {"lower": 0}, "3 to 5 dimensions, not 2"),
        (MATRIX[:, 4:], (8, 8), {}, "address must be a multiple of 16"),
        (MATRIX[::-1], (8, 8), {}, "a stride of -512 bytes"),
        (MATRIX.T, (8, 8), {}, "must be contiguous"),
        (MATRIX[:0], (8, 8), {}, r"the shape \(0, 256\)"),
        (MATRIX.astype(">f2"), (8, 8), {}, "big-endian"),
        (MATRIX.astype(object), (8, 8), {}, "Python objects"),
        (noise((4, 4), np.complex128), (1, 1), {}, "cannot hold complex128"),
        (noise((3, 20)), (1, 16), {}, "a stride of 20 bytes"),
        (noise((1,) * 5 + (16,)), (1,) * 5 + (16,), {}, "1 to 5 dimensions, not 6"),
        ([1, 2], 16, {}, "is a list"),
        (IMAGES, (1, 1, 1), {"interleave": 16}, "last axis of its array must hold 16 bytes"),
        (IMAGES[..., :32].copy(), (1, 1, 1), {"interleave": 32}, "needs swizzle 32|multiple of 32"),
        (IMAGES, (1025, 16), {"lower": (0, 0)}, "1 to 1024 pixels"),
        (IMAGES, (8, 16), {"lower": (-129, 0)}, "from -128 to 127"),
        (IMAGES, (8, 16), {"lower": (2, 0), "upper": (-2, 0)}, "leave no pixel"),
        (IMAGES, (8, 16), {"wide": True}, "needs swizzle 64"),
    ],
)
def test_a_bad_map_is_refused(array, box, options, reason):
    with pytest.raises(InputError, match=f"cannot make the tensor map: .*({reason})"):
        TensorMap(array, box, **options)


def test_a_copy_of_a_map_points_to_its_own_array():
    original = TensorMap(MATRIX[2:, :24], (2, 8))
    for other in (copy.deepcopy(original), pickle.loads(pickle.dumps(original))):
        address, _, stride = np.frombuffer(bytes(other), "u8, u4, u4", 1)[0]
        assert address == other.arrays[0].ctypes.data != MATRIX[2:].ctypes.data
        assert 16 * stride == other.arrays[0].strides[0]
