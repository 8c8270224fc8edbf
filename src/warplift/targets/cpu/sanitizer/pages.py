"""Allocates the library's memory, and finds the page of shadow for an address."""

from collections.abc import Iterator
from contextlib import contextmanager

from warplift.ir.ops import RANK_SHIFT
from warplift.passes.legalize.pointers import SHARED_WINDOW
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.structs import Elements, nth
from warplift.targets.cpu.sanitizer.functions import I64, Pointer, fresh, function, give_if
from warplift.targets.cpu.sanitizer.records import (
    ADDRESS_BITS,
    DIRECTORY_BITS,
    PAGE_BITS,
    Cluster,
    Directory,
    Failure,
    Page,
    Plane,
    Shadow,
)

PAGE_BYTES = 1 << PAGE_BITS
PAGE_WORDS = PAGE_BYTES // 4
DIRECTORY_PAGES = 1 << DIRECTORY_BITS - PAGE_BITS
LINE = 64
PLANE_BYTES = 8 * PAGE_WORDS + LINE  # a vector may hang over the end
_SPINS = 256  # before a core that waits for a lock gives way


def fail(shadow: Shadow, failure: Failure) -> None:
    shadow.failure = int(failure)
    shadow.stop.store(shadow.code.const("i32", 1))


def clear(start: Expr, size: Expr) -> None:
    """Both are multiples of a line."""
    with start.code.loop(size, step=LINE) as at:
        (start + at).store(start.code.const(f"<{LINE} x i8>", 0))


@function
def allocate(shadow: Shadow, size: I64) -> Pointer:
    """Gives zeros. The arena goes on past its limit, for as long as a launch may take to stop."""
    code, size = shadow.code, size + (LINE - 1) & -LINE
    start = code.let("i64", f"atomicrmw add {shadow.address_of('cursor')}, {size} monotonic")
    with code.when(start + size > shadow.limit, likely=False):
        fail(shadow, Failure.OUT_OF_MEMORY)
    with code.when(start < shadow.untouched):
        clear(start.to("ptr"), size)
    return start.to("ptr")


def zeros(shadow: Shadow, size: Expr | int) -> Expr:
    return allocate(shadow, shadow.code.index(size))


def push(head: Expr, item: Expr) -> None:
    """Onto a list that is not read until the launch has ended. An item starts with its link."""
    item.store(head.code.let("ptr", f"atomicrmw xchg {head}, {item} monotonic"))


@function
def _take_lock(shadow: Shadow, lock: Pointer) -> None:
    code = shadow.code
    spins = fresh(code, "i32")
    with code.repeat(lambda: code.let("i32", f"atomicrmw xchg {lock}, i32 1 acquire").ne(0)):
        looked = f"load atomic i32, {lock} monotonic, align 4"
        with code.repeat(lambda: code.let("i32", looked).ne(0)):
            spins.set(spins.get() + 1)
            with code.when((spins.get() % _SPINS).eq(0)):
                code.let("i32", f"call i32 {shadow.give_way.name}()")


@contextmanager
def locked(shadow: Shadow, lock: Expr, needed: Expr) -> Iterator[None]:
    with shadow.code.when(needed & shadow.locks):
        _take_lock(shadow, lock)
    yield
    shadow.code.do(f"store atomic i32 0, {lock} release, align 4")


def is_shared(address: Expr) -> Expr:
    return address >= SHARED_WINDOW


def rank_in(address: Expr) -> Expr:
    return address.field(RANK_SHIFT, 8).to("i32")


def offset_in_block(address: Expr) -> Expr:
    return address.field(0, RANK_SHIFT)


def host_pointer(cluster: Cluster, address: Expr) -> Expr:
    shadow = cluster.shadow
    block = rank_in(address).to("i64") * shadow.block_bytes + shadow.shared_at
    shared = cluster.worker + (block + offset_in_block(address))
    return is_shared(address).select(shared, address.to("ptr"))


def directory_slot(shadow: Shadow, address: Expr) -> Expr:
    return shadow.top + address.field(DIRECTORY_BITS, ADDRESS_BITS - DIRECTORY_BITS) * 8


def page_in(directory: Directory, number: Expr) -> Page:
    return nth(Page(directory.pointer + Directory.SIZE), number)


@function
def _add_directory(shadow: Shadow, address: I64) -> Pointer:
    """Two cores may make one at once, and then one of those stays unused."""
    code, slot = shadow.code, directory_slot(shadow, address)
    directory = Directory(zeros(shadow, Directory.SIZE + DIRECTORY_PAGES * Page.SIZE))
    directory.address = address & -(1 << DIRECTORY_BITS)
    swap = code.let("{ ptr, i1 }", f"cmpxchg {slot}, ptr null, {directory.pointer} acq_rel acquire")
    earlier = code.let("ptr", f"extractvalue {swap}, 0")
    give_if(earlier.ne(0), earlier)
    push(shadow.address_of("directories"), directory.pointer)
    return directory.pointer


def page_of(cluster: Cluster, address: Expr) -> Page:
    """The address is a valid one, in global or shared memory."""
    shadow, code = cluster.shadow, cluster.code
    found = fresh(code, "ptr")
    with code.either(is_shared(address)) as (shared, elsewhere):
        with shared:
            number = (offset_in_block(address) >> PAGE_BITS).to("i32")
            found.set(nth(cluster.pages, rank_in(address) * shadow.block_pages + number).pointer)
        with elsewhere:
            slot = directory_slot(shadow, address)
            found.set(code.let("ptr", f"load atomic ptr, {slot} acquire, align 8"))
            with code.when(found.get().eq(0), likely=False):
                found.set(_add_directory(shadow, address))
            number = address.field(PAGE_BITS, DIRECTORY_BITS - PAGE_BITS)
            found.set(page_in(Directory(found.get()), number).pointer)
    return Page(found.get())


def word_of(address: Expr) -> Expr:
    """Its place in the planes of its page."""
    return address.field(2, PAGE_BITS - 2)


def _element(plane: Plane) -> str:
    return {Plane.VALUE: "i32", Plane.FLAG: "ptr"}.get(plane, "i64")


def plane_to_read(shadow: Shadow, page: Page, plane: Plane) -> Elements:
    start = page.planes[plane]
    return Elements(start.eq(0).select(shadow.zeros, start), _element(plane))


def plane_to_write(shadow: Shadow, page: Page, plane: Plane) -> Elements:
    with shadow.code.when(page.planes[plane].eq(0), likely=False):
        made = zeros(shadow, PAGE_BYTES + LINE if plane is Plane.VALUE else PLANE_BYTES)
        shadow.code.do(f"store atomic {made}, {page.planes.address_of(plane)} release, align 8")
    return Elements(page.planes[plane], _element(plane))


@contextmanager
def each_linked(first: Expr) -> Iterator[Expr]:
    """Loops over a list whose items start with their links."""
    item = first.code.variable(first)
    with first.code.repeat(lambda: item.get().ne(0)):
        item.set((this := item.get()).load("ptr"))
        yield this
