"""Writes the table by which inlined functions of CUDA's mathematical library are recognised.

    python bench/library_fingerprints.py [--arch 90 ...]

Each call is compiled by the installed nvcc, for every architecture and in a few surroundings, and
lifted from machine code and from PTX. The table holds only hashes. It must be made again for
another release of nvcc, and when a normal form in `passes/lift/proofs/` changes.
"""

import argparse
import subprocess
import sys
from collections import defaultdict
from itertools import product

import warplift
from tests.support.toolchain import ARCHITECTURES, CUDA, cubin, nvcc
from warplift.analysis.loops import find_loops
from warplift.ir import cfg, ops
from warplift.ir.identities import uncast
from warplift.passes.library.forms import COMPILERS, TABLE, Needs, compiler_of
from warplift.passes.library.hashing import fingerprint_of_routine
from warplift.passes.library.search import Search, anchor_of, floats_under

BOTH = [
    "exp", "exp2", "exp10", "expm1", "log", "log2", "log10", "log1p", "tanh", "sinh", "cosh", "erf",
    "erfc", "atan", "asin", "acos", "rsqrt", "cbrt",
]  # fmt: skip
TRIGONOMETRIC = ["sinf", "cosf", "tanf", "sincosf.0", "sincosf.1"]
FLOAT_ONLY = [*TRIGONOMETRIC, "__expf", "__exp10f", "__logf", "__log2f", "__log10f", "erfinvf"]
FLOAT_ONLY += ["sinpif", "cospif", "normcdff"]
POWERS = ["x y", "|x| y", "x 2.0", "x 3.0", "x 0.5", "x 1.5"]
FLOAT_POWERS = [f"x {y}" for y in (4.0, 5.0, 0.25, 0.75, 2.2, 2.4, -0.5, -1.5, -2.0)]
FLOAT_POWERS += ["2.0 x", "10.0 x", "10000.0 x"]

SURROUNDINGS = [
    "T x = *xs, y = *ys; *out = CALL;",
    """_Pragma("unroll 1") for (int i = threadIdx.x; i < n; i += 7) {
        T x = xs[i], y = ys[i]; other[i] += x + i; out[i] = CALL; other[i + n] *= y; MORE }""",
    # The rest are only for the COMMON calls.
    "T x = -*xs, y = -*ys; *out = CALL;",
    "T x = xs[threadIdx.x], y = *ys; *other = COMPANION; *out = CALL;",
    "T x = xs[threadIdx.x], y = *ys; if (x != y) *out = CALL; other[threadIdx.x] = x;",
]
NEGATED, WITH_COMPANION = 2, 3
# Each with another call that is often beside it, and that nvcc shares code with.
COMMON = {
    "sinf x": "cosf(x)", "cosf x": "sinf(x)", "tanf x": "sinf(x)", "logf x": "powf(x, y)",
    "powf x y": "logf(x)", "powf x 2.0": "powf(y, 2.0f)", "erff x": "tanhf(x)",
    "tanhf x": "erff(x)", "sin x": "cos(x)", "cos x": "sin(x)", "exp x": "log(x)",
    "log x": "exp(x) + pow(x, 2.0)", "pow x y": "log(x) + pow(y, 2.0)", "pow x 2.0": "pow(y, 2.0)",
}  # fmt: skip
KERNEL = """extern "C" __global__ void {}({type} *out, {type} *xs, {type} *ys, {type} *other, int n)
{{ typedef {type} T; {body} }}
"""
PRELUDE = """__device__ float kept;
__device__ inline float sincosf_0(float x) { float s, c; sincosf(x, &s, &c); kept = c; return s; }
__device__ inline float sincosf_1(float x) { float s, c; sincosf(x, &s, &c); kept = s; return c; }
"""


def calls():
    """Each as in the table, with its type."""
    yield from ((f"{name} x", "float") for name in FLOAT_ONLY)
    yield from ((f"powf {operands}", "float") for operands in FLOAT_POWERS)
    yield "__fdividef y x", "float"
    yield from ((f"{name} x", "double") for name in ("sin", "cos", "tan"))
    for suffix, type in (("f", "float"), ("", "double")):
        yield from ((f"{name}{suffix} x", type) for name in BOTH)
        yield from ((f"pow{suffix} {operands}", type) for operands in POWERS)
        yield f"atan2{suffix} y x", type


def expression(call, type):
    name, *words = call.split()
    args = [w if w in "xy" else f"fabs({w[1]})" if "|" in w else f"({type}){w}" for w in words]
    return f"{name.replace('.', '_')}({', '.join(args)})"


def cases():
    """The name of each kernel, its call and type, and the number of its surroundings."""
    for number, (call, type) in enumerate(calls()):
        for n in range(len(SURROUNDINGS) if call in COMMON else NEGATED):
            yield f"k{number}_{n}", call, type, n


def source():
    kernels = []
    for name, call, type, n in cases():
        # A second caller keeps ptxas from specialising pow's subroutine.
        more = "other[0] = pow(other[1], other[2]);" * call.startswith("pow ")
        body = SURROUNDINGS[n].replace("CALL", expression(call, type)).replace("MORE", more)
        kernels.append(
            KERNEL.format(name, type=type, body=body.replace("COMPANION", COMMON.get(call, "")))
        )
    return PRELUDE + "".join(kernels)


def builds(arch):
    yield cubin(source(), arch, "-w")
    if arch in COMPILERS:
        yield nvcc(source(), f"-arch=sm_{arch}", "-ptx", "-w", suffix=".ptx")


def examine(module, call, negated):
    """The fingerprint of what a kernel stores, an anchor that finds it, and how to search."""
    kernel = module.kernel
    search = Search(kernel, routines_of(module))
    out, *bases = kernel.arguments[: 2 + ("y" in call.split())]
    inputs = [search.readings(_loaded(search, base)) for base in bases]
    stores = (
        v for v in kernel.values() if v.op is ops.STORE and v.args[0] in _derived(search, out)
    )
    stored = {uncast(store.args[1]) for store in stores}
    by_exponent = call.split()[0] in TRIGONOMETRIC
    needs = Needs.EXPONENTS if by_exponent else Needs.TWO if len(bases) == 2 else Needs.ONE
    for arguments in product(*(each[1:] if negated else each[:1] for each in inputs)):
        sites = search.sites(list(arguments), kernel.blocks[0], by_exponent)
        if site := next((s for s in sites if s.value in stored and not s.product), None):
            uses = [
                value
                for value in kernel.values()
                if anchor_of(value) is not None
                and any(arguments[0].value in floats_under(arg) for arg in value.args[:2])
            ]
            return (site.fingerprint, anchor_of(max(uses, key=_rarity)), needs) if uses else None
    return None


def routines_of(module):
    return {fingerprint_of_routine(f) for f in module.functions[1:] if find_loops(f)}


def _derived(search, pointer):
    """The pointers that are made from it."""
    return cfg.reachable(
        [pointer], lambda x: (u for u in search.users[x] if u.type is pointer.type)
    )


def _loaded(search, base):
    (load,) = (u for x in _derived(search, base) for u in search.users[x] if u.op is ops.LOAD)
    casts = (user for user in search.users[load] if user.op is ops.BITCAST)
    return load if load.type.kind == "float" else next(casts)


def _rarity(value):
    """A constant with many bits is seldom in other code."""
    return max(arg.imm.bit_count() for arg in value.args[:2] if arg.op is ops.CONST)


def table(modules):
    """From pairs of an architecture and a function from a kernel's name to its IR."""
    compilers, anchors, lines = defaultdict(set), defaultdict(lambda: Needs(0)), defaultdict(set)
    for arch, lifted in modules:
        for name, call, _, n in cases():
            if not (found := examine(module := lifted(name), call, negated=n == NEGATED)):
                print(f"{call}: no fingerprint in surroundings {n} for sm_{arch}", file=sys.stderr)
                continue
            fingerprint, anchor, needs = found
            compilers[call, fingerprint].add(compiler_of(arch))
            lines["routines"] |= routines_of(module)
            if n != WITH_COMPANION:
                anchors[anchor] |= needs
    for anchor, needs in anchors.items():
        lines[f"anchors {int(needs)}"].add(anchor)
    for (call, fingerprint), found_in in compilers.items():
        lines[f"{','.join(map(str, sorted(found_in)))} {call}"].add(fingerprint)
    version = subprocess.check_output([CUDA / "bin" / "nvcc", "--version"], text=True)
    heading = f"# Made by bench/library_fingerprints.py. {version.splitlines()[-2]}\n"
    heads = sorted(lines, key=lambda head: (head[0].isdigit(), head.split()[1:], head))
    return heading + "".join(
        f"{h}: {' '.join(f'{x:x}' for x in sorted(lines[h]))}\n" for h in heads
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", type=int, nargs="+", default=ARCHITECTURES)
    loaded = (
        (arch, warplift.load(path)) for arch in parser.parse_args().arch for path in builds(arch)
    )
    TABLE.write_text(
        table((arch, lambda name, m=module: m[name]._lifted) for arch, module in loaded)
    )


if __name__ == "__main__":
    main()
