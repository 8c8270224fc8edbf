"""List the architectures and kernels in a file."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

from warplift.binary.container import Container
from warplift.binary.names import demangle
from warplift.cli.output import counted, printable
from warplift.cli.selection import select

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
    parser.add_argument("--arch", metavar="sm_NN", help="only this architecture")
    parser.add_argument("--json", action="store_true", help="every build of every kernel, as JSON")


def run(options: argparse.Namespace) -> int:
    container = Container(Path(options.file))
    rows: list[dict[str, Any]] = [
        {
            "name": kernel.name,
            "demangled": demangle(kernel.name),
            "arch": arch,
            "cubin": path.name,
            "instructions": kernel.instructions,
            "registers": kernel.registers,
            "shared_bytes": kernel.shared_bytes,
            "local_bytes": kernel.frame_bytes,
            "parameter_bytes": max(map(sum, kernel.parameters), default=0),
            "parameters": [parameter._asdict() for parameter in kernel.parameters],
        }
        for path, arch, kernels in select(container, options.arch, options.kernel, not options.json)
        for kernel in kernels
    ]
    architectures = container.architectures[::-1]
    if options.json:
        listing = {"file": options.file, "architectures": architectures, "kernels": rows}
        print(json.dumps(listing, indent=2))
        return 0
    print(printable(f"{options.file}: code for {', '.join(architectures)}"))
    newest = len(architectures) > 1 and not options.arch
    print(counted(len(rows), "kernel") + ", each in its newest build" * newest + "\n")
    print("  ".join(f"{title:>7}" for title in _COLUMNS.values()) + "  Kernel")
    for row in rows:
        cells = [f"{row[key]:>{max(len(title), 7)}}" for key, title in _COLUMNS.items()]
        print("  ".join([*cells, printable(row["demangled"])]))
    return 0
