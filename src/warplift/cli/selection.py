"""The options by which a command chooses among a file's units, and shares them among cores."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from warplift.cli.output import say
from warplift.errors import InputError

if TYPE_CHECKING:
    from warplift.api.kernel import Kernel
    from warplift.api.selection import Selection


def add_selection_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--arch", metavar="sm_NN", help="the code to read (default: each kernel's newest)")
    add("--level", choices=("sass", "ptx"), help="(default: machine code where there is some)")
    add("--unit", metavar="N|GLOB", help="only the cubins or PTX with this number or name")
    add("--hidden", action="store_true", help="also take code that a library keeps among its data")
    add_tool_option(parser)


def add_jobs_option(parser: argparse.ArgumentParser) -> None:
    help = "processes to use (default: one per core)"
    parser.add_argument("-j", "--jobs", type=int, metavar="N", help=help)


def process_count(options: argparse.Namespace, jobs: int) -> int:
    if options.jobs is not None and options.jobs < 1:
        raise InputError("-j needs at least one process")
    return max(min(options.jobs or len(os.sched_getaffinity(0)), jobs), 1)


def add_tool_option(parser: argparse.ArgumentParser) -> None:
    help = "the disassembler to use; sm_70 and sm_72 need CUDA 12's"
    parser.add_argument("--nvdisasm", metavar="PROGRAM", type=_use_nvdisasm, help=help)


def _use_nvdisasm(program: str) -> str:
    """Puts the choice in the environment, so that it reaches worker processes too."""
    from warplift.binary.tools import TOOL_VARIABLE

    os.environ[TOOL_VARIABLE] = program
    return program


def selection(options: argparse.Namespace, file: str, takes_spirv: bool = False) -> Selection:
    from warplift.api.selection import Selection
    from warplift.binary.container import Container

    container = Container(Path(file), options.hidden)
    if container.is_spirv and not takes_spirv:
        raise InputError(f"{file} is SPIR-V, which is not lifted: `ls`, `run` and `spirv` take it")
    return Selection(container, options.arch, options.level, unit=options.unit)


def named_kernel(options: argparse.Namespace) -> Kernel:
    """The kernel that -k names. If several units hold it, says which was taken."""
    from warplift.api.module import load

    module = load(
        options.file, options.arch, options.level, unit=options.unit, hidden=options.hidden
    )
    first, others = module[options.kernel], module.twins(options.kernel)[1:]
    if others:
        say(
            f"{1 + len(others)} units hold {first.demangled}. Taking {first.unit};"
            " choose another with --unit."
        )
    return first
