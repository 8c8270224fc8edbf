"""Lift kernels to LLVM IR, PTX, SPIR-V or warplift's own IR."""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

from warplift.cli.job import SUFFIXES, Job, Outcome, lift_cubin
from warplift.cli.output import counted, say, with_progress, write_file
from warplift.cli.selection import add_selection_options, selection
from warplift.errors import InputError
from warplift.passes.pipeline import PASSES, check_names
from warplift.targets.nvvm import check_architecture


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-k", "--kernel", metavar="GLOB", help="only the kernels that match")
    add_selection_options(parser)
    add("--to", choices=SUFFIXES, help="the output (default: by its suffix, else llvm)")
    add("--target-arch", metavar="sm_NN", help="the GPU to write for (default: the code's own)")
    add("-o", "--output", metavar="FILE|DIR", help="where to write (default: standard output)")
    add("-j", "--jobs", type=int, metavar="N", help="processes to use (default: one per core)")
    add("--sources", action="store_true", help="put each value's SASS line beside it")
    add("--explain", action="store_true", help="say which instructions decided each type")
    add("--report", type=Path, metavar="FILE.json", help="write how each kernel fared")
    add(
        "--without",
        action="append",
        default=[],
        metavar="PASS",
        help=f"skip one of {', '.join(PASSES)}",
    )
    add("--no-cache", action="store_true", help="use no earlier results (none are kept as yet)")


def run(options: argparse.Namespace) -> int:
    form = _check(options)
    chosen = selection(options)
    jobs = [
        Job(
            unit.member,
            kernels,
            form,
            options.target_arch,
            options.without,
            options.sources,
            options.explain,
        )
        for unit, kernels in chosen.matching(options.kernel)
    ]
    if not options.arch and len(chosen.container.architectures(options.level or "sass")) > 1:
        taken = ", ".join(dict.fromkeys(job.member.arch for job in jobs))
        say(f"Taking the newest code for each kernel: {taken}. Choose another with --arch.")
    destinations = _destinations(options, jobs, SUFFIXES[form])

    outcomes: list[Outcome] = []
    results = with_progress(_results(jobs, options.jobs), len(jobs), "Lifting")
    for (code, found), destination in zip(results, destinations):
        outcomes += found
        for outcome in found:
            if outcome.reason:
                say(f"{outcome.status}: {outcome.reason}")
        if code and destination:
            write_file(destination, code)
        elif code:
            sys.stdout.buffer.write(code)
    counts = Counter(outcome.status for outcome in outcomes)
    if options.report:
        report = {"file": options.file, "counts": counts, "kernels": list(map(asdict, outcomes))}
        write_file(options.report, json.dumps(report, indent=2).encode() + b"\n")
    where = f" to {options.output}" if options.output and counts["lifted"] else ""
    say(f"Lifted {counts['lifted']:,} of {counted(len(outcomes), 'kernel')}{where}.")
    return int(counts["lifted"] < len(outcomes))


def _check(options: argparse.Namespace) -> str:
    """Refuses a wrong call before any work is done. Gives the form of the output."""
    check_names(options.without)
    if options.target_arch:
        check_architecture(options.target_arch)
    if options.jobs is not None and options.jobs < 1:
        raise InputError("-j needs at least one process")
    for written in (options.output, options.report):
        if written and Path(written).resolve() == Path(options.file).resolve():
            raise InputError(f"{written} is the input; name another file to write")
    by_suffix = {suffix: form for form, suffix in SUFFIXES.items()}
    form: str = options.to or by_suffix.get(Path(options.output or "").suffix, "llvm")
    if (options.explain or options.sources) and form not in ("llvm", "ir"):
        raise InputError("--explain and --sources write comments, and need --to llvm or --to ir")
    if form == "spirv" and not options.output and sys.stdout.isatty():
        raise InputError(
            "SPIR-V is binary: name a file with -o, or pipe it to `warplift spirv dis -`"
        )
    return form


def _destinations(options: argparse.Namespace, jobs: list[Job], suffix: str) -> list[Path | None]:
    """Each cubin gives one self-contained module, so several need a folder."""
    output = Path(options.output) if options.output else None
    if output and (
        output.is_dir() or options.output.endswith(os.sep) or (len(jobs) > 1 and not output.suffix)
    ):
        return [output / Path(job.member.name).with_suffix(suffix) for job in jobs]
    if len(jobs) > 1:
        raise InputError(
            f"the kernels lie in {len(jobs)} cubins, and each gives a module of its own:"
            " name a folder with -o DIR/, or fewer kernels with -k"
        )
    return [output]


def _results(jobs: list[Job], processes: int | None) -> Iterator[tuple[bytes, list[Outcome]]]:
    processes = min(processes or len(os.sched_getaffinity(0)), len(jobs))
    if processes == 1:
        yield from map(lift_cubin, jobs)
        return
    context = multiprocessing.get_context("spawn")  # the progress bar has a thread
    pool = ProcessPoolExecutor(processes, context, signal.signal, (signal.SIGINT, signal.SIG_DFL))
    try:
        yield from pool.map(lift_cubin, jobs)
    finally:
        pool.shutdown(cancel_futures=True)
