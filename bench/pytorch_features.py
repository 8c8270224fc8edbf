"""Checks PyTorch's CUDA features under `exec`, each against its CPU device or a stated property.

    pip install torch ninja && warplift exec python bench/pytorch_features.py [NAME...]

`extension` needs an nvcc of PyTorch's major version of CUDA.
"""

import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable

import torch
from torch import nn
from torch.testing import assert_close

Check = Callable[[], str | None]
CHECKS: dict[str, Check] = {}
MIB = 1 << 20


def check(function: Check) -> Check:
    CHECKS[function.__name__] = function
    return function


def with_allocator(settings: str) -> Callable[[Check], Check]:
    """PyTorch reads them once, so the check needs a process of its own."""

    def register(function: Check) -> Check:
        def run() -> str | None:
            if os.environ.get("PYTORCH_CUDA_ALLOC_CONF") == settings:
                return function()
            environment = os.environ | {"PYTORCH_CUDA_ALLOC_CONF": settings}
            command = [sys.executable, __file__, function.__name__]
            done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
            assert not done.returncode, (done.returncode, done.stdout)
            return None

        CHECKS[function.__name__] = run
        return function

    return register


def agree(function: Callable[..., torch.Tensor], *inputs: torch.Tensor, **tolerance) -> None:
    assert_close(function(*(x.cuda() for x in inputs)).cpu(), function(*inputs), **tolerance)


def error_of(function: Callable[[], object]) -> str:
    try:
        function()
        torch.cuda.synchronize()
    except RuntimeError as error:
        return str(error)
    raise AssertionError("it raised nothing")


# Memory


@check
def caching_allocator() -> None:
    torch.cuda.empty_cache()
    before, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    block = torch.empty(32 * MIB, dtype=torch.uint8, device="cuda")
    address = block.data_ptr()
    assert torch.cuda.memory_allocated() == before + 32 * MIB
    del block
    assert torch.empty(32 * MIB, dtype=torch.uint8, device="cuda").data_ptr() == address
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == reserved
    _, total = torch.cuda.mem_get_info()
    assert "out of memory" in error_of(lambda: torch.empty(total, device="cuda"))
    agree(torch.add, torch.randn(100), torch.randn(100))


@with_allocator("expandable_segments:True")
def expandable_segments() -> None:
    for _ in range(2):
        agree(torch.add, torch.randn(6 * MIB), torch.randn(6 * MIB))  # across pieces of 20 MiB
        assert all(each["is_expandable"] for each in torch.cuda.memory_snapshot())
        torch.cuda.empty_cache()
        assert not torch.cuda.memory_reserved()


@with_allocator("backend:cudaMallocAsync")
def asynchronous_allocator() -> None:
    assert torch.cuda.get_allocator_backend() == "cudaMallocAsync"
    block = torch.empty(MIB, dtype=torch.uint8, device="cuda")
    torch.cuda.synchronize()
    assert torch.cuda.memory_allocated() == block.numel()
    streams()
    graphs()


@check
def pinned_memory() -> None:
    source = torch.randn(1000).pin_memory()
    assert source.is_pinned() and not torch.empty(1).is_pinned()
    there = source.to("cuda", non_blocking=True)
    back = (there + there).to("cpu", non_blocking=True)
    torch.cuda.synchronize()
    assert back.is_pinned() and torch.equal(back, 2 * source)


@check
def data_loader() -> None:
    """Its workers are forked after CUDA has been initialised."""
    rows, total = torch.randn(32, 25), torch.zeros(4, 25).cuda()
    for batch in torch.utils.data.DataLoader(rows, 4, num_workers=2, pin_memory=True):
        assert batch.is_pinned()
        total += batch.cuda(non_blocking=True)
    assert_close(total.cpu(), rows.view(8, 4, 25).sum(0))


def double_in_place(tensor: torch.Tensor) -> None:
    tensor += tensor
    torch.cuda.synchronize()


@check
def shared_tensors() -> None:
    tensor = (values := torch.randn(100)).cuda()
    child = torch.multiprocessing.get_context("spawn").Process(None, double_in_place, args=[tensor])
    child.start()
    child.join()
    assert not child.exitcode and torch.equal(tensor.cpu(), 2 * values)


# Order


@check
def streams() -> None:
    first, second = torch.cuda.Stream(), torch.cuda.Stream(priority=-1)
    x = (values := torch.randn(100)).cuda()
    first.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(first):
        torch.cuda._sleep(50_000_000)  # so that a stream that did not wait would come too early
        y = x + x
    second.wait_stream(first)
    with torch.cuda.stream(second):
        y.record_stream(second)
        assert_close((y + x).cpu(), 3 * values)
    assert first.query() and second.query()


@check
def events() -> None:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(1)
    began = time.perf_counter()
    start.record()
    torch.cuda._sleep(500_000_000)  # cycles, which at 5 GHz would be 100 ms
    end.record()
    assert not end.query()
    end.synchronize()
    assert end.query() and 100 < start.elapsed_time(end) < 1000 * (time.perf_counter() - began)


@check
def graphs() -> None:
    x, weights, graph = torch.zeros(8, 8).cuda(), torch.randn(8, 8), torch.cuda.CUDAGraph()
    w, y, noise = weights.cuda(), torch.empty_like(x), torch.empty_like(x)
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        x @ w
    with torch.cuda.graph(graph, stream=side):
        torch.add(x @ w, x, out=y)
        noise.uniform_()
    drawn = []
    for values in torch.randn(2, 8, 8):
        x.copy_(values)
        graph.replay()
        assert_close(y.cpu(), values @ weights + values)
        drawn.append(noise.cpu())
    assert not torch.equal(*drawn)


# Arithmetic


@check
def autocast() -> None:
    layer, x = nn.Linear(16, 8, bias=False), torch.randn(4, 16)
    layer(x).backward(slopes := torch.randn(4, 8))
    expected = layer.weight.grad.clone()
    for type in (torch.float16, torch.bfloat16):
        layer.cuda().zero_grad()
        with torch.autocast("cuda", type):
            y = layer(x.cuda())
        y.backward(slopes.to(type).cuda())
        assert y.dtype == type
        assert_close(layer.weight.grad.cpu(), expected, rtol=0, atol=8 * torch.finfo(type).eps)


@check
def gradient_scaler() -> None:
    weight = nn.Parameter(torch.ones(4).cuda())
    optimiser, scaler = torch.optim.SGD([weight], 0.5), torch.amp.GradScaler(init_scale=8.0)
    for slope in (torch.inf, 1.0):  # the first step is skipped, and halves the scale
        optimiser.zero_grad()
        scaler.scale(weight).backward(torch.full([4], slope).cuda())
        scaler.step(optimiser)
        scaler.update()
    assert scaler.get_scale() == 4 and weight.tolist() == [0.5] * 4


@check
def random_numbers() -> None:
    count = 1 << 16
    for draw, mean, variance in ((torch.rand, 1 / 2, 1 / 12), (torch.randn, 0, 1)):
        torch.manual_seed(1)
        first, second = (draw(count, device="cuda").cpu() for _ in range(2))
        torch.manual_seed(1)
        assert torch.equal(draw(count, device="cuda").cpu(), first)
        scores, error = (torch.stack([first, second]) - mean) / variance**0.5, 5 / count**0.5
        assert scores.mean().abs() < error and (scores.var() - 1).abs() < error
        assert scores.prod(0).mean().abs() < error


@check
def run_time_compilation() -> None:
    """The jiterator compiles with NVRTC, and launches with the driver."""
    agree(torch.special.i0e, torch.randn(100))
    code = "template <typename T> T blend(T x, T y, T share) { return x + share * (y - x); }"
    blend = torch.cuda.jiterator._create_jit_fn(code, share=0.25)
    x, y = torch.randn(2, 100)
    assert_close(blend(x.cuda(), y.cuda()).cpu(), x.lerp(y, 0.25))


@check
def flash_attention() -> None:
    def attend(*inputs: torch.Tensor) -> torch.Tensor:
        return nn.functional.scaled_dot_product_attention(*inputs, is_causal=True)

    *inputs, slopes = torch.randn(4, 1, 2, 48, 32).half()
    there = [x.cuda().requires_grad_() for x in inputs]
    here = [x.float().requires_grad_() for x in inputs]
    found, expected = attend(*there), attend(*here)
    assert "FlashAttention" in found.grad_fn.name(), found.grad_fn
    assert_close(found.cpu().float(), expected, rtol=0, atol=4e-3)
    for x, y in zip(
        torch.autograd.grad(found, there, slopes.cuda()),
        torch.autograd.grad(expected, here, slopes.float()),
    ):
        assert_close(x.cpu().float(), y, rtol=0, atol=8e-3)


# Other compilers


@check
def inductor() -> None:
    def model(x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return nn.functional.gelu(x @ weights).softmax(1)

    compiled = torch.compile(model, fullgraph=True)
    x, weights, slopes = torch.randn(3, 16, 16)
    results = []
    for function, device in ((compiled, "cuda"), (model, "cpu")):
        y = function(x.to(device), w := weights.to(device).requires_grad_())
        results.append([y.cpu(), torch.autograd.grad(y, w, slopes.to(device))[0].cpu()])
    assert_close(*results)


KERNEL = """
__global__ void cube(const float* x, float* y) {
  y[threadIdx.x] = x[threadIdx.x] * x[threadIdx.x] * x[threadIdx.x];
}
void launch(const float* x, float* y, int count) { cube<<<1, count>>>(x, y); }
"""
BINDING = """
#include <ATen/ops/empty_like.h>
#include <torch/library.h>
void launch(const float* x, float* y, int count);
at::Tensor cube(const at::Tensor& x) {
  at::Tensor y = at::empty_like(x);
  launch(x.data_ptr<float>(), y.data_ptr<float>(), x.numel());
  return y;
}
TORCH_LIBRARY(features, library) { library.def("cube", cube); }
"""


@check
def extension() -> None:
    from torch.utils.cpp_extension import load_inline

    with tempfile.TemporaryDirectory() as folder:
        options = {"is_python_module": False, "no_implicit_headers": True}
        load_inline("features", BINDING, KERNEL, build_directory=folder, **options)
    x = torch.randn(100)
    assert_close(torch.ops.features.cube(x.cuda()).cpu(), x**3)


# What cannot work


@check
def other_libraries() -> None:
    x = torch.eye(4)
    assert "cuFFT" in error_of(lambda: torch.fft.fft(x.cuda()))
    assert "cusolver" in error_of(lambda: torch.linalg.cholesky_ex(x.cuda()))
    assert "cusparse" in error_of(lambda: x.to_sparse_csr().cuda() @ x.cuda())


@check
def profiler() -> None:
    """Without CUPTI it sees operators, and no kernels."""
    with torch.profiler.profile() as profile:
        agree(torch.add, torch.randn(100), torch.randn(100))
    assert "aten::add" in [each.key for each in profile.key_averages()]


# Starting

ADDITION = "import torch; x = torch.ones(4, device='{}'); assert (x + x).tolist() == [2] * 4"


def cost_of(*command: str) -> tuple[float, float]:
    """Its seconds by the clock, and those of all its processes. It runs outside this `exec`."""
    plain = {name: x for name, x in os.environ.items() if not name.startswith("LD_")}
    started, before = time.perf_counter(), os.times()
    subprocess.run(command, env=plain, check=True)
    return time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4])


@check
def start_up() -> str:
    on_cpu, on_cuda = ([sys.executable, "-c", ADDITION.format(each)] for each in ("cpu", "cuda"))
    on_cuda = [sys.executable, "-m", "warplift", "exec", *on_cuda]
    rounds = [(*cost_of(*on_cpu), *cost_of(*on_cuda)) for _ in range(3)]  # one fills the cache
    plain, plain_work, lifted, lifted_work = map(min, zip(*rounds))
    found = (
        f"{lifted:.1f} s against {plain:.1f}; CPU time {lifted_work:.1f} against {plain_work:.1f}"
    )
    assert lifted - plain < 3, found
    return f"ok: {found}"


def main() -> int:
    failures = 0
    if unknown := set(sys.argv[1:]) - set(CHECKS):
        sys.exit(f"there is no check {unknown.pop()}, only {', '.join(CHECKS)}")
    for name in sys.argv[1:] or CHECKS:
        started = time.perf_counter()
        torch.manual_seed(0)
        try:
            verdict = CHECKS[name]() or "ok"
        except Exception:
            failures += 1
            verdict = "FAILED"
            traceback.print_exc()
        print(f"{name:24}{time.perf_counter() - started:6.1f} s  {verdict}", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
