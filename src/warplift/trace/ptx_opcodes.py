"""The nearest machine opcode to each instruction of PTX. One instruction stays one."""

import re

from warplift.instrument.probes import Category, Instruction

# For integers, and for floats of 16, 32 and 64 bits.
_ARITHMETIC = {
    "add sub addc subc neg abs": ("IADD3", "HADD2", "FADD", "DADD"),
    "mul mul24": ("IMAD", "HMUL2", "FMUL", "DMUL"),
    "mad madc mad24 fma": ("IMAD", "HFMA2", "FFMA", "DFMA"),
    "min max": ("IMNMX", "HMNMX2", "FMNMX", "DSETP"),
    "setp testp": ("ISETP", "HSETP2", "FSETP", "DSETP"),
    "set": ("ISETP", "HSET2", "FSET", "DSETP"),
}
_COLUMNS: dict[Category, int] = {"integer": 0, "float16": 1, "float32": 2, "float64": 3}
# By the longest start of an instruction that is here. `opcodes.py` has defaults for the rest.
_STARTS = {
    "MUFU.RCP": "div rem rcp", "MUFU.SQRT": "sqrt", "MUFU.RSQ": "rsqrt", "MUFU.SIN": "sin",
    "MUFU.COS": "cos", "MUFU.EX2": "ex2", "MUFU.LG2": "lg2", "MUFU.TANH": "tanh",
    "LOP3": "and or xor not cnot lop3 copysign", "SHF": "shl shr shf bfe bfi", "PRMT": "prmt",
    "POPC": "popc", "FLO": "clz bfind fns", "BREV": "brev", "BMSK": "bmsk", "SGXT": "szext",
    "IDP": "dp2a dp4a", "VABSDIFF": "sad vabsdiff", "MOV": "mov cvta", "SEL": "selp slct",
    "QSPC": "isspacep", "SHFL": "shfl", "VOTE": "vote activemask", "MATCH": "match",
    "REDUX": "redux", "MOVM": "movmatrix", "BRA": "bra", "BRX": "brx", "CALL": "call",
    "EXIT": "exit", "BPT": "trap brkpt", "NANOSLEEP": "nanosleep", "PMTRIG": "pmevent",
    "BAR.SYNC": "bar barrier", "WARPSYNC": "bar.warp", "MEMBAR": "membar fence",
    "NOP": "barrier.cluster fence.proxy membar.proxy", "LDGDEPBAR": "cp.async.commit_group",
    "DEPBAR.LE": "cp.async.wait_group cp.async.wait_all", "HMMA": "wgmma.mma_async tcgen05.mma",
    "TEX": "tex", "TLD4": "tld4", "TXQ": "txq suq", "SULD": "suld", "SUST": "sust",
    "SURED": "sured", "CCTL": "prefetch prefetchu discard applypriority",
}  # fmt: skip
_BY_START = {start: opcode for opcode, starts in _STARTS.items() for start in starts.split()}
_BY_TYPE = {name: opcodes for names, opcodes in _ARITHMETIC.items() for name in names.split()}
_SPACES: dict[Category, str] = {"global": "G.E", "shared": "S", "local": "L", "generic": ".E"}
_TYPE = re.compile(r"([bsuf]|bf|tf)(\d+)(?:x(\d))?")
_SCOPES = {
    "cta": "SM",
    "cluster": "GPU",
    "gpu": "GPU",
    "sys": "SYS",
    "volatile": "SYS",
    "cg": "GPU",
}


def machine_words(row: Instruction) -> tuple[str, ...]:
    """An opcode and its modifiers. It is PTX's own if only the category tells what is nearest."""
    words = tuple(word.partition("::")[0] for word in row.spelling.words)
    return tuple(
        (_access(row, words) if row.spelling.has_address else _other(row, words)).split(".")
    )


def _other(row: Instruction, words: tuple[str, ...]) -> str:
    opcode, category = words[0], row.category
    if category == "constant":
        return "LDC"
    if opcode == "ret":
        return "RET" if row.branches else "EXIT"
    if opcode == "cvt":
        return _conversion(words)
    if "mma" in words[:2] and opcode in ("mma", "wmma"):
        return "DMMA" if "f64" in words else "IMMA" if "s32" in words else "HMMA"
    if opcode in _BY_TYPE:
        return _BY_TYPE[opcode][_COLUMNS[category]]
    if "pred" in words and category in ("integer", "move"):
        return "PLOP3"
    starts = (".".join(words[:length]) for length in (3, 2, 1))
    return next((_BY_START[start] for start in starts if start in _BY_START), opcode)


def _conversion(words: tuple[str, ...]) -> str:
    kinds = [found[1] for found in map(_TYPE.fullmatch, words) if found]
    if len(kinds) < 2:  # one is a float of 8 bits or fewer
        return "F2F"
    target, source = ("F" if "f" in kind else "I" for kind in kinds[:2])
    return f"{source}2{target}"


def _access(row: Instruction, words: tuple[str, ...]) -> str:
    opcode, space = words[0], _SPACES[row.category]
    if opcode in ("ldmatrix", "stmatrix"):
        return f"{opcode[:2].upper()}SM.16"
    if opcode == "wmma":
        return f"{'LD' if 'load' in words else 'ST'}{space}"
    if opcode == "cp":
        return f"LDGSTS.E{_size(8 * row.spelling.immediate)}"
    verb = words[1].partition("_")[0] if opcode == "multimem" else opcode.removesuffix("u")
    types = (found for found in map(_TYPE.fullmatch, words) if found)
    bits = next((int(found[2]) * int(found[3] or 1) for found in types), 32)
    bits *= next((int(word[1]) for word in words if word in ("v2", "v4", "v8")), 1)
    name = f"{verb.upper()}{space}"
    if verb == "red":
        name = "ATOMS" if row.category == "shared" else "RED.E"
    scopes = [f".STRONG.{_SCOPES[word]}" for word in words if word in _SCOPES and "E" in space]
    return f"{name}{_size(bits)}{''.join(scopes[:1])}{'.CONSTANT' * ('nc' in words)}"


def _size(bits: int) -> str:
    return "" if bits == 32 else f".{'U' * (bits < 32)}{bits}"
