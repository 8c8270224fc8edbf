"""Compare a kernel's PTX with its machine code, or any two builds of it."""

from __future__ import annotations

import argparse
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING

from warplift.cli.arguments import add_launch_options, read_arguments
from warplift.cli.objects import files_in, is_object
from warplift.cli.output import keep_apart, say, write_file
from warplift.cli.selection import add_tool_option
from warplift.errors import InputError, printable_lines

if TYPE_CHECKING:
    from warplift.compare.harness import Call

_USAGE = "%(prog)s FILE [FILE] -k NAME [--grid N[,N,N] --block N[,N,N] ARG...] [OPTION...]"
_NUMBER = re.compile(r" ?[-+]?(\d|\.\d|inf|nan)")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = _USAGE
    parser.epilog = "Give -k, --arch, --level or --unit twice for one to apply to each build."
    add = parser.add_argument
    add("file", metavar="FILE", help="PTX, a cubin or a container; a second gives the other build")
    add("-k", "--kernel", action="append", required=True, metavar="NAME", help="the kernel's name")
    add("--arch", action="append", default=[], metavar="sm_NN", help="(default: the newest)")
    add("--level", action="append", default=[], choices=("sass", "ptx"), help="what to read")
    add("--unit", action="append", default=[], metavar="N|GLOB", help="which cubin or PTX to read")
    add("--hidden", action="store_true", help="also take code that a library keeps among its data")
    add_tool_option(parser)
    add_launch_options(parser, required=False)
    add("--tolerance", type=_limit, default=0.0, metavar="T", help="sets both of the next two")
    add("--rtol", type=_limit, metavar="T", help="how far floats may differ, as a share of them")
    add("--atol", type=_limit, metavar="T", help="how far floats may differ beyond that")
    add("--json", action="store_true", help="print JSON in place of the table")
    add("--html", type=Path, metavar="FILE", help="also write a page with charts and the code")


def _limit(text: str) -> float:
    try:
        limit = float(text)
    except ValueError:
        limit = math.nan
    if not 0 <= limit < math.inf:
        raise argparse.ArgumentTypeError(f"{text.strip()!r} is not a number from 0 up")
    return limit


def run(options: argparse.Namespace) -> int:
    import json

    from warplift.compare.builds import find_builds
    from warplift.compare.comparison import Comparison
    from warplift.compare.outputs import Tolerance
    from warplift.compare.page import as_page
    from warplift.compare.table import as_table

    files, words = [options.file], list(options.args)
    if words and not _is_argument(words[0]):
        files.append(words.pop(0))
    for source in files + [name for word in words for name in files_in(word)]:
        keep_apart(source, [options.html])
    call = _call(options, words)
    builds = find_builds(
        files, options.kernel, options.arch, options.level, options.unit, options.hidden
    )
    limits = (options.tolerance if own is None else own for own in (options.rtol, options.atol))
    comparison = Comparison(builds, call, Tolerance(*limits))

    if options.json:
        print(json.dumps(comparison.as_json(), indent=2))
        if comparison.faulted:
            say("\n  ".join(comparison.verdict()))
    else:
        print(printable_lines(as_table(comparison)))
    if options.html:
        write_file(options.html, as_page(comparison).encode(errors="backslashreplace"))
        say(f"Wrote {options.html}.")
    return int(comparison.faulted)


def _is_argument(word: str) -> bool:
    """Whether a word is a kernel's argument, and not the second FILE."""
    try:
        with open(word, "rb") as file:
            return word.endswith(".npy") or file.read(6) == b"\x93NUMPY"
    except OSError:
        return word.endswith(".npy") or bool(_NUMBER.match(word)) or is_object(word)


def _call(options: argparse.Namespace, words: list[str]) -> Call | None:
    from warplift.compare.harness import Call

    if options.grid is None or options.block is None:
        if options.grid or options.block or options.cluster or options.shared_bytes or words:
            extra = f", or {words[0].strip()} is one file too many" if words else ""
            raise InputError(f"a launch needs both --grid and --block{extra}")
        return None
    args, arrays = read_arguments(words)
    names = {id(array): str(path) for path, array in arrays.items()}
    given = options.grid, options.block, args, options.shared_bytes, options.timeout
    return Call(*given, names, options.cluster)
