"""Inputs, launch shapes and NumPy references for the kernels in `kernels/`."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

Argument = np.ndarray | np.generic
Shape = tuple[int, int]

ROW: Shape = (256, 1)
WIDE: Shape = (32, 8)
SQUARE: Shape = (16, 16)


@dataclass(frozen=True)
class Workload:
    """One launch. The last argument is the only array that the kernel writes."""

    grid: Shape
    block: Shape
    arguments: tuple[Argument, ...]
    expected: np.ndarray
    tolerance: float = 0.0  # as a share of the largest expected magnitude
    wrong_share_allowed: float = 0.0

    def mismatch(self, output: np.ndarray) -> str | None:
        """Say how `output` departs from the reference, if it does."""
        margin = self.tolerance * float(np.abs(self.expected).max())
        wrong = np.flatnonzero(~np.isclose(output, self.expected, rtol=0, atol=margin))
        if wrong.size <= self.wrong_share_allowed * output.size:
            return None
        first = wrong[0]
        return (
            f"{wrong.size} of {output.size} values are wrong; "
            f"element {first} is {output.flat[first]}, not {self.expected.flat[first]}"
        )


Builder = Callable[[Generator], Workload]
WORKLOADS: dict[str, Builder] = {}


def workload(builder: Builder) -> Builder:
    """Register `builder` for the kernel, and the two source files, of the same name."""
    WORKLOADS[builder.__name__] = builder
    return builder


def covering(tile: Shape, width: int, height: int = 1) -> Shape:
    return math.ceil(width / tile[0]), math.ceil(height / tile[1])


def floats(rng: Generator, *shape: int, low: float = -1.0, high: float = 1.0) -> np.ndarray:
    return low + (high - low) * rng.random(shape, dtype=np.float32)


def unwritten(*shape: int) -> np.ndarray:
    """An output that fails the comparison wherever the kernel skips it."""
    return np.full(shape, np.nan, np.float32)


@workload
def saxpy(rng: Generator) -> Workload:
    n, a = 24_000_003, np.float32(2.5)
    x, y = floats(rng, n), floats(rng, n)
    return Workload(covering(ROW, n), ROW, (np.int32(n), a, x, y), a * x + y, 1e-6)


@workload
def triad(rng: Generator) -> Workload:
    n, scale = 4_000_037, np.float64(3.0)
    b, c = rng.random(n), rng.random(n)
    arguments = (np.int32(n), scale, b, c, np.full(n, np.nan))
    return Workload((1024, 1), ROW, arguments, b + scale * c, 1e-15)


@workload
def stencil(rng: Generator) -> Workload:
    width, height, rate = 4090, 3001, np.float32(0.2)
    heat = floats(rng, height, width)
    centre = heat[1:-1, 1:-1]
    neighbours = heat[1:-1, :-2] + heat[1:-1, 2:] + heat[:-2, 1:-1] + heat[2:, 1:-1]
    expected = np.pad(centre + rate * (neighbours - 4 * centre), 1)
    arguments = (np.int32(width), np.int32(height), rate, heat, np.zeros_like(heat))
    return Workload(covering(WIDE, width, height), WIDE, arguments, expected, 1e-6)


@workload
def convolution(rng: Generator) -> Workload:
    width, height, radius = 1920, 1080, 2
    weights, image = floats(rng, 2 * radius + 1, 2 * radius + 1), floats(rng, height, width)
    padded = np.pad(image, radius).astype(np.float64)
    expected = np.zeros(image.shape)
    for (dy, dx), weight in np.ndenumerate(weights):
        expected += weight * padded[dy : dy + height, dx : dx + width]
    arguments = (np.int32(width), np.int32(height), weights, image, unwritten(height, width))
    return Workload(covering(SQUARE, width, height), SQUARE, arguments, expected, 1e-5)


def matmul(rng: Generator, n: int, block: Shape) -> Workload:
    a, b = floats(rng, n, n), floats(rng, n, n)
    # `@` would start BLAS threads, which spin on into the timings.
    expected = np.einsum("ik,kj->ij", a, b, dtype=np.float64)
    arguments = (np.int32(n), a, b, unwritten(n, n))
    return Workload(covering(block, n, n), block, arguments, expected, 1e-5)


@workload
def matmul_naive(rng: Generator) -> Workload:
    return matmul(rng, 600, WIDE)


@workload
def matmul_tiled(rng: Generator) -> Workload:
    return matmul(rng, 600, SQUARE)


@workload
def transpose(rng: Generator) -> Workload:
    width, height, tile = 3000, 2000, (32, 32)
    matrix = floats(rng, height, width)
    arguments = (np.int32(width), np.int32(height), matrix, unwritten(width, height))
    return Workload(covering(tile, width, height), WIDE, arguments, matrix.T)


@workload
def reduction(rng: Generator) -> Workload:
    n = 10_000_019
    values, grid = floats(rng, n), covering(ROW, n)
    expected = np.add.reduceat(values, np.arange(0, n, ROW[0]), dtype=np.float64)
    return Workload(grid, ROW, (np.int32(n), values, unwritten(grid[0])), expected, 1e-5)


@workload
def nbody(rng: Generator) -> Workload:
    n, softening = 6000, np.float32(0.01)
    bodies = floats(rng, n, 4, low=0.0)
    positions, masses = bodies[:, :3].T.astype(np.float64, order="C"), bodies[:, 3]
    expected = np.zeros((n, 4))
    for i in range(n):
        offsets = positions - positions[:, i, None]
        squared_distances = (offsets * offsets).sum(axis=0) + softening
        pulls = masses / (squared_distances * np.sqrt(squared_distances))
        expected[i, :3] = (offsets * pulls).sum(axis=1)
    arguments = (np.int32(n), softening, bodies, unwritten(n, 4))
    return Workload(covering(ROW, n), ROW, arguments, expected, 1e-4)


@workload
def mandelbrot(_: Generator) -> Workload:
    width, height, limit = 1100, 900, 256
    left, top, step = np.float32(-2.125), np.float32(-1.125), np.float32(5 / 2048)
    rows, columns = np.indices((height, width))
    c = (left + columns * step + 1j * (top + rows * step)).ravel()
    counts = np.full(c.size, limit)
    pixels, z = np.arange(c.size), np.zeros_like(c)
    for count in range(1, limit):
        z = z * z + c
        escaped = z.real**2 + z.imag**2 > 4
        counts[pixels[escaped]] = count
        pixels, z, c = pixels[~escaped], z[~escaped], c[~escaped]
    output = np.full(counts.size, -1, np.int32)
    arguments = (np.int32(width), np.int32(height), left, top, step, np.int32(limit), output)
    # Orbits at the set's edge are chaotic, so rounding changes a few counts by any amount.
    grid = covering(SQUARE, width, height)
    return Workload(grid, SQUARE, arguments, counts, wrong_share_allowed=0.002)


def normal_cdf(d: np.ndarray) -> np.ndarray:
    """Interpolated from a table, as NumPy has no `erf`; good to 1e-8."""
    knots = np.linspace(-8, 8, 2**15)
    return np.interp(d, knots, [math.erfc(-knot / math.sqrt(2)) / 2 for knot in knots])


@workload
def black_scholes(rng: Generator) -> Workload:
    n, rate, volatility = 4_000_037, np.float32(0.02), np.float32(0.3)
    ranges = ((5, 30), (1, 100), (0.25, 10))
    options = [floats(rng, n, low=low, high=high) for low, high in ranges]
    spot, strike, years = np.array(options, np.float64)
    discounted, spread = strike * np.exp(-rate * years), volatility * np.sqrt(years)
    d1 = np.log(spot / discounted) / spread + spread / 2
    calls = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    puts = calls - spot + discounted
    arguments = (np.int32(n), rate, volatility, *options, unwritten(2, n))
    return Workload(covering(ROW, n), ROW, arguments, np.stack([calls, puts]), 2e-6)


@workload
def gather(rng: Generator) -> Workload:
    n = 8_000_009
    table = floats(rng, 2**20)
    indices = rng.integers(table.size, size=n, dtype=np.int32)
    arguments = (np.int32(n), indices, table, unwritten(n))
    return Workload(covering(ROW, n), ROW, arguments, table[indices])


@workload
def spmv(rng: Generator) -> Workload:
    rows = 300_007
    lengths = rng.integers(0, 33, size=rows)
    row_starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    row_of_entry = np.repeat(np.arange(rows), lengths)
    # Entries lie near the diagonal, as those of a mesh do.
    offsets = rng.integers(-2000, 2000, size=row_of_entry.size)
    columns = ((row_of_entry + offsets) % rows).astype(np.int32)
    values, x = floats(rng, columns.size), floats(rng, rows)
    expected = np.bincount(row_of_entry, values * x[columns], minlength=rows)
    arguments = (np.int32(rows), row_starts, columns, values, x, unwritten(rows))
    return Workload(covering(ROW, rows), ROW, arguments, expected, 1e-5)


@workload
def murmur_hash(rng: Generator) -> Workload:
    n, rounds = 2**21, 32
    keys = rng.integers(2**32, size=n, dtype=np.uint32)
    hashes = keys.copy()
    for round_number in range(rounds):
        hashes += round_number
        hashes = (hashes ^ (hashes >> 16)) * 0x85EBCA6B
        hashes = (hashes ^ (hashes >> 13)) * 0xC2B2AE35
        hashes ^= hashes >> 16
    arguments = (np.int32(n), np.int32(rounds), keys, np.zeros_like(keys))
    return Workload(covering(ROW, n), ROW, arguments, hashes)


@workload
def greyscale(rng: Generator) -> Workload:
    width, height = 3842, 2161
    rgb = rng.integers(256, size=(height, width, 3), dtype=np.uint8)
    expected = rgb @ np.array([77, 150, 29], np.int32) >> 8
    arguments = (np.int32(width), np.int32(height), rgb, np.zeros((height, width), np.uint8))
    return Workload(covering(WIDE, width, height), WIDE, arguments, expected)


@workload
def sobel(rng: Generator) -> Workload:
    width, height = 3842, 2161
    image = rng.integers(64, size=(height, width), dtype=np.uint8)
    across = np.subtract(image[:, 2:], image[:, :-2], dtype=np.int32)
    down = np.subtract(image[2:], image[:-2], dtype=np.int32)
    across = across[:-2] + 2 * across[1:-1] + across[2:]
    down = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    expected = np.pad(np.minimum(np.sqrt(across**2 + down**2).astype(np.int32), 255), 1)
    arguments = (np.int32(width), np.int32(height), image, np.zeros_like(image))
    # OpenCL's square root may fall just short of a whole number.
    return Workload(covering(SQUARE, width, height), SQUARE, arguments, expected, 1 / 255)


@workload
def histogram(rng: Generator) -> Workload:
    n = 6_000_011
    values = rng.integers(256, size=n, dtype=np.uint8)
    arguments = (np.int32(n), values, np.zeros(256, np.uint32))
    return Workload((128, 1), ROW, arguments, np.bincount(values))


@workload
def matvec(rng: Generator) -> Workload:
    rows, columns = 6001, 2003
    matrix, x = floats(rng, rows, columns), floats(rng, columns)
    expected = np.einsum("ij,j->i", matrix, x, dtype=np.float64)
    arguments = (np.int32(rows), np.int32(columns), matrix, x, unwritten(rows))
    return Workload(covering(ROW, rows), ROW, arguments, expected, 1e-5)
