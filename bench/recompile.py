"""Decompiles a library's kernels to CUDA C++, compiles that with nvcc, and compares the two builds.

    python bench/recompile.py                          # a sample of cuRAND
    python bench/recompile.py --sample 0 -j 4          # all of it
    python bench/recompile.py libcublas.so.13 --arch sm_120 --sample 100 --run

A kernel's size is its instructions, and its interface is its symbol, its parameters' layout and its
launch attributes. With --run, both builds also run on made-up arguments, which can make threads
race, and their memory is compared. The exit status is 1 if a kernel fails other than by a refusal.
"""

import argparse
import multiprocessing
import random
import subprocess
import sys
import tempfile
from collections import Counter
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import warplift
from bench.differential import SECONDS, SHARED_BYTES, THREADS
from bench.made_up_arguments import Arguments, fields_of
from tests.support.promises import broken_promises
from tests.support.toolchain import CUDA
from warplift.targets.architectures import default_target
from warplift.targets.cuda_cpp.module import to_cuda

BATCH = 12  # kernels for one run of nvcc, which takes half a second to start
STYLES = 4
REFUSED, KEPT = "refused", "compile, and keep their interface"
RUNS = ("wrote nothing, faulted or ran too long", "wrote the same", "DIFFER")


class Result(NamedTuple):
    name: str
    verdict: str
    detail: str = ""
    before: int = 0
    after: int = 0
    run: str = ""


@cache
def kernels_of(library, arch, hidden):
    every = warplift.load(library, arch, "sass", hidden=hidden).kernels
    return [kernel for kernel in every if kernel.arch == arch]


def outcome(kernel, block, arguments, seconds):
    """The memory that one block leaves, or its fault."""
    arguments.reset()
    options = {"shared_bytes": SHARED_BYTES, "reachable": arguments.arrays, "timeout": seconds}
    try:
        kernel.launch(kernel.cluster or 1, block, *arguments.values, **options)
    except (warplift.KernelFault, warplift.InputError) as fault:
        return str(fault)
    return arguments.snapshot()


def run_both(original, recompiled):
    """One of RUNS, and any details."""
    block, verdict = original.block or original.max_threads or THREADS, RUNS[0]
    for style in range(STYLES):
        arguments = Arguments(fields_of(original.params), style)
        first = outcome(original, block, arguments, SECONDS)
        if isinstance(first, str) or not arguments.was_written(first):
            continue
        second = outcome(recompiled, block, arguments, 100 * SECONDS)
        if problem := second if isinstance(second, str) else arguments.difference(first, second):
            return RUNS[2], f"style {style}: {problem}"
        verdict = RUNS[1]
    return verdict, ""


def compile_again(kernels, folder):
    source, cubin = folder / "decompiled.cu", folder / "decompiled.cubin"
    kernels[0]._unit.expected.update(kernel.name for kernel in kernels)
    source.write_text(to_cuda([kernel._lifted for kernel in kernels], kernels[0].arch))
    command = [CUDA / "bin" / "nvcc", f"-arch={default_target(kernels[0].arch)}", "-cubin", "-w"]
    done = subprocess.run([*command, source, "-o", cubin], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[:600])
    return cubin


def judge(kernels, options):
    """The kernels are of one unit. If they fail together, each half is tried alone."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        try:
            cubin = compile_again(kernels, folder)
        except Exception as error:
            if half := len(kernels) // 2:
                return judge(kernels[:half], options) + judge(kernels[half:], options)
            is_refusal = isinstance(error, warplift.UnsupportedError)
            return [Result(kernels[0].name, REFUSED if is_refusal else "FAIL", repr(error))]
        broken = []
        if options.promises:
            (original := folder / "original.cubin").write_bytes(kernels[0]._unit.member.content())
            broken = broken_promises(original, cubin)
        again = {kernel.name: kernel for kernel in warplift.load(cubin).kernels}
        return [result_for(kernel, again[kernel.name], broken, options) for kernel in kernels]


def interface(kernel):
    return kernel._facts.parameters, kernel.max_threads, kernel.block, kernel.cluster


def result_for(kernel, again, broken, options):
    problems = [line.partition(": ")[2] for line in broken if line.startswith(kernel.name + ":")]
    if interface(kernel) != interface(again):
        problems.append(f"its interface was {interface(kernel)}, and is {interface(again)}")
    try:
        run, detail = run_both(kernel, again) if options.run else ("", "")
    except warplift.UnsupportedError as refusal:
        run, detail = "cannot run", str(refusal)
    kernel._runners.clear()  # thousands of compiled kernels would fill the memory
    verdict = "BREAK A PROMISE" if problems else KEPT
    sizes = kernel.instructions, again.instructions
    return Result(kernel.name, verdict, "; ".join(problems) + detail, *sizes, run)


def judge_batch(options, numbers):
    every = kernels_of(options.library, options.arch, options.hidden)
    return judge([every[number] for number in numbers], options)


def batches(every, numbers):
    by_unit = {}
    for number in sorted(numbers):
        by_unit.setdefault(every[number]._unit, []).append(number)
    return [each[n : n + BATCH] for each in by_unit.values() for n in range(0, len(each), BATCH)]


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("library", nargs="?", type=Path, default=next((CUDA / "lib").glob("libcurand.so*")))
    add("--arch", default="sm_90")
    add("--hidden", action="store_true", help="also the code among the library's data")
    add("--sample", type=int, default=20, metavar="N", help="so many kernels; 0 is all")
    add("--seed", type=int, default=0, help="of the sample")
    add("-k", default="", metavar="TEXT", help="only the kernels whose symbols or units hold this")
    add("--run", action="store_true", help="run both builds, and compare what they write")
    add("--promises", action="store_true", help="also compare scopes, fences and barriers")
    add("-j", "--jobs", type=int, default=1, metavar="N")
    add("-v", "--verbose", action="store_true", help="a line for every kernel")
    return parser.parse_args()


def report(results):
    for title, count in Counter(x for r in results for x in (r.verdict, r.run) if x).items():
        print(f"{count:7}  {title}")
    if built := [result for result in results if result.after]:
        before, after = sum(r.before for r in built), sum(r.after for r in built)
        ratios = sorted(result.after / result.before for result in built)
        print(f"{before:,} instructions became {after:,}: {after / before:.3f} times the size")
        print(f"for a kernel, the median is {ratios[len(ratios) // 2]:.2f}", end="")
        print(f" and the most {ratios[-1]:.2f}; {sum(x > 1.15 for x in ratios)} are above 1.15")


def main():
    options = parse_arguments()
    every = kernels_of(options.library, options.arch, options.hidden)
    numbers = [n for n, kernel in enumerate(every) if options.k in kernel.name + kernel.unit]
    random.Random(options.seed).shuffle(numbers)
    jobs, results, failed = batches(every, numbers[: options.sample or None]), [], False
    with multiprocessing.Pool(options.jobs) as pool:
        for batch in pool.imap(partial(judge_batch, options), jobs):
            results += batch
            for name, verdict, detail, before, after, run in batch:
                is_wrong = verdict not in (KEPT, REFUSED) or run == RUNS[2]
                failed |= is_wrong
                if options.verbose or is_wrong or detail:
                    print(f"{name}: {before} to {after}, {verdict} {run} {detail}", flush=True)
    print(f"{options.library.name}, {options.arch}: {len(results)} of {len(numbers)} kernels")
    report(results)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
