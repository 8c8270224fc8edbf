"""A folder of traces: `kernelslist.g`, and the file of each launch that it names.

A launch's file has a hidden name until it is whole, and is listed only then.
"""

import itertools
import lzma
import re
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from warplift.errors import InputError

LIST = "kernelslist.g"
_CLAIM = ".claimed.partial"
_TRACE = re.compile(r"kernelslist\.g|kernel-\d+\.traceg(\.xz)?")
_PARTIAL = re.compile(r"\.kernel-\d+\.partial")
_OTHER_PROCESS = re.compile(r"process-\d+")
_XZ_PRESET = 1  # as Accel-Sim's tracer has it


class Output(NamedTuple):
    number: int  # of the launch, from 1
    write: Callable[[bytes], object]
    spill: BinaryIO  # a file with no name, on the same disk


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write a trace in {path}: {error.strerror}") from None


def _folders(path: Path) -> list[Path]:
    """With those of a command's other processes."""
    others = (each for each in path.iterdir() if _OTHER_PROCESS.fullmatch(each.name))
    return [path, *sorted(each for each in others if each.is_dir() and not each.is_symlink())]


def _remove(folder: Path, names: re.Pattern[str]) -> int:
    """Gives how many there were. The list goes first, as it names the others."""
    found = sorted((x for x in folder.iterdir() if names.fullmatch(x.name)), reverse=True)
    for each in found:
        each.unlink()
    return len(found)


def start_again(path: Path) -> None:
    """Makes the folder, or removes from it the traces of an earlier run, and nothing else."""
    with _writing(path):
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
        for folder in _folders(path):
            _remove(folder, _TRACE)
    tidy(path)


def tidy(path: Path) -> int:
    """Removes what processes left unfinished, and gives how many launches those were."""
    unfinished = 0
    with _writing(path):
        for folder in _folders(path):
            unfinished += _remove(folder, _PARTIAL)
            (folder / _CLAIM).unlink(missing_ok=True)
            if folder != path:
                with suppress(OSError):  # unless it is empty
                    folder.rmdir()
    return unfinished


def lists_in(path: Path) -> list[Path]:
    return [folder / LIST for folder in _folders(path) if (folder / LIST).exists()]


def claim(path: Path) -> Path:
    """A folder for this process alone. The first to ask gets `path` itself."""
    folder = path
    with _writing(path):
        for number in itertools.count(2):
            with suppress(FileExistsError):
                (folder / _CLAIM).touch(exist_ok=False)
                break
            (folder := path / f"process-{number}").mkdir(exist_ok=True)
    return folder


class Folder:
    """Any thread may add to it."""

    def __init__(self, locate: Callable[[], Path], compressed: bool) -> None:
        """`locate` gives its path. It is called once, at the first launch."""
        self._locate, self._compressed = locate, compressed
        self._path: Path | None = None
        self._launches = 0
        self._copies: list[str] = []
        self._lock = threading.Lock()

    def add_copy(self, address: int, size: int) -> None:
        """It is listed with the next launch: Accel-Sim fails on a list that ends in a copy."""
        with self._lock:
            self._copies.append(f"MemcpyHtoD,{address:#018x},{size}\n")

    @contextmanager
    def launch(self) -> Iterator[Output]:
        """After an exception, nothing of the launch is left."""
        with self._lock:
            path = self._path = self._path or self._locate()
            number = self._launches = self._launches + 1
        partial = path / f".kernel-{number}.partial"
        with _writing(path):
            try:
                with ExitStack() as files:
                    write: Callable[[bytes], int] = files.enter_context(partial.open("wb")).write
                    if self._compressed:
                        write = files.enter_context(_compressing(write))
                    yield Output(
                        number, write, files.enter_context(tempfile.TemporaryFile(dir=path))
                    )
                name = f"kernel-{number}.traceg{'.xz' * self._compressed}"
                self._list(partial.replace(path / name))
            finally:
                partial.unlink(missing_ok=True)

    def _list(self, trace: Path) -> None:
        with self._lock, trace.with_name(LIST).open("a", encoding="ascii") as listed:
            listed.write("".join([*self._copies, f"{trace.name}\n"]))
            self._copies.clear()


@contextmanager
def _compressing(write: Callable[[bytes], int]) -> Iterator[Callable[[bytes], int]]:
    compressor = lzma.LZMACompressor(preset=_XZ_PRESET)
    yield lambda data: write(compressor.compress(data))
    write(compressor.flush())
