"""List the architectures and kernels in a file."""

from __future__ import annotations

import argparse
import json
from typing import Any

from warplift.binary.names import demangle
from warplift.cli.output import counted, printable
from warplift.cli.selection import add_selection_options, selection

_COLUMNS = {
    "instructions": "Instructions",
    "registers": "Registers",
    "shared_bytes": "Shared",
    "local_bytes": "Local",
    "parameter_bytes": "Params",
    "arch": "Arch",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", "--kernel", metavar="GLOB", help="only the kernels that match")
    add_selection_options(parser)
    parser.add_argument("--json", action="store_true", help="every build of every kernel, as JSON")


def run(options: argparse.Namespace) -> int:
    chosen = selection(options)
    rows: list[dict[str, Any]] = [
        {
            "name": name,
            "demangled": demangle(name),
            "arch": unit.arch,
            "level": unit.level,
            "cubin": unit.name,
            "instructions": (facts := unit.kernels[name]).instructions,
            "registers": facts.registers,
            "shared_bytes": facts.shared_bytes,
            "local_bytes": facts.local_bytes,
            "parameter_bytes": max(map(sum, facts.parameters or ()), default=0),
            "parameters": [{"offset": at, "size": size} for at, size in facts.parameters or ()],
        }
        for unit, names in chosen.matching(options.kernel, every_build=options.json)
        for name in names
    ]
    architectures = chosen.container.architectures(options.level or "sass")
    if options.json:
        listing = {"file": options.file, "architectures": architectures, "kernels": rows}
        print(json.dumps(listing, indent=2))
        return 0
    print(printable(f"{options.file}: {chosen.container.summary()}"))
    newest = len(architectures) > 1 and not options.arch
    print(counted(len(rows), "kernel") + ", each in its newest build" * newest + "\n")
    print("  ".join(f"{title:>7}" for title in _COLUMNS.values()) + "  Kernel")
    for row in rows:
        cells = [
            f"{'-' if row[key] is None else row[key]:>{max(len(title), 7)}}"
            for key, title in _COLUMNS.items()
        ]
        print("  ".join([*cells, printable(row["demangled"])]))
    return 0
