"""The options by which a command chooses among a file's units."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from warplift.api.selection import Selection


def add_selection_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--arch", metavar="sm_NN", help="the code to read (default: each kernel's newest)")
    add("--level", choices=("sass", "ptx"), help="(default: machine code where there is some)")


def selection(options: argparse.Namespace) -> Selection:
    from warplift.api.selection import Selection
    from warplift.binary.container import Container

    return Selection(Container(Path(options.file)), options.arch, options.level)
