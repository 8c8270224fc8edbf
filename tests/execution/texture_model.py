"""One texture fetch in exact fractions, after CUDA's programming guide and published measurements.

It shares nothing with warplift. A fetch gives four words.
"""

import math
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

HALF = Fraction(1, 2)
NAN = 0x7FFFFFFF
# The guide's table: for each face, the axis and sign of s and of t.
FACES = [
    ((2, -1), (1, -1)), ((2, 1), (1, -1)), ((0, 1), (2, 1)),
    ((0, 1), (2, -1)), ((0, 1), (1, -1)), ((0, -1), (1, -1)),
]  # fmt: skip


def word(number):
    return int(np.float32(number).view(np.uint32))


def half_up(x):
    return math.floor(x + HALF)


def exponent(x):
    return math.frexp(x)[1] - 1


def signed(number, bits):
    return (number + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def split(share, fraction):
    upper = half_up(Fraction(share * fraction, 256))
    return share - upper, upper


def split_rounding_lower(share, fraction):
    return split(share, 256 - fraction)[::-1]


def blend_floats(footprints, half):
    """Each footprint is pairs of a weight and a texel."""
    pairs = [(w, float(x)) for footprint in footprints for w, x in footprint if w]
    if odd := [x for _, x in pairs if not math.isfinite(x)]:
        return NAN if math.isnan(sum(odd)) else word(sum(odd))
    sums = []
    for footprint in footprints:
        if normal := [(w, float(x)) for w, x in footprint if w and abs(float(x)) >= 2.0**-126]:
            top = max(exponent(x) for _, x in normal)
            unit = Fraction(2) ** (top - (14 if half else 27))
            sums.append((top, sum(w * int(Fraction(x) / unit) * unit for w, x in normal)))
    unit = Fraction(2) ** (max((top for top, _ in sums), default=0) - 28)
    total = sum(part // unit for _, part in sums) * unit / 256
    if not total:
        return word(-0.0 if all(math.copysign(1, x) < 0 for _, x in pairs) else 0.0)
    last = Fraction(2) ** (max(exponent(total), -14) - 10 if half else exponent(total) - 23)
    size = float(half_up(abs(total) / last) * last)
    return word(math.copysign(size if size >= 2.0**-126 else 0, total))


def blend_integers(pairs, dtype):
    total = sum(w * int(x) for w, x in pairs)
    if dtype == np.int8:
        code = total + (257 * (total >> 4) + 1024 >> 11)
    else:
        code = half_up(Fraction(total * (257 if dtype == np.uint8 else 1), 256))
    return word(max(code / (32767 if dtype.kind == "i" else 65535), -1))


@dataclass
class Model:
    """A level's shape is (slices, height, width, channels)."""

    levels: list
    mipmapped: bool = False
    filter: str = "point"
    address: tuple = ("clamp",) * 3
    border: tuple = (0.0,) * 4
    normalized_coordinates: bool = False
    normalized_reads: bool = False
    level_filter: str = "point"
    level_bias: float = 0.0
    level_range: tuple = (0, 99)
    dtype: np.dtype = field(init=False)

    def __post_init__(self):
        self.dtype, channels = self.levels[0].dtype, self.levels[0].shape[-1]
        self.border_texel = np.array([*map(self.as_channel, self.border[:channels])], self.dtype)

    def as_channel(self, colour):
        if self.dtype == np.float16:
            last = 2.0 ** (max(exponent(colour), -14) - 10)
            return int(colour / last) * last
        if self.dtype == np.float32:
            return colour
        if not self.normalized_reads:
            return colour
        bits = 8 * self.dtype.itemsize - (self.dtype.kind == "i")
        held = min(max(float(np.float32(colour)), -(self.dtype.kind == "i")), 1)
        size = int(abs(held) * 2 ** (bits + 4)) * (2**bits - 1) + 2 ** (bits + 3) - 1 >> bits + 4
        return size if held > 0 else -size

    def read(self, texel):
        if self.dtype == np.float32:
            words = texel.view(np.uint32).tolist()
        elif self.dtype == np.float16:
            words = [word(x) for x in texel]
        elif self.normalized_reads:
            words = [word(max(int(x) / np.iinfo(self.dtype).max, -1)) for x in texel]
        else:
            words = [int(x) % 2**32 for x in texel]
        return [*words, 0, 0, 0][:4]

    def blend(self, footprints, channel):
        if channel >= len(self.border_texel):
            return 0
        chosen = [[(w, texel[channel]) for w, texel in footprint] for footprint in footprints]
        if self.normalized_reads:
            return blend_integers([pair for each in chosen for pair in each], self.dtype)
        return blend_floats(chosen, self.dtype == np.float16)

    def axis(self, x, offset, size, mode, linear, scaled):
        """Two indices, which are None in the border, and the weight of the second."""
        at = Fraction(float(x * np.float32(size) if scaled else x)) + offset
        if linear and mode == "clamp":
            at = min(max(at, HALF), size - HALF) if linear != "gather" else at
        first, weight = divmod(half_up((at - HALF) * 256), 256) if linear else (math.floor(at), 0)

        def place(n):
            if mode == "border":
                return n if 0 <= n < size else None
            if mode == "mirror":
                return min(n % (2 * size), (-1 - n) % (2 * size))
            return n % size if mode == "wrap" else min(max(n, 0), size - 1)

        return place(first), place(first + 1), weight

    def texel(self, level, z, y, x):
        return self.border_texel if None in (z, y, x) else self.levels[level][z, y, x]

    def slice_of(self, geometry, layer, face=0):
        faces = 6 if "cube" in geometry else 1
        return min(layer * (geometry[0] == "a"), len(self.levels[0]) // faces - 1) * faces + face

    def footprints(self, geometry, level, share, layer, at, offsets, linear):
        face, modes, scaled = 0, self.address, self.normalized_coordinates
        if "cube" in geometry:
            at = at * (np.float32(1) / np.abs(at).max())
            major = 2 - np.abs(at)[::-1].argmax()
            face, scaled = 2 * major + (at[major] < 0), True
            at = [(at[axis] * sign + 1) / 2 for axis, sign in FACES[face]]
            modes = modes if linear or self.mipmapped else ("clamp",) * 3
        if "1d" in geometry:
            at, offsets = [at[0], np.float32(0)], [offsets[0], offsets[0] >> 4]
        bits, sizes = 6 if linear == "gather" else 4, self.levels[level].shape[2::-1]
        x, y, *z = (
            self.axis(at[n], signed(offsets[n], bits), sizes[n], modes[n], linear, scaled)
            for n in range(3 if geometry == "3d" else 2)
        )
        y = (0, 0, 0) if geometry == "a1d" else y
        slices = [(self.slice_of(geometry, layer, face), share)]
        for place, part in zip(z[0], split_rounding_lower(share, z[0][2])) if z else slices:
            left, right = split(part, x[2])
            weights = *split_rounding_lower(left, y[2]), *split(right, y[2])
            texels = [self.texel(level, place, row, column) for column in x[:2] for row in y[:2]]
            yield list(zip(weights, texels))

    def shares(self, level):
        steps = 0 if level is None else int(float(level) * 256) + int(self.level_bias * 256)
        least, most = (int(256 * limit) for limit in self.level_range)
        steps = min(max(steps, least), most, 256 * (len(self.levels) - 1))
        if self.level_filter == "point":
            return {half_up(Fraction(steps, 256)): 256}
        lower, weight = divmod(steps, 256)
        return {lower: 256 - weight, lower + 1: weight} if weight else {lower: 256}

    def sample(self, geometry, layer, at, level=None, offsets=(0, 0, 0)):
        footprints = [
            footprint
            for number, share in self.shares(level).items()
            for footprint in self.footprints(
                geometry, number, share, layer, at, offsets, self.filter == "linear"
            )
        ]
        if self.filter == self.level_filter == "point":
            return self.read(footprints[0][0][1])
        return [self.blend(footprints, channel) for channel in range(4)]

    def gather(self, geometry, channel, layer, at, offsets=(0, 0, 0)):
        (footprint,) = self.footprints(geometry, 0, 256, layer, at, offsets, "gather")
        texels = [footprint[n][1] for n in (1, 3, 2, 0)]
        if self.dtype.kind != "f" and not self.normalized_reads:
            return [self.read(texel)[channel] for texel in texels]
        return [self.blend([[(256, texel)]], channel) for texel in texels]

    def load(self, geometry, layer, at, offsets=(0, 0, 0)):
        axes = int(geometry[-2])
        x, y, z = [int(at[n]) + signed(offsets[n], 4) if n < axes else 0 for n in range(3)]
        place = z if axes == 3 else self.slice_of(geometry, layer), y, x
        inside = all(0 <= n < size for n, size in zip(place, self.levels[0].shape))
        return self.read(self.levels[0][place]) if inside else [0] * 4
