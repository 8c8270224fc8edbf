"""Lift kernels to LLVM IR, CUDA C++, PTX, SPIR-V or warplift's own IR."""

import argparse
import atexit
import gc
import os
import sys
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from warplift.api.corpus import plan, run_jobs
from warplift.api.job import SUFFIXES, Job, Lifted, Settings
from warplift.cli.output import counted, keep_apart, say, with_progress, write_file
from warplift.cli.selection import add_jobs_option, add_selection_options, process_count, selection
from warplift.errors import InputError

_JOBS_AHEAD = 16  # for each worker, so that one large cubin seldom leaves the others idle
_LONGEST_STEM = 200  # in bytes; most file systems take names of 255


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-k", "--kernel", metavar="GLOB", help="only the kernels that match")
    add_selection_options(parser)
    add("--to", choices=SUFFIXES, help="the output (default: by its suffix, else llvm)")
    add("--target-arch", metavar="sm_NN", help="the GPU to write for (default: the code's own)")
    add("-o", "--output", metavar="FILE|DIR", help="where to write (default: standard output)")
    add_jobs_option(parser)
    add("--sources", action="store_true", help="put each value's instruction or line beside it")
    add("--explain", action="store_true", help="say which instructions decided each type")
    add("--report", type=Path, metavar="FILE.json", help="write how each kernel fared")
    add("--without", action="append", default=[], metavar="PASS", help="skip a pass, such as types")
    add("--no-cache", action="store_true", help="neither read nor write the disk cache")


def run(options: argparse.Namespace) -> int:
    atexit.register(gc.freeze)  # Python would search the last kernel's IR for garbage as it ends
    settings, chosen = _settings(options), selection(options, options.file)
    jobs = plan(chosen, options.kernel, settings)
    destinations = _destinations(options, jobs, SUFFIXES[settings.form])
    keep_apart(options.file, [*destinations, options.report])
    if not options.arch and len(chosen.container.architectures(options.level or "sass")) > 1:
        taken = ", ".join(dict.fromkeys(job.member.arch for job in jobs))
        say(f"Taking the newest code for each kernel: {taken}. Choose another with --arch.")

    done: list[Lifted] = []
    with closing(_results(jobs, process_count(options, len(jobs)))) as results:
        for lifted, destination in zip(with_progress(results, len(jobs), "Lifting"), destinations):
            _deliver(lifted, destination)
            done.append(replace(lifted, code=b""))
    counts = Counter(outcome.status for lifted in done for outcome in lifted.kernels)
    if options.report:
        write_file(options.report, _report(options.file, counts, done))
    where = f" to {options.output}" if options.output and counts["lifted"] else ""
    say(f"Lifted {counts['lifted']:,} of {counted(counts.total(), 'kernel')}{where}.")
    if any(lifted.error and lifted.kernels[0].status == "refused" for lifted in done):
        return 2  # a unit could not be read
    return int(counts["lifted"] < counts.total())


def _settings(options: argparse.Namespace) -> Settings:
    by_suffix = {suffix: form for form, suffix in SUFFIXES.items()}
    form: str = options.to or by_suffix.get(Path(options.output or "").suffix, "llvm")
    if form == "spirv" and not options.output and sys.stdout.isatty():
        raise InputError(
            "SPIR-V is binary: name a file with -o, or pipe it to `warplift spirv dis -`"
        )
    without, cached = tuple(options.without), not options.no_cache
    return Settings(form, options.target_arch, without, options.sources, options.explain, cached)


def _destinations(options: argparse.Namespace, jobs: list[Job], suffix: str) -> list[Path | None]:
    """The output path of each job. Each gives a module of its own, so several need a folder."""
    output = Path(options.output) if options.output else None
    if output and (
        os.path.isdir(output)
        or options.output.endswith(os.sep)
        or (len(jobs) > 1 and not output.suffix)
    ):
        return [output / (stem + suffix) for stem in _file_stems(job.member.name for job in jobs)]
    if len(jobs) > 1:
        raise InputError(
            f"the kernels lie in {len(jobs)} units, and each gives a module of its own:"
            " name a folder with -o DIR/, or fewer kernels with -k"
        )
    return [output]


def _file_stems(names: Iterable[str]) -> Iterator[str]:
    """Makes units' names into short, safe file names that differ in more than case."""
    taken: set[str] = set()
    for name in names:
        plain = "".join(c if c.isprintable() and c not in "/\\" else "_" for c in name)
        stem = os.path.splitext(plain)[0].lstrip(".") or "unit"
        stem = stem.encode()[:_LONGEST_STEM].decode(errors="ignore")
        while stem.casefold() in taken:
            stem += f"-{len(taken) + 1}"
        taken.add(stem.casefold())
        yield stem


def _results(jobs: list[Job], processes: int) -> Generator[Lifted, None, None]:
    if processes == 1:
        yield from run_jobs(jobs, None, 1)
        return
    from warplift.cli.workers import Workers

    with Workers(processes) as workers:
        yield from run_jobs(jobs, workers, _JOBS_AHEAD * processes)


def _deliver(lifted: Lifted, destination: Path | None) -> None:
    if lifted.error:
        say(f"warplift: {lifted.error}")
        return
    for outcome in lifted.kernels:
        if outcome.reason:
            say(f"{outcome.status}: {outcome.reason}")
    if lifted.code and destination:
        write_file(destination, lifted.code)
    elif lifted.code:
        sys.stdout.buffer.write(lifted.code)
        sys.stdout.flush()


def _report(file: str, counts: Mapping[Any, int], done: list[Lifted]) -> bytes:
    import json

    kernels = [
        {"name": k.name, "demangled": k.demangled, "arch": lifted.arch, "cubin": lifted.unit}
        | vars(k)
        for lifted in done
        for k in lifted.kernels
    ]
    report = {"file": file, "counts": counts, "kernels": kernels}
    return json.dumps(report, indent=2).encode() + b"\n"
