"""Makes machine code from PTX with NVIDIA's assembler, which is an optional dependency."""

import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from warplift import cache
from warplift.api.kernel import Kernel
from warplift.api.sass_unit import SassUnit
from warplift.architectures import arch_version, takes_in
from warplift.binary.member import Member
from warplift.binary.tools import find_tool
from warplift.errors import InputError, UnsupportedError

_OLDEST_TARGET = 75  # of CUDA 13
_COMPLAINT = re.compile(r"(?:, (line \d+); )?(?:error|fatal) *: *(.*)")


def assemble(ptx: Kernel, wanted: str | None) -> Kernel:
    """Compiles a PTX kernel for the `wanted` architecture, or else for the one that it names."""
    arch = ptx.arch if wanted is None or takes_in(wanted, ptx.arch) else wanted
    if wanted is None and arch_version(arch) < _OLDEST_TARGET:
        arch = f"sm_{_OLDEST_TARGET}"
    tool, member = find_tool("ptxas"), ptx._unit.member
    if not tool:
        advice = "pip install 'warplift[compare]'"
        raise UnsupportedError(f"making machine code from PTX needs ptxas: {advice}")
    # ptxas takes nothing but ASCII, even in comments.
    source = member.content().decode("utf-8-sig", "replace").encode("ascii", "replace")
    options = f"--gpu-name={arch}", f"--entry={ptx.name}"
    key = ("ptxas", cache.stamp(tool), options, source)
    cubin = cache.remember(key, lambda: _run([tool, *options], member.name, source))
    return Kernel(SassUnit(Member(member.name, "cubin", arch, cubin)), ptx.name)


def _run(command: list[str], name: str, source: bytes) -> bytes:
    with tempfile.TemporaryDirectory(prefix="warplift-") as folder:
        given, made = Path(folder, "in.ptx"), Path(folder, "out.cubin")
        given.write_bytes(source)
        run = partial(subprocess.run, capture_output=True, errors="replace")
        done = run([*command, given, "-o", made])
        if "Unresolved extern" in done.stderr:  # -rdc code, of which the kernel may need no more
            done = run([*command, "--compile-only", given, "-o", made])
        if not done.returncode:
            return made.read_bytes()
    complaint = _COMPLAINT.search(done.stderr)
    reason = ": ".join(filter(None, complaint.groups())) if complaint else "it gives no reason"
    raise InputError(f"{name}: ptxas cannot assemble it: {reason}")
