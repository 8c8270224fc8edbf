"""`warplift exec`: runs a command whose programs call CUDA."""

import argparse
import json
import os
import resource
import signal
from pathlib import Path
from typing import Any

from warplift.architectures import arch_version
from warplift.cli.arguments import add_trace_options
from warplift.cli.output import counted, say, write_file
from warplift.errors import InputError
from warplift.runtime.gpus import GPUS
from warplift.shim import supervisor
from warplift.shim.options import Options, Tracing
from warplift.shim.report import Journal


def configure(parser: argparse.ArgumentParser) -> None:
    choices = "[--arch A] [--level L] [--sanitize | --unchecked] [--report F] [--trace DIR]"
    parser.usage = f"%(prog)s [-h] {choices} [--] COMMAND..."
    add = parser.add_argument
    add("--arch", metavar="A", help="the GPU to be; by default sm_90, or what the program is for")
    add("--level", choices=["sass", "ptx"], help="run machine code or PTX, where there are both")
    add("--sanitize", action="store_true", help="find races, uninitialised values and leaks")
    add("--unchecked", action="store_true", help="do not check accesses to global memory")
    add("--report", type=Path, metavar="F", help="write launches, times and findings, as JSON")
    add("--trace", type=Path, metavar="DIR", help="write each launch's trace there, for Accel-Sim")
    add_trace_options(parser)
    add("words", nargs=argparse.REMAINDER, metavar="COMMAND", help="with its arguments")


def run(options: argparse.Namespace) -> int:
    command = options.words[options.words[:1] == ["--"] :]
    if not command:
        raise InputError("exec needs a command, as in: warplift exec ./app")
    if options.arch and arch_version(options.arch) not in GPUS:
        known = ", ".join(f"sm_{version}" for version in GPUS)
        raise InputError(f"there is no GPU of {options.arch}; choose among {known}")
    if options.sanitize and options.unchecked:
        raise InputError("--sanitize needs the checks that --unchecked leaves out")
    if options.report and options.report.is_dir():
        raise InputError(f"cannot write {options.report}: Is a directory")
    journal = Journal()
    chosen = Options(options.arch, options.level, not options.unchecked, options.sanitize)
    status = supervisor.run(command, chosen._replace(tracing=_start_trace(options)), journal)
    if options.trace and not _end_trace(options.trace):
        status = status or 1
    summary = journal.summary()
    if findings := summary["findings"]:
        _sum_up(findings)
    if status == 0 and summary["faults"]:
        if summary["faults"] > len(findings):
            say("warplift: the command ended well, but a kernel had failed")
        status = 1
    if options.report:
        report = {"command": command, "status": status, **summary}
        write_file(options.report, json.dumps(report, indent=2).encode() + b"\n")
    if status < 0:
        _end_by_signal(-status)
    return status if status >= 0 else 128 - status


def _start_trace(options: argparse.Namespace) -> Tracing | None:
    if not options.trace:
        if options.compress or options.nearest_opcodes:
            raise InputError("--compress and --nearest-opcodes go with --trace")
        return None
    if options.sanitize:
        raise InputError("--trace and --sanitize need a run each")
    from warplift.trace.folder import start_again

    start_again(options.trace)
    return Tracing(str(options.trace.absolute()), options.compress, options.nearest_opcodes)


def _end_trace(folder: Path) -> bool:
    """False if a launch was cut short."""
    from warplift.trace.folder import lists_in, tidy

    if unfinished := tidy(folder):
        say(f"warplift: the trace lacks {counted(unfinished, 'kernel')} that never ended")
    written = ", ".join(map(str, lists_in(folder)))
    say(f"warplift: wrote {written}" if written else "warplift: no kernel was traced")
    return not unfinished


def _sum_up(findings: list[dict[str, Any]]) -> None:
    """Each was printed when it was first found, before its count was known."""
    counts = ", ".join(f"{finding['count']:,}" for finding in findings)
    bugs = (
        "1 bug, whose count is" if len(findings) == 1 else f"{len(findings)} bugs, whose counts are"
    )
    say(f"warplift: the sanitizer found {bugs} {counts}")


def _end_by_signal(number: int) -> None:
    """So that a shell sees what ended the command. Any core dump is the command's own."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    os.kill(os.getpid(), number)
