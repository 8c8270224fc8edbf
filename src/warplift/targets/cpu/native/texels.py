"""Reads and blends texels with the hardware's arithmetic, for a group of lanes at a time.

A *tap* is one texel for each lane, given by its address. A *footprint* is the four taps of one
slice of one level, with weights. All the weights of a fetch are integers that add up to 256.
Results go to four rows of words, one for each channel.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import add

from warplift.ir import nans
from warplift.ir.types import F32
from warplift.numerics.texture_descriptor import STEPS, Kind, Reading
from warplift.targets.cpu.native.builder import Expr, Operand, vector_of
from warplift.targets.cpu.native.routine import Routine, subroutine
from warplift.targets.cpu.native.texture_records import Fields, table

GROUP = 16  # lanes: fewer spend more on scalar work, and more take longer to compile
WORDS, FLOATS, ADDRESSES, DOUBLES = (vector_of(x, GROUP) for x in ("i32", "float", "i64", "double"))
MOST_FOOTPRINTS = 4
_SIGN, _MAGNITUDE, _INFINITY, _FRACTION = -1 << 31, (1 << 31) - 1, 0xFF << 23, (1 << 23) - 1
_NAN = nans.canonical(F32)
_KEPT_BITS = 27  # of a float texel, below the leading bit of its footprint's largest


class Vectors:
    """An array of them in memory."""

    def __init__(self, pointer: Expr, type: str = WORDS) -> None:
        self.pointer, self._type = pointer, type
        self._size = GROUP * (8 if type in (ADDRESSES, DOUBLES) else 4)

    @classmethod
    def new(cls, r: Routine, count: int, type: str = WORDS) -> "Vectors":
        return cls(r.allocate(f"[{count} x {type}]"), type)

    def at(self, index: Operand) -> Expr:
        return self.pointer + index * self._size

    def __getitem__(self, index: Operand) -> Expr:
        return self.at(index).load(self._type)

    def __setitem__(self, index: Operand, items: Expr) -> None:
        self.at(index).store(items)


def any_lane(condition: Expr) -> Expr:
    return condition.cast(f"i{GROUP}").ne(0)


def whole(x: Expr) -> Expr:
    """Floats that are known to fit, cut toward zero."""
    return x.code.let(WORDS, f"fptosi {x} to {WORDS}")


def floor(x: Expr) -> Expr:
    return x.code.intrinsic("floor", x.type, x)


def magnitude(x: Expr) -> Expr:
    return x.code.intrinsic("fabs", x.type, x)


# Reading


@subroutine
def _load_words(r: Routine, record: Expr, taps: Expr, count: Expr, start: Expr, to: Expr) -> None:
    """The word at byte `start` of each texel, or all of a smaller one."""
    shift = Fields(record)["size_shift"].umin(2)
    for number, type in enumerate(("i8", "i16", "i32")):
        with r.when(shift.eq(number)), r.loop(count) as tap:
            addresses, words = Vectors(taps, ADDRESSES).at(tap), r.const(WORDS, 0)
            for lane in range(GROUP):  # a gather is no faster on most CPUs that have one
                place = (addresses + 8 * lane).load("ptr") + start
                words = words.insert(lane, place.load(type).to("i32"))
            Vectors(to)[tap] = words


class _Channel:
    """One channel of some taps, whose words are loaded."""

    def __init__(self, record: Fields, number: Expr, words: Vectors) -> None:
        self.number, self.words = number, words
        self.reading, self.bits = record["reading"], record["bits"]
        self.is_signed = record["kind"].eq(int(Kind.SIGNED))
        self._shift, self._sign = number * self.bits & 31, self.is_signed.to("i32") << self.bits - 1
        is_colour = number < record["channels"].eq(4).select(3, 1)
        is_linear = self.reading.eq(int(Reading.SRGB)) & ~is_colour
        self.reading = is_linear.select(int(Reading.NORMALIZED), self.reading)

    def reads(self, reading: Reading) -> Expr:
        return self.reading.eq(int(reading))

    def code(self, tap: Operand) -> Expr:
        """Its bits, extended to a word."""
        bits = self.words[tap] >> self._shift & -1 >> 32 - self.bits
        return (bits ^ self._sign) - self._sign


@contextmanager
def _channels(r: Routine, record: Fields, taps: Expr, count: Expr) -> Iterator[_Channel]:
    words = Vectors.new(r, 4 * MOST_FOOTPRINTS)
    with r.loop(record["channels"]) as number:
        start = number * record["bits"]
        with r.when((start & 31).eq(0)):
            _load_words(r, record.pointer, taps, count, start >> 3, words.pointer)
        yield _Channel(record, number, words)


def _cleared(r: Routine, pointer: Expr) -> Vectors:
    """A channel that the format lacks is 0, even alpha."""
    results = Vectors(pointer)
    for number in range(4):
        results[number] = r.const(WORDS, 0)
    return results


def _widen_half(code: Expr) -> Expr:
    return code.to("i16").cast("half").to("float").cast("i32")


@subroutine
def _decode_srgb(r: Routine, code: Expr) -> Expr:
    values, words = table(r).address("srgb"), r.const(WORDS, 0)
    for lane in range(GROUP):
        words = words.insert(lane, (values + code[lane] * 4).load("i32"))
    return words


def _fraction(code: Expr, largest: Expr) -> Expr:
    """The most negative code is -1, as is the next."""
    return (code.max(-largest).to("float", True) / largest.to("float", True)).cast("i32")


@subroutine
def read(r: Routine, record: Expr, tap: Expr, to: Expr) -> None:
    """One tap, with no filter."""
    results = _cleared(r, to)
    with _channels(r, Fields(record), tap, r.const("i32", 1)) as channel:
        results[channel.number] = code = channel.code(0)
        with r.when(channel.reads(Reading.NORMALIZED)):
            largest = (1 << channel.bits - channel.is_signed.to("i32")) - 1
            results[channel.number] = _fraction(code, largest)
        with r.when(channel.reads(Reading.HALF)):  # a NaN keeps its bits
            special = code << 16 & _SIGN | _INFINITY | (code & 0x3FF) << 13
            results[channel.number] = (code & 0x7C00).eq(0x7C00).select(special, _widen_half(code))
        with r.when(channel.reads(Reading.SRGB)):
            results[channel.number] = _decode_srgb(r, code)


@subroutine
def gather(r: Routine, record: Expr, taps: Expr, number: Expr, to: Expr) -> None:
    """One channel of a footprint. Each texel passes through the filter, with all the weight."""
    fields, results, words = Fields(record), _cleared(r, to), Vectors.new(r, 4)
    with r.when(number < fields["channels"]):
        start = number * fields["bits"] >> 5 << 2
        _load_words(r, record, taps, r.const("i32", 4), start, words.pointer)
        channel = _Channel(fields, number, words)
        with r.loop(4) as position:
            code = channel.code(0b00_01_11_10 >> 2 * position & 3)  # anticlockwise from (0, 1)
            results[position] = code
            with r.when(channel.reads(Reading.NORMALIZED)):
                results[position] = _normalized_result(channel, code * STEPS)
            with r.when(channel.reads(Reading.SRGB)):
                results[position] = _decode_srgb(r, code)
            with r.when(fields["kind"].eq(int(Kind.FLOAT))):
                bits = _flushed(channel.reads(Reading.HALF).select(_widen_half(code), code))
                results[position] = ((bits & _MAGNITUDE) > _INFINITY).select(_NAN, bits)


def _flushed(bits: Expr) -> Expr:
    return (bits & _INFINITY).eq(0).select(bits & _SIGN, bits)


# Blending


@subroutine
def blend(r: Routine, record: Expr, taps: Expr, weights: Expr, footprints: Expr, to: Expr) -> None:
    results, count = _cleared(r, to), 4 * footprints
    with (
        _channels(r, Fields(record), taps, count) as channel,
        r.either(channel.reads(Reading.NORMALIZED)) as (integers, floats),
    ):
        with integers:
            total = r.variable(r.const(WORDS, 0))
            with r.loop(count) as tap:
                total.set(total.get() + channel.code(tap) * Vectors(weights)[tap])
            results[channel.number] = _normalized_result(channel, total.get())
        with floats:
            results[channel.number] = _blend_floats(r, channel, Vectors(weights), footprints)


def _normalized_result(channel: _Channel, total: Expr) -> Expr:
    """The filter's result has 16 bits, whatever the texels have."""
    is_byte = channel.bits.eq(8)
    rounded = (total * is_byte.select(257, 1) + STEPS // 2).ashr(8)
    from_signed_bytes = total + (257 * total.ashr(4) + 1024).ashr(11)
    code = (is_byte & channel.is_signed).select(from_signed_bytes, rounded)
    return _fraction(code, channel.is_signed.select(0x7FFF, 0xFFFF))


def _exponent(bits: Expr) -> Expr:
    return bits.field(23, 8)


def _power_of_two(exponent: Expr) -> Expr:
    return ((exponent + 1023).to("i64") << 52).cast("double")


def _decode_floats(r: Routine, channel: _Channel, count: Expr) -> tuple[Vectors, Vectors]:
    """Each tap as a float, and as another whose exponent the filter takes for its own."""
    values, scales = (r.variable(channel.words.pointer) for _ in range(2))
    with r.when(~channel.reads(Reading.FLOAT)):
        decoded, scaled = (Vectors.new(r, 4 * MOST_FOOTPRINTS) for _ in range(2))
        with r.loop(count) as tap, r.either(channel.reads(Reading.HALF)) as (half, srgb):
            with half:
                decoded[tap] = scaled[tap] = _widen_half(channel.code(tap))
            with srgb:  # each eight entries of its table share the exponent of the last
                decoded[tap] = _decode_srgb(r, code := channel.code(tap))
                scaled[tap] = _decode_srgb(r, code | 7)
        values.set(decoded.pointer)
        scales.set(scaled.pointer)
    return Vectors(values.get()), Vectors(scales.get())


def _aligned(bits: Expr, top: Expr, kept: Expr) -> Expr:
    """A float in units of 2^(top - _KEPT_BITS), cut toward zero to `kept` bits below `top`."""
    exponent, sign, lost = _exponent(bits), bits.ashr(31), _KEPT_BITS - kept
    significand = exponent.eq(0).select(0, (bits & _FRACTION | 1 << 23) << _KEPT_BITS - 23)
    return (significand >> (top - exponent).umin(31) & -1 << lost ^ sign) - sign


def _footprint_sum(values: Sequence[Expr], weights: Sequence[Expr], top: Expr, kept: Expr) -> Expr:
    """Exactly, in the units of `_aligned`. It has 37 bits, so is made in two parts."""
    texels = [_aligned(bits, top, kept) for bits in values]
    high = reduce(add, (x.ashr(16) * weight for x, weight in zip(texels, weights)))
    low = reduce(add, ((x & 0xFFFF) * weight for x, weight in zip(texels, weights)))
    return high.to("double", True) * 2.0**16 + low.to("double", True)


def _blend_floats(r: Routine, channel: _Channel, weights: Vectors, footprints: Expr) -> Expr:
    values, scales = _decode_floats(r, channel, 4 * footprints)
    is_single = channel.reads(Reading.FLOAT)
    kept = is_single.select(_KEPT_BITS, channel.reads(Reading.HALF).select(14, 7))
    highest, signs = r.variable(r.const(WORDS, 0)), r.variable(r.const(WORDS, _SIGN))
    sums, tops = Vectors.new(r, MOST_FOOTPRINTS, DOUBLES), Vectors.new(r, MOST_FOOTPRINTS)
    with r.loop(footprints) as number:
        taps = [4 * number + n for n in range(4)]
        shares, bits = [weights[tap] for tap in taps], [values[tap] for tap in taps]
        sizes = (share.eq(0).select(0, scales[tap] & _INFINITY) for share, tap in zip(shares, taps))
        tops[number] = top = reduce(Expr.max, sizes) >> 23
        sums[number] = _footprint_sum(bits, shares, top, kept)
        highest.set(highest.get().max(top))
        for share, x in zip(shares, bits):  # a zero is negative only if all that counts is
            signs.set(signs.get() & (x | share - 1))

    total = r.variable(sums[0] * 2)  # in halves of the units of the highest footprint
    with r.when(footprints > 1):
        total.set(0)
        with r.loop(footprints) as number:
            scale = _power_of_two(tops[number] - highest.get() + 1)
            total.set(total.get() + floor(sums[number] * scale))
    exact = total.get() * _power_of_two(highest.get() - (127 + _KEPT_BITS + 1 + 8))
    result = r.variable(_flushed(_rounded(r, exact, channel)) | signs.get())
    with r.when(any_lane(is_special := highest.get().eq(0xFF)), likely=False):
        special = _special_sum(r, values, weights, 4 * footprints)
        result.set(is_special.select(special, result.get()))
    return result.get()


def _rounded(r: Routine, exact: Expr, channel: _Channel) -> Expr:
    """To a float's precision or a half's, with ties away from zero."""
    lost = channel.reads(Reading.FLOAT).select(52 - 23, 52 - 10, "i64")
    rounded = r.variable((exact.cast("i64") + (1 << lost - 1) & -1 << lost).cast("double"))
    with r.when(channel.reads(Reading.HALF)):
        size = magnitude(exact)
        subnormal = r.intrinsic("copysign", DOUBLES, floor(size * 2.0**24 + 0.5) * 2.0**-24, exact)
        rounded.set((size < 2.0**-14).select(subnormal, rounded.get()))
    return rounded.get().to("float").cast("i32")


def _special_sum(r: Routine, values: Vectors, weights: Vectors, count: Expr) -> Expr:
    """Of the infinities and NaNs alone."""
    total = r.variable(r.const(FLOATS, 0))
    with r.loop(count) as tap:
        counts = _exponent(values[tap]).eq(0xFF) & weights[tap].ne(0)
        total.set(total.get() + counts.select(values[tap], 0).cast("float"))
    return total.get().eq(total.get()).select(total.get().cast("i32"), _NAN)
