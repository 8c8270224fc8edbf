"""Reads the matrices that the tensor cores find in shared memory through 64-bit descriptors.

A *line* is a row of A or a column of B. Memory holds 16-byte *chunks* of a line or, if the matrix
is transposed, of one k across neighbouring lines. A swizzle then moves whole chunks about.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.routine import Routine, subroutine
from warplift.targets.cpu.native.watching import touched

_CHUNK = 16
_WIDE_ATOMS = 1  # Blackwell's mode that swizzles 128 bytes in pairs of chunks


class Descriptor(NamedTuple):
    """Its fields, in bytes."""

    origin: Expr  # the shared offset that address 0 stands for
    start: Expr
    leading: Expr
    stride: Expr
    phase: Expr  # the 128-byte row at which the swizzle's pattern starts
    width: Expr  # of the swizzle; one chunk if there is none
    atom: Expr  # what the swizzle moves as one


def _decode(r: Routine, bits: Expr, origin: Expr, mode: Expr) -> Descriptor:
    """The mode is numbered as on Blackwell."""
    start, leading, stride = (bits.field(at, 14).to("i32") * _CHUNK for at in (0, 16, 32))
    width = mode.eq(0).select(_CHUNK, 128 >> (mode - 1 >> 1 & 3))
    atom = mode.eq(_WIDE_ATOMS).select(2 * _CHUNK, _CHUNK)
    return Descriptor(origin, start, leading, stride, bits.field(49, 3).to("i32"), width, atom)


def hopper_descriptor(r: Routine, bits: Expr, origin: Expr) -> Descriptor:
    return _decode(r, bits, origin, bits.field(62, 2).to("i32") << 1)


def blackwell_descriptor(r: Routine, bits: Expr, origin: Expr) -> Descriptor:
    mode = bits.field(61, 3).to("i32")
    r.trap_unless((mode & 1).eq(0) | mode.eq(_WIDE_ATOMS), "a matrix has swizzle mode {}", mode)
    r.trap_unless(bits.field(52, 1).eq(0), "a matrix's absolute leading address is not supported")
    return _decode(r, bits, origin, mode)


@contextmanager
def _walk(
    r: Routine, matrix: Descriptor, transposed: Expr, *extent: Expr
) -> Iterator[tuple[Expr, Expr, Expr]]:
    """Memory's rows come in groups, and each row in pieces as wide as the swizzle."""
    origin, start, leading, stride, phase, width, atom = matrix
    first_row, rows, first_byte, pitch = extent
    plain, narrow = width.eq(_CHUNK), atom.eq(_CHUNK)
    r.trap_unless(narrow | transposed, "only a transposed matrix may have 32-byte atoms")
    group_step = (plain & transposed).select(leading, stride)
    piece_step = transposed.select(plain.select(stride, leading), plain.select(leading, width))
    group_bits, piece_bits = narrow.select(3, 2), r.intrinsic("ctpop", "i32", width - 1)
    with r.loop(pitch, step=_CHUNK) as column:
        byte = first_byte + column
        piece = start + (byte >> piece_bits) * piece_step + (byte & width - 1)
        with r.loop(rows) as n:
            group = (first_row + n) >> group_bits
            address = piece + group * group_step + (first_row + n - (group << group_bits)) * width
            swizzled = address ^ ((address >> 7) - phase) * atom & width - 1
            yield n, column, origin + swizzled


def _extent(
    lines: Expr | int, size: Expr | int, element: Expr | int, across: Expr, first: Expr | int
) -> tuple[Expr, ...]:
    pitch = across.select(lines * element + (_CHUNK - 1) & -_CHUNK, size)
    rows = across.select(0, first), across.select(size // element, lines)
    return *rows, across.select(first * element, 0), pitch


def each_chunk(
    r: Routine,
    matrix: Descriptor,
    lines: Expr | int,
    size: Expr | int,
    element: Expr | int = 1,
    transposed: Expr | bool = False,
    first: Expr | int = 0,
) -> AbstractContextManager[tuple[Expr, Expr, Expr]]:
    """Loops over what `read_matrix` copies: its row and byte in the copy, and its shared offset."""
    across = transposed if isinstance(transposed, Expr) else r.const("i1", transposed)
    return _walk(r, matrix, across, *_extent(lines, size, element, across, first))


@subroutine
def _unswizzle(r: Routine, target: Expr, transposed: Expr, *given: Expr) -> None:
    extent, pitch = given[:4], given[3]
    with _walk(r, Descriptor(*given[4:]), transposed, *extent) as (row, column, offset):
        (target + (row * pitch + column)).store(r.shared(offset, _CHUNK).load(f"<{_CHUNK} x i8>"))
        touched(r, offset, _CHUNK)


def read_matrix(
    r: Routine,
    target: Expr,
    matrix: Descriptor,
    lines: Expr | int,
    size: Expr | int,
    element: int = 1,
    transposed: Expr | bool = False,
    first: Expr | int = 0,
) -> Expr:
    """Copies so many lines of `size` bytes to `target`, without the swizzle. Gives their pitch.

    A transposed matrix, whose elements have `element` bytes, stays so: the pitch is then from one k
    to the next, in whole chunks. `size` and `first` are multiples of 16.
    """
    across = transposed if isinstance(transposed, Expr) else r.const("i1", transposed)
    extent = _extent(lines, size, element, across, first)
    _unswizzle(r, target, across, *extent, *matrix)
    return extent[-1]
