"""Records the approximate instructions: their tables, samples, and hashes of all their results."""

import numpy as np

from bench.on_gpu import mufu_tables
from bench.on_gpu.forms import Forms, types_of
from bench.on_gpu.launching import ORIGINAL, build, launch
from bench.on_gpu.nans import EDGES
from warplift.runtime.cuda.driver import first_gpu

BARE = [f"{name}.approx.ftz.f32" for name in (*mufu_tables.ROWS, "cos")] + ["tanh.approx.f32"]
DOUBLES = ["rcp.approx.ftz.f64", "rsqrt.approx.ftz.f64"]
HALVES = {"ex2.approx.f16": 75, "tanh.approx.f16": 75}  # and since when
HALVES |= {"ex2.approx.ftz.bf16": 90, "tanh.approx.bf16": 90}
SAMPLE_STEP = 127  # odd, so that the low bits vary
SAMPLES = 4096
_BASIS, _PRIME, _RUN = 0xCBF2_9CE4_8422_2325, 0x100_0000_01B3, 4096
_HASH = """
extern "C" __global__ void hash{number}(unsigned long long *out) {{
  unsigned run = blockIdx.x * blockDim.x + threadIdx.x, y;
  unsigned long long hash = {basis}ull;
  for (unsigned n = 0; n < {run}; n++) {{
    asm("{code}" : "=r"(y) : "r"(run * {run} + n));
    hash = (hash ^ y) * {prime}ull;
  }}
  out[run] = hash;
}}
"""
# These take and give the upper word of a double.
_UPPER = "{{ .reg .b64 w; .reg .b32 z; mov.b64 w, {{0, %1}}; {} w, w; mov.b64 {{z, %0}}, w; }}"


def record_table(log, forms, table):
    """The samples would serve for another model, if the rows should not fit this one."""
    rows = range(2 if log.quick else mufu_tables.ROWS[table])
    xs, inputs = zip(*(mufu_tables.inputs_of(table, row) for row in rows))
    results = forms.on_gpu(f"{table}.approx.ftz.f32", inputs := np.concatenate(inputs))
    parts = np.split(results, np.cumsum([len(x) for x in xs[:-1]]))
    fitted = [mufu_tables.fit(table, x, part) for x, part in zip(xs, parts)]
    coefficients = np.array([row or (0, -1, 0, 0) for row in fitted])
    log.keep(f"mufu.{table}", coefficients=coefficients)
    keep_steps(log, f"mufu.{table}", inputs[::SAMPLE_STEP], results[::SAMPLE_STEP])
    log.row("MUFU's tables", table=table, rows_that_fit=f"{sum(map(bool, fitted))} of {len(rows)}")


def keep_steps(log, name, x, y):
    """Differences compress well. `cumsum(dtype=…)` in the array's own type undoes them."""
    x_steps, y_steps = (np.diff(each, prepend=each.dtype.type(0)) for each in (x, y))
    log.keep(name, x_steps=x_steps, y_steps=y_steps)


def samples_for(form, quick):
    rng, type = np.random.default_rng(0), types_of(form)[0]
    if type.endswith("16"):
        return np.arange(1 << 16, dtype=np.uint16)
    if form.startswith("tanh"):  # its table is not known, so this covers it closely
        ends = np.float32([2**-10, 16]).view(np.uint32)
        close = np.arange(*ends, SAMPLE_STEP * (999 if quick else 3), np.uint32)
        return np.concatenate([close, samples_for("f.f32", quick)])
    bits = np.dtype(f"u{int(type[1:]) // 8}")
    anything = rng.integers(np.iinfo(bits).max, size=SAMPLES // 2, dtype=bits)
    ordinary = rng.uniform(-130, 130, SAMPLES // 2).astype(f"f{bits.itemsize}").view(bits)
    return np.sort(np.concatenate([np.array(EDGES[type], bits), anything, ordinary]))


def record_hashes(log, names):
    constants = {"basis": _BASIS, "prime": _PRIME, "run": _RUN}
    codes = [_UPPER.format(name) if name in DOUBLES else f"{name} %0, %1;" for name in names]
    module = build(
        "".join(_HASH.format(number=n, code=x, **constants) for n, x in enumerate(codes))
    )
    for number, name in enumerate(names):
        runs, hash = np.zeros(128 if log.quick else (1 << 32) // _RUN, np.uint64), _BASIS
        launch(module[f"hash{number}"], ORIGINAL, runs.size // 128, 128, runs)
        for each in runs.tolist():
            hash = (hash ^ each) * _PRIME % 2**64
        log.row("MUFU's hashes", instruction=name, inputs=runs.size * _RUN, hash=f"{hash:016x}")


def run(log):
    names = [*BARE, *DOUBLES, *(form.replace(".ftz", "") for form in BARE)]
    names += [form for form, since in HALVES.items() if since <= first_gpu().version]
    forms = Forms(dict.fromkeys(names, 1))
    for table in ["sin"] if log.quick else mufu_tables.ROWS:
        record_table(log, forms, table)
    for form in ["tanh.approx.f32", "ex2.approx.f16"] if log.quick else dict.fromkeys(names):
        y, cells = forms.compared(form, x := samples_for(form, log.quick))
        keep_steps(log, form, x, y)
        log.row("Approximate instructions", instruction=form, **cells)
    record_hashes(log, DOUBLES[:1] if log.quick else BARE + DOUBLES)
