"""The source lines that a build's instructions came from, if it was compiled with -lineinfo."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from warplift.api.sass_unit import SassUnit
from warplift.compare.builds import Build
from warplift.compare.figures import by_instruction
from warplift.errors import printable
from warplift.frontends.sass.listing import with_callees
from warplift.instrument.probes import Instruction
from warplift.runtime.cpu.counters import Counts

_RECORDED = re.compile(r'(?:\.file\s+\d+\s+|//## File |inlined at )"([^"\n]*)"')
# A binary can name any file, and a page is passed on to others. So only code is ever shown.
_SUFFIXES = (".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inl", ".py")
_MOST_BYTES = 16 << 20


def by_line(rows: Sequence[Instruction], counts: Counts | None) -> dict[str, dict[str, int]]:
    """The sums of their instructions' counts, by places such as saxpy.cu:3."""
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    for row, own in zip(rows, by_instruction(rows, counts) if counts else [{}] * len(rows)):
        if row.location.source:
            stall = {} if row.stall is None else {"static_stall_cycles": row.stall}
            sums[row.location.source].update({"static_instructions": 1, **stall, **own})
    return {place: dict(sums[place]) for place in in_order(sums)}


def in_order(places: Iterable[str]) -> list[str]:
    return sorted(places, key=_file_and_line)


def _file_and_line(place: str) -> tuple[str, int]:
    file, _, line = place.rpartition(":")
    return file, int(line)


def texts(places: Iterable[str], builds: Sequence[Build]) -> dict[str, str]:
    """What those lines now hold, where their files can be found."""
    paths: dict[str, set[Path]] = defaultdict(set)
    for build in builds:
        for recorded in _RECORDED.findall(_annotated_code(build)):
            name = PureWindowsPath(recorded).name  # which takes either kind of slash
            choices = Path(recorded), Path(build.file).parent / name
            paths[name].update([path.resolve() for path in choices if _is_code(path)][:1])
    files: dict[str, list[bytes]] = {}
    found = {}
    for place in places:
        name, line = _file_and_line(place)
        if name not in files:
            files[name] = _lines(*paths[name]) if len(paths[name]) == 1 else []
        if 0 < line <= len(files[name]):
            text = files[name][line - 1].decode(errors="replace")
            found[place] = printable(text.expandtabs(4).rstrip())
    return found


def _annotated_code(build: Build) -> str:
    if not isinstance(unit := build.unit, SassUnit):
        return unit.member.content().decode(errors="replace")
    sections = with_callees([unit.cubin.kernels[build.kernel.name].code])
    return "".join(unit.listing(section.name) for section in sections)


def _is_code(path: Path) -> bool:
    with suppress(OSError, ValueError, RuntimeError):
        real = path.resolve()
        return real.suffix in _SUFFIXES and real.is_file() and real.stat().st_size <= _MOST_BYTES
    return False


def _lines(path: Path) -> list[bytes]:
    with suppress(OSError):
        return path.read_bytes().splitlines()
    return []
