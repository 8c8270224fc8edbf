"""More kernels of `kernels/`, in two sets: the CPU target is tuned on one, and judged by the other.

To stay a fair judge, a kernel that has been profiled moves from `HELD_OUT` to `TUNED`.
"""

import zlib

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from bench.workloads import (
    ROW,
    SQUARE,
    WIDE,
    WORKLOADS,
    Builder,
    Workload,
    covering,
    floats,
    matmul,
    unwritten,
)

TUNED: dict[str, Builder] = dict(WORKLOADS)
HELD_OUT: dict[str, Builder] = {}


def tuned(builder: Builder) -> Builder:
    TUNED[builder.__name__] = builder
    return builder


def held_out(builder: Builder) -> Builder:
    HELD_OUT[builder.__name__] = builder
    return builder


def sizes(*numbers: int) -> tuple[np.int32, ...]:
    return tuple(map(np.int32, numbers))


@tuned
def softplus(rng: Generator) -> Workload:
    n = 2_000_003
    x = floats(rng, n, low=-8, high=8)
    return Workload(covering(ROW, n), ROW, (*sizes(n), x, unwritten(n)), np.logaddexp(0, x), 1e-6)


@tuned
def layer_norm(rng: Generator) -> Workload:
    rows, width = 4096, 768
    x, gain = floats(rng, rows, width), floats(rng, width)
    expected = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * gain
    arguments = (*sizes(width), x, gain, unwritten(rows, width))
    return Workload((1, rows // WIDE[1]), WIDE, arguments, expected, 1e-5)


@tuned
def scan(rng: Generator) -> Workload:
    n = 4000 * ROW[0]
    x = rng.integers(100, size=n, dtype=np.int32)
    expected = x.reshape(-1, ROW[0]).cumsum(1).ravel()
    return Workload(covering(ROW, n), ROW, (*sizes(n), x, np.zeros_like(x)), expected)


@tuned
def kmeans(rng: Generator) -> Workload:
    n, k, features = 50_021, 16, 12
    points, centres = floats(rng, n, features), floats(rng, k, features)
    expected = ((points[:, None] - centres) ** 2).sum(2).argmin(1)
    arguments = (*sizes(n, k, features), points, centres, np.full(n, -1, np.int32))
    # Rounding may break a near tie the other way.
    return Workload(covering(ROW, n), ROW, arguments, expected, wrong_share_allowed=1e-4)


@tuned
def stencil_3d(rng: Generator) -> Workload:
    nx, ny, nz = 200, 150, 64
    x, inner = rng.random((nz, ny, nx)), (slice(1, -1),) * 3
    neighbours = sum(np.roll(x, step, axis) for step in (-1, 1) for axis in range(3))
    expected = np.pad((0.4 * x + 0.1 * neighbours)[inner], 1)
    arguments = (*sizes(nx, ny, nz), x, np.zeros_like(x))
    return Workload(covering(WIDE, nx, ny), WIDE, arguments, expected, 1e-14)


@tuned
def bitonic(rng: Generator) -> Workload:
    keys = rng.integers(2**31, size=(500, ROW[0]), dtype=np.int32)
    return Workload((len(keys), 1), ROW, (keys, np.zeros_like(keys)), np.sort(keys))


@tuned
def matmul_blocked(rng: Generator) -> Workload:
    n, tile = 448, (64, 64)
    work = matmul(rng, n, SQUARE)
    return Workload(covering(tile, n, n), SQUARE, work.arguments, work.expected, work.tolerance)


@tuned
def spmv_ell(rng: Generator) -> Workload:
    rows, width = 150_001, 16
    columns = (np.arange(rows) + rng.integers(-2000, 2000, (width, rows))) % rows
    columns[np.arange(width)[:, None] >= rng.integers(8, width + 1, rows)] = -1
    values, x = floats(rng, width, rows), floats(rng, rows)
    expected = np.where(columns >= 0, values * x[columns], 0).sum(0)
    arguments = (*sizes(rows, width), columns.astype(np.int32), values, x, unwritten(rows))
    return Workload(covering(ROW, rows), ROW, arguments, expected, 1e-5)


@held_out
def gelu(rng: Generator) -> Workload:
    n = 2_000_003
    x = floats(rng, n, low=-4, high=4)
    expected = 0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x * x * x)))
    return Workload(covering(ROW, n), ROW, (*sizes(n), x, unwritten(n)), expected, 1e-6)


@held_out
def softmax(rng: Generator) -> Workload:
    rows, width = 1024, 1000
    x = floats(rng, rows, width, low=-4, high=4)
    expected = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    return Workload((rows, 1), ROW, (*sizes(width), x, unwritten(rows, width)), expected, 1e-5)


@held_out
def box_blur(rng: Generator) -> Workload:
    width, height = 1920, 1080
    image = rng.integers(256, size=(height, width), dtype=np.uint8)
    padded = np.pad(image, 1, "edge").astype(np.int32)
    total = sum(padded[y : y + height, x : x + width] for y, x in np.ndindex(3, 3))
    arguments = (*sizes(width, height), image, np.zeros_like(image))
    return Workload(covering(SQUARE, width, height), SQUARE, arguments, total // 9)


@held_out
def resize(rng: Generator) -> Workload:
    width, height, scale = 1600, 900, np.float32(0.625)
    image = floats(rng, 564, 1002)
    (down, rows), (across, columns) = (np.modf(np.arange(n) * scale) for n in (height, width))
    rows, columns = rows.astype(int), columns.astype(int)
    lines = image[:, columns] + across * (image[:, columns + 1] - image[:, columns])
    expected = lines[rows] + down[:, None] * (lines[rows + 1] - lines[rows])
    arguments = (*sizes(width, height, image.shape[1]), scale, image, unwritten(height, width))
    return Workload(covering(SQUARE, width, height), SQUARE, arguments, expected, 1e-5)


@held_out
def dot_product(rng: Generator) -> Workload:
    n, blocks = 2_000_003, 512
    x, y = rng.random(n), rng.random(n)
    expected = np.bincount(np.arange(n) // ROW[0] % blocks, x * y)
    return Workload((blocks, 1), ROW, (*sizes(n), x, y, np.zeros(blocks)), expected, 1e-12)


@tuned
def shortest_paths(rng: Generator) -> Workload:
    n, k = 1500, 700
    lengths = rng.integers(1, 1000, size=(n, n), dtype=np.int32)
    expected = np.minimum(lengths, lengths[:, k, None] + lengths[k])
    return Workload(covering(SQUARE, n, n), SQUARE, (*sizes(n, k), lengths), expected)


@held_out
def fir(rng: Generator) -> Workload:
    n, taps = 4000 * ROW[0], floats(rng, 32)
    signal = floats(rng, n + taps.size)
    expected = np.einsum("ij,j->i", sliding_window_view(signal, taps.size)[:n], taps)
    return Workload(covering(ROW, n), ROW, (taps, signal, unwritten(n)), expected, 1e-5)


@held_out
def max_pool(rng: Generator) -> Workload:
    width, height = 1000, 750
    image = floats(rng, height, 2, width, 2)
    arguments = (*sizes(width, height), image, unwritten(height, width))
    return Workload(covering(ROW, width * height), ROW, arguments, image.max((1, 3)))


@held_out
def monte_carlo(_: Generator) -> Workload:
    n, points = 256 * ROW[0], 100
    state, hits = np.arange(n, dtype=np.uint32) * np.uint32(2654435761), np.zeros(n, np.int32)
    for _point in range(points):
        x = (state := state * 1664525 + 1013904223) >> 20
        y = (state := state * 1664525 + 1013904223) >> 20
        hits += x * x + y * y < 4096**2
    return Workload(covering(ROW, n), ROW, (*sizes(points), np.zeros_like(hits)), hits)


@held_out
def binary_search(rng: Generator) -> Workload:
    n, size = 200_003, 10_000
    table, keys = (rng.integers(2**30, size=count, dtype=np.int32) for count in (size, n))
    table.sort()
    arguments = (*sizes(n, size), table, keys, np.full(n, -1, np.int32))
    return Workload(covering(ROW, n), ROW, arguments, np.searchsorted(table, keys))


@tuned
def particles(rng: Generator) -> Workload:
    n, step = 500_009, np.float32(0.01)
    states = floats(rng, n, 6)
    expected = states.astype(np.float64)
    expected[:, 4] -= 9.8 * step
    expected[:, :3] += expected[:, 3:] * step
    return Workload(covering(ROW, n), ROW, (*sizes(n), step, states), expected, 1e-6)


@tuned
def life(rng: Generator) -> Workload:
    width, height = 1000, 700
    cells = rng.integers(2, size=(height, width), dtype=np.uint8)
    around = sum(np.roll(cells, (y - 1, x - 1), (0, 1)) for y, x in np.ndindex(3, 3)) - cells
    expected = (around == 3) | (around == 2) & cells
    arguments = (*sizes(width, height), cells, np.zeros_like(cells))
    return Workload(covering(SQUARE, width, height), SQUARE, arguments, expected)


@tuned
def dft(rng: Generator) -> Workload:
    n = 1024
    real, imaginary = floats(rng, 2, n)
    expected = np.fft.fft(real + 1j * imaginary).real
    arguments = (*sizes(n), real, imaginary, unwritten(n))
    return Workload(covering(ROW, n), ROW, arguments, expected, 1e-3)


@held_out
def gamma_curve(rng: Generator) -> Workload:
    n, power = 300_007, np.float32(2.2)
    image = rng.integers(256, size=3 * n, dtype=np.uint8)
    expected = np.round(255 * (image / 255) ** power)
    arguments = (*sizes(n), power, image, np.zeros_like(image))
    return Workload(covering(ROW, n), ROW, arguments, expected, 1 / 255)


@held_out
def transpose_naive(rng: Generator) -> Workload:
    width, height = 1500, 1000
    matrix = floats(rng, height, width)
    arguments = (*sizes(width, height), matrix, unwritten(width, height))
    return Workload(covering(SQUARE, width, height), SQUARE, arguments, matrix.T)


@tuned
def collatz(_: Generator) -> Workload:
    n = 30_011
    x, steps = np.arange(1, n + 1), np.zeros(n, np.int32)
    while (going := x != 1).any():
        x = np.where(going, np.where(x % 2, 3 * x + 1, x // 2), 1)
        steps += going
    return Workload(covering(ROW, n), ROW, (*sizes(n), np.full_like(steps, -1)), steps)


@held_out
def density(rng: Generator) -> Workload:
    n, width = 1024, np.float64(0.3)
    samples = rng.standard_normal(n)
    expected = np.exp(-0.5 * ((samples[:, None] - samples) / width) ** 2).mean(1)
    return Workload(
        covering(ROW, n), ROW, (*sizes(n), width, samples, np.zeros(n)), expected, 1e-12
    )


@held_out
def row_median(rng: Generator) -> Workload:
    rows, length = 20_011, 15
    x = floats(rng, rows, length)
    arguments = (*sizes(rows, length), x, unwritten(rows))
    return Workload(covering(ROW, rows), ROW, arguments, np.median(x, 1))


@tuned
def add_bias(rng: Generator) -> Workload:
    images, channels, area = 10, 64, 56 * 56
    x, bias = floats(rng, images, channels, area), floats(rng, channels, 1)
    arguments = (*sizes(x.size, channels, area), bias, x, unwritten(*x.shape))
    return Workload(covering(ROW, x.size), ROW, arguments, np.maximum(x + bias, 0))


@held_out
def convolution_direct(rng: Generator) -> Workload:
    width, height, radius = 640, 480, 3
    weights, image = floats(rng, 2 * radius + 1, 2 * radius + 1), floats(rng, height, width)
    windows = sliding_window_view(np.pad(image, radius), weights.shape)
    expected = np.einsum("yxij,ij->yx", windows, weights)
    arguments = (*sizes(width, height, radius), weights, image, unwritten(height, width))
    return Workload(covering(SQUARE, width, height), SQUARE, arguments, expected, 1e-5)


@tuned
def column_sums(rng: Generator) -> Workload:
    width, height, block = 3000, 1000, (128, 1)
    x = floats(rng, height, width)
    arguments = (*sizes(width, height), x, unwritten(width))
    return Workload(covering(block, width), block, arguments, x.sum(0, np.float64), 1e-5)


@held_out
def checksum(rng: Generator) -> Workload:
    n, length = 40_009, 50
    messages = rng.integers(256, size=(n, length), dtype=np.uint8)
    table = np.array([~zlib.crc32(bytes([byte]), 2**32 - 1) for byte in range(256)]).astype("u4")
    arguments = (*sizes(n, length), table, messages, np.zeros(n, np.uint32))
    return Workload(covering(ROW, n), ROW, arguments, np.array([*map(zlib.crc32, messages)]))


@held_out
def haar(rng: Generator) -> Workload:
    pairs, block = 1_500_007, (512, 1)
    x = floats(rng, pairs, 2)
    expected = np.stack([x[:, 0] + x[:, 1], x[:, 0] - x[:, 1]]) / 2
    return Workload(
        covering(block, pairs), block, (*sizes(pairs), x, unwritten(2, pairs)), expected
    )


@held_out
def distances(rng: Generator) -> Workload:
    n, block = 1300, (8, 8)
    points = floats(rng, n, 3)
    expected = np.sqrt(((points[:, None] - points) ** 2).sum(2))
    arguments = (*sizes(n), points, unwritten(n, n))
    return Workload(covering(block, n, n), block, arguments, expected, 1e-6)


@held_out
def adam(rng: Generator) -> Workload:
    n, rate = 1_000_003, np.float32(0.01)
    (g, first, weights), second = floats(rng, 3, n), floats(rng, n, low=0.1)
    expected = weights - rate * (0.9 * first + 0.1 * g) / np.sqrt(0.999 * second + 0.001 * g * g)
    return Workload((512, 1), ROW, (*sizes(n), rate, g, first, second, weights), expected, 1e-6)


@tuned
def degrees(rng: Generator) -> Workload:
    edges, nodes = 500_009, 50_000
    ends = rng.integers(nodes, size=edges, dtype=np.int32)
    arguments = (*sizes(edges), ends, np.zeros(nodes, np.int32))
    return Workload(covering(ROW, edges), ROW, arguments, np.bincount(ends, minlength=nodes))


EVERY = TUNED | HELD_OUT
