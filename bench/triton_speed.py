"""Times Triton kernels under `exec`, once compiled, and in Triton's interpreter.

pip install torch && warplift exec python -m bench.triton_speed

The interpreter's time is its CPU time if that is less, so a busy machine does not flatter `exec`.
Triton 3.5's interpreter does not work with NumPy 2.4.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

import torch
import triton
import triton.language as tl

from bench.triton_kernels import attention, matmul

IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if IS_INTERPRETED else "cuda"  # so that the interpreter has nothing to copy
SECONDS = 2.0  # for each side of each kernel


@triton.jit
def add(x, y, out, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < count
    tl.store(out + places, tl.load(x + places, inside) + tl.load(y + places, inside), inside)


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    places, inside = tl.program_id(0) * width + tl.arange(0, BLOCK), tl.arange(0, BLOCK) < width
    row = tl.load(x + places, inside, -1e30)
    shares = tl.exp(row - tl.max(row))
    tl.store(out + places, shares / tl.sum(shares), inside)


def case(expected: torch.Tensor, launch: Callable[..., object], *inputs: torch.Tensor) -> float:
    """The best seconds of `launch(*inputs, output)`, from the call until the result is there."""
    arguments = [x.to(DEVICE) for x in (*inputs, torch.zeros_like(expected, dtype=inputs[0].dtype))]
    seconds: list[float] = []
    while sum(seconds[1:]) < SECONDS:  # the first compiles
        started, worked = time.perf_counter(), time.process_time()
        launch(*arguments)
        if IS_INTERPRETED:
            seconds.append(min(time.perf_counter() - started, time.process_time() - worked))
        else:
            torch.cuda.synchronize()
            seconds.append(time.perf_counter() - started)
    tolerance = 8 * torch.finfo(inputs[0].dtype).eps
    torch.testing.assert_close(
        arguments[-1].cpu().float(), expected, rtol=tolerance, atol=tolerance
    )
    return min(seconds)


def timings() -> Iterator[tuple[str, float]]:
    torch.manual_seed(0)
    x, y = torch.randn(2, 100_000)
    yield "add, 100,000", case(x + y, lambda *xs: add[(98,)](*xs, 100_000, 1024), x, y)
    x = torch.randn(256, 800)
    yield "softmax, 256 × 800", case(x.softmax(1), lambda *xs: softmax[(256,)](*xs, 800, 1024), x)
    a, b = torch.randn(2, 256, 256).half()
    seconds = case(
        a.float() @ b.float(), lambda *xs: matmul[4, 4](*xs, *[256] * 3, 64, 64, 32), a, b
    )
    yield "matmul, f16, 256³", seconds
    inputs = torch.randn(3, 512, 64).half()
    expected = torch.nn.functional.scaled_dot_product_attention(*inputs.float(), is_causal=True)
    scale = 1.442695 / 8
    seconds = case(expected, lambda *xs: attention[(8,)](*xs, 512, scale, 64, 64, 64), *inputs)
    yield "attention, f16, 512 × 64", seconds


def main() -> None:
    own = dict(timings())
    if IS_INTERPRETED:
        print(json.dumps(own))
        return
    command = [sys.executable, "-m", "bench.triton_speed"]
    output = subprocess.check_output(command, env=os.environ | {"TRITON_INTERPRET": "1"})
    print("| Kernel | `exec`, ms | Interpreter, ms | Times as fast |\n|---|---:|---:|---:|")
    for name, other in json.loads(output).items():
        print(f"| {name} | {1000 * own[name]:.2f} | {1000 * other:.0f} | {other / own[name]:.0f} |")


if __name__ == "__main__":
    main()
