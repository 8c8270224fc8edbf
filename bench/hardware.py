"""Checks warplift against a real GPU, and records what only one can tell, within 10 minutes.

    uv run python bench/hardware.py
    warplift exec python bench/hardware.py --quick    # tests this command, with no GPU

It writes report.md and recordings.npz. The exit status is 1 if a test or a random program went
wrong, or a job crashed. A recording that differs from `cpu` is a finding, and no failure.
"""

import argparse
import fnmatch
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import warplift
from bench.on_gpu import jobs, report
from bench.on_gpu.log import SPOILT, Log
from tests.support.toolchain import ROOT
from warplift.runtime.cuda.driver import first_gpu

SECONDS = 540
LONGEST_JOB = 0.4  # as a share of that, so that a kernel which hangs does not take it all
MOST_RESTARTS = 5
RUNNING = set()  # the jobs' process groups


def run_job(name, folder, options, deadline):
    """In a process of its own, since a fault spoils the GPU for the rest of its process."""
    log = Log(folder, name, options.quick)
    command = [sys.executable, "-m", "bench.on_gpu.jobs", name, folder, *["quick"] * options.quick]
    deadline = min(deadline, time.monotonic() + LONGEST_JOB * options.seconds)
    status, began = SPOILT, time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        for _ in range(MOST_RESTARTS):
            if status == SPOILT:
                status = run_until(command, output, deadline)
        output.seek(0)
        last = " ".join(output.read().split())[-300:]
    if status is None:
        log.row("Unfinished", job=name, why="it ran out of time")
    elif status:
        log.row("Unfinished", job=name, why=f"status {status}: {last}", bad=True)
    print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr)


def run_until(command, output, deadline):
    """Gives the exit status, or None if time ran out."""
    if (left := deadline - time.monotonic()) <= 0:
        return None
    process = subprocess.Popen(command, cwd=ROOT, stdout=output, stderr=output, process_group=0)
    RUNNING.add(process.pid)
    try:
        return process.wait(left)
    except subprocess.TimeoutExpired:
        stop(process.pid)
        return None
    finally:
        RUNNING.discard(process.pid)


def stop(group):
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def run_all(names, folder, options):
    deadline = time.monotonic() + options.seconds
    pool = ThreadPoolExecutor(options.jobs)
    try:
        alone = [name for name in names if name in jobs.ALONE]
        for batch in [*([name] for name in alone), [name for name in names if name not in alone]]:
            list(pool.map(lambda name: run_job(name, folder, options, deadline), batch))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for group in list(RUNNING):
            stop(group)


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("out/hardware"), metavar="DIR")
    add("-k", action="append", metavar="GLOB", help="the jobs to run, as mufu or 'test_*'")
    add("-j", "--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 16), metavar="N")
    add("--seconds", type=float, default=SECONDS, help="after which what is left is only listed")
    add("--quick", action="store_true", help="a little of each job")
    options = parser.parse_args()
    known = jobs.names(options.quick)
    options.names = [n for n in known if any(fnmatch.fnmatch(n, k) for k in options.k or ["*"])]
    if not options.names:
        parser.error(f"no job matches; there are {', '.join(known)}")
    if options.jobs < 1 or not options.seconds > 0:
        parser.error("--jobs and --seconds must be positive")
    if not shutil.which("g++"):
        parser.error("nvcc needs g++, and there is none")
    try:
        options.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make {options.output}: {error.strerror}")
    return options


def main():
    options, began = parse_options(), time.monotonic()
    try:
        gpu = first_gpu()
    except warplift.UnsupportedError as reason:
        print(reason, file=sys.stderr)
        return 2
    with tempfile.TemporaryDirectory() as folder:
        run_all(options.names, folder, options)
        logs = [Log(folder, name, options.quick) for name in options.names]
        problems = report.write(options.output, gpu, logs, time.monotonic() - began)
    print(f"Wrote report.md and recordings.npz in {options.output}; {problems} problems.")
    return int(problems > 0)


if __name__ == "__main__":
    sys.exit(main())
