"""List the architectures and kernels in a file."""

from __future__ import annotations

import argparse
import json
from collections import Counter
from typing import TYPE_CHECKING, Any

from warplift.binary.names import demangle
from warplift.cli.output import counted, say, with_progress
from warplift.cli.selection import add_selection_options, selection
from warplift.errors import printable

if TYPE_CHECKING:
    from warplift.api.unit import Unit

_COLUMNS = {
    "instructions": "Instructions",
    "registers": "Registers",
    "shared_bytes": "Shared",
    "local_bytes": "Local",
    "parameter_bytes": "Params",
    "block": "Block",
    "max_threads": "Threads",
    "cluster": "Cluster",
    "arch": "Arch",
}
_RARE_COLUMNS = ("block", "max_threads", "cluster")  # shown only if some kernel has one


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-k", "--kernel", metavar="GLOB", help="only the kernels that match")
    add(
        "--uses",
        action="append",
        default=[],
        metavar="GLOB",
        help="only those with such an opcode, as 'HMMA*BF16*'; repeat it to ask for several",
    )
    add_selection_options(parser)
    add("--json", action="store_true", help="every build of every kernel, as JSON")


def run(options: argparse.Namespace) -> int:
    chosen = selection(options, options.file, takes_spirv=True)
    found = chosen.matching(options.kernel, every_build=options.json)
    if options.uses:
        from warplift.api.opcodes import using

        found = list(with_progress(using(found, options.uses), len(found), "Searching"))
    rows = [_row(unit, name) for unit, names in found for name in names]
    container = chosen.container
    architectures = container.architectures(options.level or "sass")
    architectures = architectures or container.architectures("ptx")
    if options.json:
        listing = {"file": options.file, "architectures": architectures, "kernels": rows}
        print(json.dumps(listing, indent=2))
        return 0
    print(printable(f"{options.file}: {container.summary()}"))
    newest = len(architectures) > 1 and not options.arch
    with_opcodes = f" with {' and '.join(options.uses)}" * bool(options.uses)
    print(
        printable(counted(len(rows), "kernel") + with_opcodes)
        + ", each in its newest build" * newest
    )
    if rows:
        _print_table(rows)
    if hidden := container.hidden_members():
        strings = sum(member.is_string for member in hidden)
        which = f", {strings:,} as plain strings of PTX" if strings else ""
        say(f"Its data holds {counted(len(hidden), 'more unit')}{which}: --hidden takes those too.")
    return 0


def _row(unit: Unit, name: str) -> dict[str, Any]:
    facts = unit.kernels[name]
    known, parameters = facts.parameters is not None, facts.parameters or ()
    return {
        "name": name,
        "demangled": demangle(name),
        "arch": unit.arch,
        "level": unit.level,
        "cubin": unit.name,
        "object": unit.member.origin or None,
        "instructions": facts.instructions,
        "registers": facts.registers,
        "shared_bytes": facts.shared_bytes,
        "local_bytes": facts.local_bytes,
        "parameter_bytes": facts.parameter_bytes,
        "parameters": [{"offset": at, "size": size} for at, size in parameters] if known else None,
        "max_threads": facts.max_threads,
        "block": facts.block,
        "cluster": facts.cluster,
    }


def _print_table(rows: list[dict[str, Any]]) -> None:
    """A kernel's unit is shown where it is PTX among machine code, or has a twin in another."""
    counts = Counter(row["demangled"] for row in rows)
    mixed = len({row["level"] for row in rows}) > 1
    columns = {
        key: title
        for key, title in _COLUMNS.items()
        if key not in _RARE_COLUMNS or any(row[key] for row in rows)
    }
    print("\n" + "  ".join(f"{title:>7}" for title in columns.values()) + "  Kernel")
    for row in rows:
        cells = [f"{_cell(row[key]):>{max(len(title), 7)}}" for key, title in columns.items()]
        cells.append(row["demangled"])
        if counts[row["demangled"]] > 1 or (mixed and row["level"] == "ptx"):
            cells.append(f"in {row['cubin']}" + (f" ({row['object']})" if row["object"] else ""))
        print(printable("  ".join(cells)))


def _cell(value: object) -> str:
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return "-" if value is None else str(value)
