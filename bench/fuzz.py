"""Compares lifted random programs with their host builds, for as many seeds as you like.

    python bench/fuzz.py --seeds 0:500 -j 4
    python bench/fuzz.py --seeds 0:200 --formulas
    python bench/fuzz.py --seeds 0:100 --decompile
    python bench/fuzz.py --seeds 17 --arch 90 120 --nvcc="-Xptxas -O1" --reduce

The source of each failing kernel is kept. The exit status is 1 if any kernel failed.
"""

import argparse
import multiprocessing
import os
import shlex
import signal
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import warplift
from tests.support import toolchain
from tests.support.host_build import SANITIZE, host_library
from tests.support.random_programs.compare import Comparison, device_binary, run_on_host
from tests.support.random_programs.formulas import SIZES, generate_formulas
from tests.support.random_programs.program import KERNELS_PER_SEED, generate, source
from tests.support.random_programs.reduce import reduce

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["__main__", "warplift.api.sass_unit", "warplift.runtime.cpu.launcher"]
)


@dataclass(frozen=True)
class Failure:
    kind: str  # a reduction must keep this, or it could drift to another bug
    detail: str


def failure_of(action, *args):
    try:
        lines = action(*args)
        return Failure("mismatch", "\n".join(lines)) if lines else None
    except warplift.UnsupportedError as error:
        return Failure("refusal", str(error))
    except Exception as error:
        return Failure(type(error).__name__, traceback.format_exc(limit=-3))


def find_failures(kernels, arch, options):
    """By the name of the kernel, or under None if it is the whole program's."""
    found = {}

    def run():
        if options.check_generator:
            device_binary(kernels, arch, options.nvcc)
            library = host_library(source(kernels), *SANITIZE)
            for kernel in kernels:
                run_on_host(library, kernel)
            return []
        comparison = Comparison(kernels, arch, options.nvcc, options.without)
        broken = comparison.recompile(options.roundtrip) if options.roundtrip else []
        broken += comparison.decompile() if options.decompile else []
        for kernel in kernels:
            found[kernel.name] = failure_of(comparison.differences, kernel, options.device)
        return broken

    found[None] = failure_of(run)
    return {name: failure for name, failure in found.items() if failure}


def child(connection, builds, kernels, arch, options):
    os.setpgid(0, 0)  # so that a compiler that hangs is killed along with this process
    toolchain.BUILDS = options.builds or Path(builds)
    connection.send(find_failures(kernels, arch, options))


def find_failures_in_child(kernels, arch, options):
    receiver, sender = PROCESSES.Pipe(duplex=False)
    # These builds are never needed again, and a long run would fill the shared cache with them.
    with tempfile.TemporaryDirectory() as builds, receiver:
        process = PROCESSES.Process(target=child, args=(sender, builds, kernels, arch, options))
        process.start()
        sender.close()
        try:
            if receiver.poll(options.timeout):
                return receiver.recv()
            os.killpg(process.pid, signal.SIGKILL)
            return {None: Failure("hang", f"no answer in {options.timeout} s")}
        except EOFError:
            process.join()
            return {None: Failure("crash", f"exit status {process.exitcode}")}
        finally:
            process.join()


def report(name, arch, kernels, failure, options):
    path, first = options.keep / f"{name}.cu", kernels[0]
    options.keep.mkdir(parents=True, exist_ok=True)
    header = (
        f"// nvcc -std=c++17 -arch=sm_{arch} -cubin -fmad=false {shlex.join(options.nvcc)}\n"
        f"// grid {first.grid}, block {first.block}, {first.shared_bytes} shared bytes\n"
    )
    path.write_text(header + source(kernels))
    print(f"{failure.kind}: {path}\n{failure.detail.rstrip()}", flush=True)
    if options.reduce:

        def still_fails(_):
            found = find_failures_in_child(kernels, arch, options)
            return any(other.kind == failure.kind for other in found.values())

        for kernel in kernels:
            reduce(kernel, still_fails)
        path = path.with_suffix(".reduced.cu")
        path.write_text(header + source(kernels))
        print(f"reduced: {path}", flush=True)


def kinds_of_failure(seed, arch, options):
    kernels = generate_formulas(seed) if options.formulas else generate(seed, options.kernels)
    found = find_failures_in_child(kernels, arch, options)
    for name, failure in found.items():
        failing = [kernel for kernel in kernels if name in (None, kernel.name)]
        report(f"seed{seed}-{name or 'whole'}-sm_{arch}", arch, failing, failure, options)
    return {failure.kind for failure in found.values()}


def seed_range(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--seeds", type=seed_range, default="0:100", metavar="A:B", help="B is left out")
    add(
        "--arch",
        type=lambda text: int(text.removeprefix("sm_")),
        nargs="+",
        help="run every seed on each of these (default: one a seed, taking all in turn)",
    )
    add("--kernels", type=int, default=KERNELS_PER_SEED, metavar="N", help="in each program")
    add("--formulas", action="store_true", help=f"a seed is {sum(SIZES)} expressions instead")
    add("--nvcc", type=shlex.split, default=[], metavar="FLAGS", help="write it --nvcc=FLAGS")
    add("-j", "--jobs", type=int, default=1, metavar="N")
    add("--timeout", type=float, default=120, help="seconds for one program, builds included")
    add("--keep", type=Path, default=Path("out/fuzz"), help="the folder for failing sources")
    add("--builds", type=Path, help="a folder that keeps the compilers' output for another run")
    add("--without", nargs="+", default=[], metavar="PASS", help="leave these passes out")
    add("--roundtrip", type=int, metavar="ARCH", help="recompile for ARCH, and lift again")
    add("--decompile", action="store_true", help="compile the lifted CUDA C++, and lift again")
    add("--device", default="cpu")
    add("--reduce", action="store_true", help="shrink each failing kernel")
    add(
        "--check-generator",
        action="store_true",
        help="leave warplift out: only compile, and run the host build under UBSan",
    )
    return parser.parse_args()


def main():
    options = parse_arguments()
    known = toolchain.ARCHITECTURES
    jobs = [(s, arch) for s in options.seeds for arch in options.arch or [known[s % len(known)]]]
    failed = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        for done, kinds in enumerate(
            pool.map(lambda job: kinds_of_failure(*job, options), jobs), 1
        ):
            failed.update(kinds)
            if done % 10 == 0 or done == len(jobs):
                counts = "".join(f", {count} with a {kind}" for kind, count in failed.items())
                print(f"{done} of {len(jobs)} programs run{counts}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
