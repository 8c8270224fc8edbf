"""Lists the global memory that a launch touched, once it has ended."""

from warplift.instrument.sites import Trait
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.structs import Elements, Field, Struct
from warplift.targets.cpu.sanitizer.cells import Cell, load_cell
from warplift.targets.cpu.sanitizer.functions import I64, Pointer, entry, function, give, give_if
from warplift.targets.cpu.sanitizer.pages import (
    DIRECTORY_PAGES,
    PAGE_BYTES,
    PAGE_WORDS,
    each_linked,
    fail,
    page_in,
    plane_to_read,
)
from warplift.targets.cpu.sanitizer.records import (
    BYTES,
    Directory,
    Failure,
    Page,
    Part,
    Plane,
    Shadow,
)
from warplift.targets.cpu.sanitizer.stamps import has, lowest, part, site_of
from warplift.targets.cpu.shadow_abi import RUN, Entry


class _Run(Struct):
    start = Field("i64")
    end = Field("i64")
    stamp = Field("i64")
    traits = Field("i64")


assert _Run.dtype() == RUN


@function
def _add(shadow: Shadow, latest: Pointer, word: I64, stamp: I64) -> None:
    """`latest` has the last run that reads, and the last that writes, which may grow."""
    code, traits = shadow.code, site_of(shadow, stamp).traits
    start = word + lowest(stamp & BYTES)
    end = start + code.intrinsic("ctpop", "i64", stamp & BYTES)
    runs, side = Elements(latest, "ptr"), has(traits, Trait.WRITES).to("i32")
    last = _Run(runs[side])
    touches = (start <= last.end) & (start >= last.start)
    with code.when(touches & part(shadow, stamp ^ last.stamp, Part.SITE).eq(0), likely=True):
        last.end = last.end.max(end)
        give(code)
    with code.when(shadow.cursor > shadow.limit, likely=False):
        fail(shadow, Failure.OUT_OF_MEMORY)
        give(code)
    run = _Run(shadow.cursor.to("ptr"))
    run.start, run.end, run.stamp, run.traits = start, end, stamp, traits.to("i64")
    runs[side] = run.pointer
    shadow.cursor += _Run.SIZE


@function
def _trace_page(shadow: Shadow, latest: Pointer, page: Page, start: I64) -> None:
    code, cell = shadow.code, Cell(shadow.code.scratch(Cell.SIZE))
    give_if(page.planes[Plane.WRITE].eq(0) & page.planes[Plane.READ].eq(0))
    writes, reads = (plane_to_read(shadow, page, plane) for plane in (Plane.WRITE, Plane.READ))

    def add(stamp: Expr) -> None:
        with code.when(stamp.ne(0)):
            _add(shadow, latest, start + word * 4, stamp)

    with code.loop(code.const("i64", PAGE_WORDS)) as word:
        is_regular = writes[word] >= 0
        with code.either(is_regular, likely=True) as (regular, irregular):
            with regular:
                add(writes[word])
                add(reads[word])
            with irregular:
                load_cell(shadow, page, word, code.const("i64", 1), cell)
                with cell.each() as (stamp, _, _), code.set_bits(stamp & BYTES) as byte:
                    add(stamp & ~BYTES | 1 << byte)


@entry(Entry.TRACE_FOOTPRINT)
def trace_footprint(shadow: Shadow) -> None:
    """The runs go at the arena's cursor."""
    code = shadow.code
    (latest := code.scratch(16)).store(shadow.zeros.to("i64").splat(2))
    with each_linked(shadow.directories) as found, code.loop(DIRECTORY_PAGES) as number:
        start = Directory(found).address + number.to("i64") * PAGE_BYTES
        _trace_page(shadow, latest, page_in(Directory(found), number), start)
