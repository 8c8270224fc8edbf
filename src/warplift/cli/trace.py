"""Write a launch's trace, for Accel-Sim."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from warplift.cli.arguments import add_launch_options, add_trace_options, read_arguments
from warplift.cli.output import counted, say
from warplift.cli.selection import add_tool_option
from warplift.errors import Error

if TYPE_CHECKING:
    from warplift.compare.builds import Build

_USUAL_REGISTERS = 32


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a cubin, fatbin, library, executable, listing or PTX")
    add("-k", "--kernel", required=True, metavar="NAME", help="its symbol or demangled name")
    add_launch_options(parser, required=True)
    add("-o", "--output", required=True, type=Path, metavar="DIR", help="where the trace goes")
    add(
        "--arch",
        metavar="sm_NN",
        help="(default: the newest that Accel-Sim knows, else the newest)",
    )
    add("--level", choices=("sass", "ptx"), help="(default: machine code where there is some)")
    add("--unit", metavar="N|GLOB", help="which cubin or PTX to read")
    add("--hidden", action="store_true", help="also take code that a library keeps among its data")
    add_tool_option(parser)
    add_trace_options(parser)


def run(options: argparse.Namespace) -> int:
    from warplift.compare.harness import Call
    from warplift.compare.tracing import write_trace
    from warplift.trace.folder import LIST

    args, _ = read_arguments(options.args)
    given = options.grid, options.block, args, options.shared_bytes, options.timeout
    call, build = Call(*given, cluster=options.cluster), _build(options)
    say(f"Tracing {build.kernel.demangled}: {build}.")
    choices = _registers(build, options), options.compress, options.nearest_opcodes
    lines, obstacle = write_trace(build, call, options.output, *choices)
    print(f"Wrote {options.output / LIST}, with {counted(lines, 'warp instruction')}.")
    if obstacle:
        say(f"{obstacle}.")
    return 0


def _build(options: argparse.Namespace) -> Build:
    from warplift.compare.builds import Wanted
    from warplift.trace.opcodes import VERSIONS

    names = options.file, options.kernel, options.arch, options.level, options.unit
    wanted = Wanted(*names, options.hidden)
    if not options.arch:
        level = options.level or wanted.build().level
        known = (wanted._replace(arch=f"sm_{version}", level=level) for version in VERSIONS[:0:-1])
        wanted = next((each for each in known if each.is_there()), wanted)
    return wanted.build()


def _registers(build: Build, options: argparse.Namespace) -> int:
    """They decide how many blocks the simulator runs at once. PTX takes its machine code's."""
    from warplift.compare.ptxas import assemble

    if build.level != "ptx":
        return build.registers
    try:
        return assemble(build.kernel, options.arch).registers or _USUAL_REGISTERS
    except Error as error:
        say(f"The trace gives each thread {_USUAL_REGISTERS} registers, since {error}.")
        return _USUAL_REGISTERS
