"""Compares PyTorch's `cuda`, under `exec`, with its `cpu`, on the samples of its own OpInfo tests.

    pip install torch expecttest && warplift exec python bench/pytorch_operators.py

Each operator runs forward in f32, f16 and i64, and backward in the floats, where it has those.
"""

import argparse
import ctypes
import fnmatch
import itertools
import json
import re
import sys
import time
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

TOLERANCES = {torch.float32: 1e-4, torch.float16: 1e-2, torch.int64: 0}
# Their results are random or unspecified, or they need one device for an argument or for all.
_INCOMPARABLE = re.compile(
    r"empty|rand|dropout|bernoulli|multinomial|normal$|normal\.|uniform|cauchy|exponential|geometric"
    r"|rrelu|fractional_max|lowrank|jiterator|resize_|as_strided\.partial|scaled_dot|multi_head"
    r"|sparse\.mm\.reduce|tensor_split"
)
_UNSTABLE = ("sort", "argsort", "msort", "topk", "kthvalue", "mode")
_REFUSAL = re.compile(r"not supported|NOT_SUPPORTED|cu(FFT|SPARSE|SOLVER)|MAGMA", re.IGNORECASE)
_WORST_FIRST = ("wrong", "faulted", "failed", "refused", "passed")


def _moved(item: object, device: str, grad: bool, widen: bool) -> object:
    """A copy with the same strides."""
    if isinstance(item, torch.device) or (isinstance(item, str) and item == "cpu"):
        return device
    if widen and item is torch.float16:
        return torch.float32
    if not isinstance(item, torch.Tensor):
        return item
    dtype = torch.float32 if widen and item.dtype is torch.float16 else item.dtype
    if item.layout is not torch.strided or item.is_conj() or item.is_neg():
        return item.detach().to(device, dtype, copy=True)
    whole = (
        torch.empty(0, dtype=item.dtype)
        .set_(item.untyped_storage())
        .to(dtype)
        .to(device, copy=True)
    )
    copy = whole.as_strided(item.shape, item.stride(), item.storage_offset())
    return copy.requires_grad_(grad and item.requires_grad)


def results(op, sample, device: str, grad: bool, widen: bool = False) -> list:
    """The outputs, and then the gradients of a weighted sum of them."""
    given = tree_map(
        lambda item: _moved(item, device, grad, widen), (sample.input, sample.args, sample.kwargs)
    )
    outputs = tree_leaves(op(given[0], *given[1], **given[2]))
    if "batch_norm" in op.name:  # when not training, only CUDA's gives the statistics too
        outputs = outputs[:1]
    sources = [x for x in tree_leaves(given) if isinstance(x, torch.Tensor) and x.requires_grad]
    results = [x for x in outputs if isinstance(x, torch.Tensor) and x.requires_grad]
    if results:
        weights = [(torch.arange(x.numel()) % 5 / 4).reshape(x.shape).to(x.dtype) for x in results]
        weights = [weight.to(x.device) for weight, x in zip(weights, results)]
        outputs += torch.autograd.grad(results, sources, weights, allow_unused=True)
    return [x.detach().cpu() if isinstance(x, torch.Tensor) else x for x in outputs]


def difference(x: object, y: object, tolerance: float) -> str:
    """A sum's error goes with the size of its terms, so a tensor's mean size widens the limit."""
    if not isinstance(y, torch.Tensor):
        return "" if x == y else f"{x} is not {y}"
    scaled = y.layout is torch.strided and y.is_floating_point() and y.numel()
    size = max(y[y.isfinite()].double().abs().mean().nan_to_num().item(), 1) if scaled else 1
    limits = {"rtol": tolerance, "atol": tolerance * size} if tolerance else {}
    try:
        torch.testing.assert_close(x, y, equal_nan=True, check_dtype=False, **limits)
    except AssertionError as error:
        return " ".join(str(error).split())
    return ""


def _without_ties(x: torch.Tensor) -> torch.Tensor:
    """Equal elements may be sorted either way, and random halves have many."""
    order = torch.randperm(x.numel()).reshape(x.shape)
    distinct = (order + 0x2000).short().view(x.dtype) if x.dtype is torch.float16 else order
    return distinct.to(x.dtype).requires_grad_(x.requires_grad)


def check(op, dtype: torch.dtype, count: int) -> tuple[str, str]:
    """An outcome and its reason. A half may agree with the CPU's half, or with its float."""
    grad = op.supports_autograd and all(
        dtype in op.supported_backward_dtypes(device) for device in ("cpu", "cuda")
    )
    torch.manual_seed(0)
    samples = op.sample_inputs("cpu", dtype, requires_grad=grad)
    sizeable = (x for x in samples if not isinstance(x.input, torch.Tensor) or x.input.numel() > 1)
    outcome = "skipped", "no sample runs on the CPU"
    for sample in itertools.islice(sizeable, count):
        if op.name in _UNSTABLE and sample.input.numel() < 20_000:
            sample.input = _without_ties(sample.input)
        try:
            expected = results(op, sample, "cpu", grad)
        except Exception:
            continue
        try:
            found = results(op, sample, "cuda", grad)
        except Exception as error:
            return "refused" if _REFUSAL.search(str(error)) else "failed", str(error).split("\n")[0]
        for number, (x, y) in enumerate(zip(found, expected, strict=True)):
            reason = difference(x, y, TOLERANCES[dtype])
            if reason and dtype is torch.float16:
                wide = results(op, sample, "cpu", grad, widen=True)
                reason = difference(x, wide[number], TOLERANCES[dtype])
            if reason:
                return "wrong", f"result {number}: {reason}"
        outcome = "passed", "forward and backward" if grad else "forward"
    return outcome


def faults() -> str:
    """As the pytest plugin does, so that one fault does not end all."""
    text = ctypes.create_string_buffer(1000)
    return text.value.decode() if ctypes.CDLL(None).warplift_recover(text, len(text)) else ""


def summarise(rows: list[dict]) -> int:
    by_operator = defaultdict(list)
    for row in rows:
        by_operator[row["operator"]].append(row["outcome"])
    worst = (
        next((x for x in _WORST_FIRST if x in found), "skipped") for found in by_operator.values()
    )
    print("operators, by their worst type:", dict(operators := Counter(worst)))
    for dtype in map(str, TOLERANCES):
        print(f"{dtype}:", dict(Counter(row["outcome"] for row in rows if row["dtype"] == dtype)))
    print("with backward:", sum(row["reason"] == "forward and backward" for row in rows))
    return bool(operators["wrong"] or operators["faulted"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-k", action="append", metavar="GLOB", help="the operators to run, as 'nn.functional.*'")
    add("--samples", type=int, default=3, metavar="N", help="of each operator and type")
    add("--part", default="1/1", metavar="I/N", help="run every Nth operator, from the Ith")
    add("--log", type=Path, metavar="FILE", help="add each outcome to it, and skip those it has")
    options, rows = parser.parse_args(), []
    if options.log and options.log.exists():
        rows = [json.loads(line) for line in options.log.read_text().splitlines()]
    done, (part, parts) = (
        {(x["operator"], x["dtype"]) for x in rows},
        map(int, options.part.split("/")),
    )
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for op, dtype in itertools.product(op_db[part - 1 :: parts], TOLERANCES):
        name, started = op.full_name, time.perf_counter()
        wanted = any(fnmatch.fnmatch(name, glob) for glob in options.k or "*")
        supported = op.supports_dtype(dtype, "cpu") and op.supports_dtype(dtype, "cuda")
        if not (wanted and supported) or _INCOMPARABLE.search(name) or (name, str(dtype)) in done:
            continue
        outcome, reason = check(op, dtype, options.samples)
        if fault := faults():
            outcome, reason = "faulted", fault
        seconds = round(time.perf_counter() - started, 1)
        rows.append({"operator": name, "dtype": str(dtype), "outcome": outcome, "reason": reason})
        print(f"{name:44} {dtype!s:14} {seconds:5} s  {outcome}: {reason[:300]}", flush=True)
        if options.log:
            with options.log.open("a") as log:
                print(json.dumps(rows[-1]), file=log)
    return summarise(rows)


if __name__ == "__main__":
    sys.exit(main())
