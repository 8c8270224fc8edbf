"""Which machine opcodes Accel-Sim knows, and the nearest of those to any other."""

from warplift.instrument.probes import Category, Spelling

MOST_SOURCES = 4  # that its parser takes
# Of the opcodes that warplift lifts, those that each of its tables adds to the one before.
_ADDED = {
    70: "ATOM ATOMG ATOMS B2R BAR BMOV BMSK BPT BRA BREAK BREV BRX BSSY BSYNC CALL CCTL CCTLL CS2R"
    " DADD DEPBAR DFMA DMUL DSETP ERRBAR EXIT F2F F2I FADD FADD32I FCHK FFMA FFMA32I FLO FMNMX FMUL"
    " FMUL32I FRND FSEL FSET FSETP FSWZADD HADD2 HADD2_32I HFMA2 HFMA2_32I HMMA HMUL2 HMUL2_32I"
    " HSET2 HSETP2 I2F I2I I2IP IABS IADD IADD3 IADD32I IDP IMAD IMMA IMNMX IMUL ISETP LD LDC LDG"
    " LDL LDS LEA LEPC LOP3 MATCH MEMBAR MOV MOV32I MUFU NANOSLEEP NOP P2R PLOP3 PMTRIG POPC PRMT"
    " QSPC R2P RED RET RPCMOV S2R SEL SGXT SHF SHFL ST STG STL STS TEX TLD TLD4 TXD TXQ VABSDIFF"
    " VABSDIFF4 VOTE WARPSYNC YIELD",
    75: "BMMA BRXU F2FP LDSM MOVM R2UR S2UR SULD SURED SUST UBMSK UBREV UFLO UIADD3 UIMAD UISETP"
    " ULDC ULEA ULOP3 UMOV UP2UR UPLOP3 UPOPC UPRMT UR2UP USEL USGXT USHF VOTEU",
    80: "DMMA F2IP HMNMX2 I2FP LDGDEPBAR LDGSTS REDUX UF2FP",
    86: "",
}
VERSIONS = tuple(_ADDED)  # it stops at any other
_KNOWN = {
    v: {name for old in VERSIONS if old <= v for name in _ADDED[old].split()} for v in VERSIONS
}

_ACCESSES = {"REDG": "RED", "LDGMC": "LDG", "STSM": "STS", "SYNCS": "ATOMS", "ARRIVES": "ATOMS"}
_ACCESSES |= {"LDGSTS": "LDG", "LDSM": "LDS"}  # for PTX that is newer than its target says
_OTHERS = {
    "VIMNMX": "IMNMX", "VIMNMX3": "IMNMX", "FMNMX3": "FMNMX", "FADD2": "FADD", "FMUL2": "FMUL",
    "LDCU": "ULDC", "CS2UR": "S2UR", "CREDUX": "REDUX",
}  # fmt: skip
_BY_CATEGORY: dict[Category, str] = {
    "integer": "IADD3", "float16": "HFMA2", "float32": "FFMA", "float64": "DFMA",
    "conversion": "F2F", "move": "MOV", "warp": "VOTE", "uniform": "UMOV",
}  # fmt: skip


def nearest_version(version: int) -> int:
    return max((known for known in VERSIONS if known <= version), default=VERSIONS[0])


def access_bytes(words: tuple[str, ...]) -> int:
    """The width that Accel-Sim reads from an opcode: its first number of bits, or else a word."""
    sizes = (word.removeprefix("U") for word in words)
    return next((int(size) for size in sizes if size.isdigit()), 32) // 8


def simulable(spelling: Spelling, category: Category, version: int, has_groups: bool) -> Spelling:
    """The same instruction, or the nearest one that does not stop the simulator.

    `has_groups` says whether the kernel commits groups of asynchronous copies.
    """
    (opcode, *modifiers), known = spelling.words, _KNOWN[version]
    if spelling.has_address:
        # It takes a signed byte or half for a word, which on the stack must then be aligned.
        sizes = {"256": "128"} | ({"S8": "U8", "S16": "U16"} if opcode == "LDL" else {})
        modifiers = [sizes.get(word, word) for word in modifiers]
        opcode = opcode if opcode in known else _ACCESSES[opcode]
    elif opcode not in known:
        choices = _OTHERS.get(opcode), "HMMA" * opcode.endswith("MMA"), _BY_CATEGORY.get(category)
        opcode, modifiers = next((name for name in choices if name in known), "NOP"), []
    if opcode == "DEPBAR" and not has_groups:  # it would look for the groups to leave pending
        spelling = spelling._replace(immediate=0)
    return spelling._replace(words=(opcode, *modifiers), sources=spelling.sources[:MOST_SOURCES])
