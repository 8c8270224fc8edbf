"""Where the arguments of a `print` lie in its buffer, as its format says."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

_CONVERSION = re.compile(
    rb"%(?P<options>[-+ #0]*(?:\*|\d*)(?:\.(?P<precision>\*|\d*))?)"
    rb"(?P<length>hh?|ll?|[zjtL]|)(?P<kind>[%a-zA-Z])"
)
_MOST_ARGUMENTS = 32  # CUDA prints the conversions after these as they stand


class Argument(NamedTuple):
    offset: int  # each lies at its own alignment
    code: str  # as the struct module names its type


def conversions(template: bytes) -> Iterator[tuple[re.Match[bytes], list[Argument]]]:
    """Yields each conversion of a format with its arguments: its stars, and then its value."""
    end = taken = 0
    for found in _CONVERSION.finditer(template):
        arguments = []
        codes = _codes(found)
        taken += len(codes)
        for code in codes if taken <= _MOST_ARGUMENTS else ():
            size = struct.calcsize(code)
            arguments.append(Argument(end + -end % size, code))
            end = arguments[-1].offset + size
        yield found, arguments


def _codes(found: re.Match[bytes]) -> str:
    kind, stars = found["kind"], "i" * found["options"].count(b"*")
    if kind in b"eEfFgGaA":
        return stars + "d"
    if kind in b"sp" or (kind in b"diouxX" and found["length"] not in (b"", b"h", b"hh")):
        return stars + "Q"
    return stars + "i" if kind in b"cdiouxX" else ""
