"""A disk cache, keyed by the inputs of each result. Any failure of the cache is only a miss.

There are no locks. An entry is written under another name and then renamed, and starts with a
checksum, so processes may read, write and evict at once.
"""

import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from warplift.errors import InputError

# Everything that a result depends on, but for warplift itself.
Key = tuple["bytes | str | float | Key | None", ...]
Sources = tuple[str, ...]  # paths in this package; none stands for all of it

_DEFAULT_LIMIT = "2G"
_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([KMGT]?)(?:I?B)?")
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.(entry|[0-9a-f]+\.partial)")  # nothing else is evicted
_CHECKSUM_BYTES = 32
_DISK_BLOCK = 4096
_KEPT_SHARE = 0.8  # of the limit, so that evictions are rare
# The last three watch a compilation, so there must be one.
_TURN_OFF = ("WARPLIFT_NO_CACHE", "WARPLIFT_PRINT_AFTER", "WARPLIFT_TIME_STEPS", "WARPLIFT_VERIFY")
_wanted = ContextVar("wanted", default=True)


def remember(key: Key, make: Callable[[], bytes], made_by: Sources = ()) -> bytes:
    """The cached value for `key`. On a miss, `make` computes it and it is stored.

    An entry that is `made_by` only some of warplift's files outlasts changes to the others.
    """
    data = read(key, made_by)
    if data is None:
        write(key, data := make(), made_by)
    return data


def read(key: Key, made_by: Sources = ()) -> bytes | None:
    if (home := folder()) is None:
        return None
    path = _entry(home, key, made_by)
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_uid != os.geteuid():  # entries hold code that is run
                return None
            checksum, packed = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    if checksum != digest((path.name, packed)):
        return None
    with suppress(OSError):
        os.utime(path)  # the least recently used go first
    return zlib.decompress(packed)


def write(key: Key, data: bytes, made_by: Sources = ()) -> None:
    if (home := folder()) is None:
        return
    path, packed = _entry(home, key, made_by), zlib.compress(data, 1)
    blocks, limit = _blocks(_CHECKSUM_BYTES + len(packed)), _limit() // _DISK_BLOCK
    if blocks > limit * _KEPT_SHARE:
        return
    partial = path.with_suffix(f".{os.urandom(8).hex()}.partial")
    with suppress(OSError):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        _make_room(home, blocks, limit)
        try:
            partial.write_bytes(digest((path.name, packed)) + packed)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def switch(variable: str) -> bool:
    """Whether an environment variable is set to anything but 0."""
    return os.environ.get(variable, "") not in ("", "0")


def folder() -> Path | None:
    """Where the entries are, or None if the cache is off."""
    if not _wanted.get() or any(map(switch, _TURN_OFF)):
        return None
    if chosen := os.environ.get("WARPLIFT_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    bases = (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache"))
    return next((Path(base, "warplift") for base in bases if os.path.isabs(base)), None)


@contextmanager
def turned_off(off: bool = True) -> Iterator[None]:
    """Within this context, the current thread neither reads nor writes the cache."""
    token = _wanted.set(_wanted.get() and not off)
    try:
        yield
    finally:
        _wanted.reset(token)


def stamp(program: str | Path) -> Key:
    """The size and time of a program or library, as a part of a key. It is too large to hash."""
    status = os.stat(program)
    return status.st_size, status.st_mtime_ns


def digest(key: Key) -> bytes:
    """The SHA-256 hash of a key, which can replace it as a part of other keys."""
    import hashlib  # it loads OpenSSL, which a run with no cache can do without

    state = hashlib.sha256()
    for part in key:
        if isinstance(part, tuple):
            data = digest(part)
        else:
            data = part if isinstance(part, bytes) else repr(part).encode()
        state.update(f"{type(part).__name__} {len(data)} ".encode())
        state.update(data)
    return state.digest()


def _entry(home: Path, key: Key, made_by: Sources) -> Path:
    version = _version_of(made_by) if made_by else _version()
    return home / f"{digest((version, key)).hex()}.entry"


@cache
def _version_of(files: Sources) -> bytes:
    return digest(tuple(Path(__file__).parent.joinpath(name).read_bytes() for name in files))


@cache
def _version() -> bytes:
    """A digest of warplift's source, since a version number misses the changes in a checkout.

    To read it all is slow, so the digest is itself an entry, whose key is the files' statuses.
    """
    paths = _source_files()
    statuses = [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, paths)]
    python = sys.implementation.cache_tag

    def of_contents() -> bytes:
        return digest((python, *(Path(path).read_bytes() for path in paths)))

    return remember(("version", python, repr(statuses)), of_contents, ("cache.py",))


def _source_files() -> list[str]:
    paths: list[str] = []
    for parent, children, names in os.walk(Path(__file__).parent):
        children[:] = sorted(child for child in children if child != "__pycache__")
        paths += [f"{parent}/{name}" for name in sorted(names) if not name.startswith(".")]
    return paths


def _limit() -> int:
    text = os.environ.get("WARPLIFT_CACHE_SIZE") or _DEFAULT_LIMIT
    if not (size := _SIZE.fullmatch(text.strip().upper())):
        raise InputError(f"WARPLIFT_CACHE_SIZE is {text!r}; write a size such as 500M or 2G")
    return int(float(size[1]) * (1 << 10 * " KMGT".index(size[2] or " ")))


def _blocks(size: int) -> int:
    return -(-size // _DISK_BLOCK)


def _make_room(home: Path, blocks: int, limit: int) -> None:
    """The tally file has a byte for each block in use, so that few writes need list the folder."""
    with open(home / "warplift.tally", "ab", buffering=0) as tally:
        tally.write(bytes(blocks))
        if tally.tell() == blocks or tally.tell() > limit:  # it is new, or the cache is full
            tally.truncate(_evict(home, int(limit * _KEPT_SHARE) - blocks) + blocks)


def _evict(home: Path, most_blocks: int) -> int:
    """Removes the oldest entries until the rest fit. Gives the blocks that those take."""
    entries = []
    for name in filter(_OWN_FILE.fullmatch, os.listdir(home)):
        with suppress(OSError):
            status = os.stat(home / name)
            entries.append((status.st_mtime_ns, _blocks(status.st_size), name))
    used = sum(blocks for _, blocks, _ in entries)
    for _, blocks, name in sorted(entries):
        if used <= most_blocks:
            break
        with suppress(OSError):
            os.unlink(home / name)
        used -= blocks
    return used
