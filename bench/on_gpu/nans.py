"""Records which NaN each instruction gives, for every mix of NaNs and other edges."""

from itertools import product

import numpy as np

from bench.on_gpu.forms import Forms, types_of, width_of
from warplift.runtime.cuda.driver import first_gpu


def _edges(width, fraction):
    """NaNs, quiet and signalling, of both signs and with telling payloads; then other edges."""
    sign, quiet = 1 << width - 1, 1 << fraction - 1
    infinity, one = sign - (1 << fraction), (sign >> 1) - (1 << fraction)
    nans = [quiet, quiet | 5, 3, quiet >> 1 | 1, sign | quiet | quiet >> 2 | 9, sign | 6]
    return [infinity | each for each in nans] + [infinity, sign | infinity, 0, sign, 1, one]


EDGES = {"f16": _edges(16, 10), "bf16": _edges(16, 7), "f32": _edges(32, 23), "f64": _edges(64, 52)}
_ARITHMETIC = {"abs": 1, "neg": 1, "add.rn": 2, "mul.rn": 2, "min": 2, "max": 2, "fma.rn": 3}
_WIDE = {"sqrt.rn": 1, "rcp.rn": 1, "div.rn": 2, "copysign": 2}
_CONVERSIONS = """
    f32.f16 rn.f16.f32 rz.f16.f32 f64.f32 rn.f32.f64 f64.f16 rn.f16.f64 rn.bf16.f32 rna.tf32.f32
    rni.f32.f32 rni.f64.f64 rni.f16.f16 sat.f32.f32 ftz.f32.f32 rzi.s32.f32 rzi.u32.f32 rzi.s64.f32
    rzi.s32.f64 rzi.u32.f64 rzi.s64.f64 rzi.u64.f64 rzi.s16.f16
"""


def forms_for(version):
    """With the number of operands of each."""
    forms = {f"{name}.{type}": n for name, n in _ARITHMETIC.items() for type in EDGES}
    forms |= {f"{name}.{type}": n for name, n in _WIDE.items() for type in ("f32", "f64")}
    forms |= {f"cvt.{name}": 1 for name in _CONVERSIONS.split()}
    forms |= {"min.NaN.f32": 2, "max.NaN.f16": 2, "add.ftz.f32": 2, "add.sat.f32": 2}

    def since(form):
        is_later = "NaN" in form or "tf32" in form or form in ("min.f16", "max.f16")
        return 90 if "bf16" in form else 80 if is_later else 75

    return {form: arity for form, arity in forms.items() if since(form) <= version}


def run(log):
    arities = forms_for(first_gpu().version)
    if log.quick:
        arities = {form: arities[form] for form in ("fma.rn.f64", "cvt.rn.f16.f32")}
    forms, same = Forms(arities), []
    for form, arity in arities.items():
        type = types_of(form)[1]
        x = np.array(list(product(EDGES[type], repeat=arity)), f"u{width_of(type) // 8}")
        y, cells = forms.compared(form, *x.T)
        log.keep(f"nans.{form}", x=x, y=y)
        if list(cells.values()) == [f"{y.size} of {y.size}"]:
            same.append(form)
        else:
            log.row("NaNs", instruction=form, **cells)
    log.row("NaNs", instruction=" ".join(same), same_on_cpu="all")
