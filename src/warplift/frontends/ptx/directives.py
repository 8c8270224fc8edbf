"""How each directive of PTX is handled. Any other is refused."""

from __future__ import annotations

import math
import re

from warplift.frontends.ptx.errors import Malformed, Refusal
from warplift.frontends.ptx.expressions import whole_number
from warplift.frontends.ptx.source import Routine, Source
from warplift.handling import by_name, harmless, kept, refusal_reason, refused
from warplift.ir.core import Module

# Between a function's parameters and its body.
OF_FUNCTIONS = by_name({
    "maxntid reqntid": kept("In recompiled code, and a launch must obey it"),
    "maxnreg minnctapersm maxclusterrank": kept("In recompiled code"),
    "reqnctapercluster": kept("In recompiled code, and the grid must be whole clusters"),
    "explicitcluster": kept("In recompiled code. A launch must have clusters"),
    "blocksareclusters": kept("In recompiled code. warplift's `grid` still counts blocks"),
    "maxnctapersm pragma": harmless("Advice to ptxas, which changes no result"),
    "noreturn abi_preserve abi_preserve_control local_maxnreg": harmless(
        "It tunes calls, which are made anew"
    ),
    "minperctamemory": refused("a demand on the driver that is not documented"),
})  # fmt: skip
TARGET_OPTIONS = by_name({
    "debug": harmless("It says that there is debug information"),
    "texmode_unified texmode_independent": harmless("A fetch that names a sampler is refused"),
    "map_f64_to_f32": refused("GPUs that have no doubles"),
})  # fmt: skip
# Elsewhere. The parsers read these, and nothing else.
OF_MODULES = by_name({
    "version": harmless("Each instruction is known or refused by itself"),
    "target": kept("The architecture. One before sm_20 is refused"),
    "address_size": kept("32 is refused. With none, a global address in 32 bits is refused"),
    "entry func alias callprototype calltargets branchtargets": kept("Functions and jumps"),
    "reg param local shared const global align": kept("Variables, and their places"),
    "ptr": kept("With `.const`, a pointer to an array. With `.shared` or `.local`, refused"),
    "extern": kept("Dynamic shared memory. Using what another module defines is refused"),
    "visible weak common": harmless("Only a linker reads it, and a module is lifted alone"),
    "attribute": kept("`.managed`. `.unified` only gives the host's name for a symbol"),
    "file loc": kept("The source line of each instruction"),
    "section": harmless("Debug information"),
    "tex texref samplerref surfref": refused("texture references, where they are used"),
})  # fmt: skip

_OLDEST_ARCHITECTURE = 20  # before it, arithmetic had other meanings
_MOST_THREADS = 1024


def check_module(source: Source) -> None:
    if (bits := source.settings.get("address_size", "64")) != "64":
        raise Refusal(f"it has .address_size {bits}, and only 64-bit addresses are lifted")
    if source.version < _OLDEST_ARCHITECTURE:
        raise Refusal(f"its target is older than sm_{_OLDEST_ARCHITECTURE}")
    for option in re.findall(r"\w+", source.settings["target"]):
        reason = refusal_reason(f"the target option {option}", TARGET_OPTIONS.get(option))
        if reason and not option.startswith(("sm_", "compute_")):
            raise Refusal(reason)


def check_function(routine: Routine) -> None:
    for name in routine.directives():
        if reason := refusal_reason(f"the directive .{name}", OF_FUNCTIONS.get(name)):
            raise Refusal(reason)


def apply_launch_directives(kernel: Routine, module: Module) -> None:
    given = kernel.directives()

    def extent(name: str) -> tuple[int, int, int]:
        sizes = [whole_number(word) for word in given[name]]
        if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
            raise Malformed(f".{name} needs one to three positive numbers")
        x, y, z, *_ = *sizes, 1, 1
        return x, y, z

    def number(name: str) -> int:
        return math.prod(extent(name)) if name in given else 0

    module.block = extent("reqntid") if "reqntid" in given else None
    module.max_threads = min(number("reqntid") or number("maxntid"), _MOST_THREADS)
    module.registers, module.min_blocks = number("maxnreg"), number("minnctapersm")
    module.max_cluster_blocks = number("maxclusterrank")
    module.grid_of_clusters = "blocksareclusters" in given
    if "reqnctapercluster" in given:
        module.explicit_cluster, module.cluster = True, extent("reqnctapercluster")
    elif "explicitcluster" in given:
        module.explicit_cluster, module.cluster = True, (0, 0, 0)
    if module.grid_of_clusters and not (module.block and "reqnctapercluster" in given):
        raise Malformed(".blocksareclusters needs .reqntid and .reqnctapercluster")
