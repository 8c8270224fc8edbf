"""Names and numbers as a reader wants them, in any target's text."""

import math
import re

from warplift.ir import floats
from warplift.ir.types import F32, F64, Type

_NAME_IN_SYMBOL = re.compile(r"[1-9][0-9]{0,3}")
_LOCAL_NAME = re.compile(r"_ZZ.*E([1-9][0-9]?)([A-Za-z_]\w*?)(_[0-9]+)?")


def plain_name(text: str, default: str) -> str:
    """Made of the letters and digits in the text, and not reserved to the implementation."""
    name = "_".join(re.findall(r"[A-Za-z0-9]+", text))[:48]
    return name if name[:1].isalpha() else default


def short_name(symbol: str) -> str:
    """The last part of a mangled name, without its scopes, arguments or number."""
    symbol = (
        max(symbol.split("$")[-2:], key=lambda part: part.startswith(("_Z", "__")))
        if "$" in symbol
        else symbol
    )
    if local := _LOCAL_NAME.fullmatch(symbol):
        return plain_name((local[2] + (local[3] or ""))[: int(local[1])], "data")
    name, position = (
        symbol,
        len(prefix[0]) if (prefix := re.match(r"_ZN?K?L?", symbol)) else len(symbol),
    )
    while length := _NAME_IN_SYMBOL.match(symbol, position):
        position = length.end() + int(length[0])
        name = symbol[length.end() : position]
        if not symbol.startswith("_ZN"):
            break
    return plain_name(re.sub(r"^__internal_[0-9]+|^__cuda_sm[0-9x]+", "", name), "unnamed")


def shortest_decimal(type: Type, bits: int) -> str:
    """The shortest that gives the float. A half's is a float that rounds to it."""
    short = number = floats.decode(type, bits)
    for digits in range(9) if type is not F64 and math.isfinite(number) else ():
        short = float(f"{number:.{digits}e}")
        if floats.encode(type, floats.decode(F32, floats.encode(F32, short))) == bits:
            break
    return repr(short)
