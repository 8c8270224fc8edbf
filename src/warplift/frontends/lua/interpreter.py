"""A real Lua 5.4 interpreter, and the way from its function values to their syntax."""

from __future__ import annotations

import codecs
import enum
import os
import re
import struct
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from lupa import lua54

from warplift.errors import InputError, UnsupportedError
from warplift.frontends.lua.data import IDENTITY_STEP
from warplift.frontends.lua.parser import Chunk
from warplift.frontends.lua.syntax import Function

MAX_SOURCE_BYTES = 4 << 20
MAX_LOAD_BYTES = 256 << 20
MAX_LOAD_SECONDS = 5.0
_DUMP_HEADER_BYTES = 32
_HIDDEN = re.compile(r"global '(io|os|debug|package|dofile|loadfile|python)'")
_WITHOUT_LINES = b"return load(string.dump(assert(load(...)), true))"
_INTERNALS = re.compile(r"^\?:(-1|\?): |\nstack traceback:.*", re.S)


class Tag(enum.IntEnum):
    """The types of values, as bits, so that a set of them is one number."""

    NIL = 1
    BOOLEAN = 2
    INTEGER = 4
    FLOAT = 8
    TABLE = 16
    OTHER = 32


def decode(text: bytes) -> str:
    """Lua's strings are bytes. Those that are not UTF-8 come back the same from `encode`."""
    return text.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def as_lua_reads(content: bytes) -> bytes:
    """Without a byte-order mark or a #! line, and with one kind of line end."""
    text = re.sub(rb"\r\n?|\n\r", b"\n", content.removeprefix(codecs.BOM_UTF8))
    return re.sub(rb"\A#.*", b"", text)


def without_internals(message: str) -> str:
    """Takes from a LuaError's message its traceback, and any place in warplift's own Lua."""
    return _INTERNALS.sub("", message) or "not enough memory"


def _no_attributes(*_: object) -> NoReturn:
    raise AttributeError("Python's objects are closed to Lua")


class Interpreter:
    """`tools` are the functions of interpreter.lua. `intrinsics` name those of the module `gpu`."""

    def __init__(self, intrinsics: Iterable[str], max_memory: int | None = None) -> None:
        self.lua: Any = lua54.LuaRuntime(
            encoding=None,
            register_eval=False,
            register_builtins=False,
            attribute_filter=_no_attributes,
            unpack_returned_tuples=True,
            max_memory=max_memory,
        )
        self._without_lines = self.lua.compile(_WITHOUT_LINES)
        names = self.lua.table_from([name.encode() for name in intrinsics])
        tools = self.run_internal(Path(__file__).with_suffix(".lua"), names)
        self.tools: dict[str, Any] = {name.decode(): tool for name, tool in tools.items()}
        self._texts: dict[bytes, bytes] = {}  # by the names that Lua has for the chunks
        self._chunks: dict[bytes, Chunk] = {}
        self._found: dict[tuple[bytes, bytes], tuple[Chunk, Function]] = {}

    def run_internal(self, path: Path, *arguments: Any) -> Any:
        """Runs one of warplift's own files. It has no name or lines for a message to cite."""
        return self._without_lines(path.read_bytes())(*arguments)

    def load(self, name: str, content: bytes) -> Any:
        """Gives a file as a function, from which kernels can be made."""
        chunk, message = self.tools["compile"](*self.register(name, content))
        if chunk is None:
            raise InputError(decode(message))
        return chunk

    def register(self, name: str, content: bytes) -> tuple[bytes, bytes]:
        """Gives a file's text and name as Lua's `load` is to have them."""
        if len(content) > MAX_SOURCE_BYTES:
            raise InputError(f"{name} is over the limit of {MAX_SOURCE_BYTES >> 20} MiB for Lua")
        source = b"@" + encode(name)
        self._texts[source] = as_lua_reads(content)
        return self._texts[source], source

    def run_sandboxed(self, name: str, content: bytes) -> Any:
        """Gives what a file returns. No hook can stop a C function, so it runs in a thread."""
        arguments, outcome = self.register(name, content), []

        def run() -> None:
            try:
                outcome.append(self.tools["run_sandboxed"](*arguments, MAX_LOAD_SECONDS))
            except lua54.LuaError as error:
                outcome.append((False, encode(without_internals(str(error)))))

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        thread.join(4 * MAX_LOAD_SECONDS)
        if not outcome:
            raise InputError(f"{name} is still running after {4 * MAX_LOAD_SECONDS:g} s")
        finished, result = outcome[0]
        if finished:
            return result
        message = result.decode(errors="replace")
        if _HIDDEN.search(message):
            message += "; a file of kernels has no access to files or the shell"
        if message.endswith("not enough memory"):
            message += f": the limit is {MAX_LOAD_BYTES >> 20} MiB"
        raise InputError(message if name in message else f"{name}: {message}")

    def stand_in(self, name: str) -> Any:
        """Makes a function that the compiler will know by this name."""
        return self.tools["stand_in"](name.encode())

    def kind(self, value: Any) -> str:
        """As Lua's `type`."""
        return decode(self.tools["type"](value))

    def prototype(self, function: Any) -> tuple[bytes, bytes]:
        """Gives what the closures of one function share: its chunk's name, and its bytecode."""
        what, source, _ = self.tools["origin"](function)
        return source, self.tools["dump"](function)[_DUMP_HEADER_BYTES:] if what == b"Lua" else b""

    def syntax(self, function: Any) -> tuple[Chunk, Function]:
        """Finds a function's syntax tree, or raises UnsupportedError with no place named."""
        source, code = self.prototype(function)
        if not code:
            raise UnsupportedError("it is not a function that is written in Lua")
        if (source, code) not in self._found:
            chunk, last_line = self._chunk(source), self.tools["origin"](function)[2]
            candidates = [f for f in chunk.functions if f.last_line == last_line]
            self._found[source, code] = chunk, self._identify(chunk, candidates, function, code)
        return self._found[source, code]

    def _chunk(self, source: bytes) -> Chunk:
        if source not in self._chunks:
            name = decode(source[1:]) if source.startswith(b"@") else "[string]"
            text = self._texts.get(source, source)
            if source.startswith(b"@") and source not in self._texts:
                try:
                    text = Path(os.fsdecode(source[1:])).read_bytes()
                except OSError as error:
                    raise UnsupportedError(f"cannot read {name}: {error.strerror}") from None
            if self.tools["compile"](text := as_lua_reads(text), source)[0] is None:
                raise UnsupportedError("its source is not at hand")
            self._chunks[source] = Chunk(name, decode(text), self._unquote)
        return self._chunks[source]

    def _unquote(self, literal: str) -> str:
        return decode(self.tools["compile"](encode(f"return {literal}"))[0]())

    def _identify(
        self, chunk: Chunk, candidates: list[Function], function: Any, code: bytes
    ) -> Function:
        """Lua records only lines. But a function's bytecode is part of its chunk's, and is no
        longer found there once that function is edited."""

        def copies(text: str) -> int:
            return int(self.tools["dump"](self.tools["compile"](encode(text))[0]).count(code))

        unedited = copies(chunk.text)
        for candidate in candidates if unedited else ():
            names = [encode(v.name) for v in candidate.upvalues if v.constant is None]
            if all(self.tools["upvalue"](function, name)[0] for name in names):
                start = candidate.body_offset
                edited = f"{chunk.text[:start]} while false do end; {chunk.text[start:]}"
                if len(candidates) == 1 or copies(edited) < unedited:
                    return candidate
        raise UnsupportedError(f"its source is not in {chunk.name}, or has changed since")


class Identities:
    """Numbers an interpreter's tables, so that a kernel can tell them apart and move them."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter = interpreter
        self._numbers: dict[bytes, tuple[int, Any]] = {}  # by address, which the table keeps

    def of(self, table: Any) -> int:
        address, flags = self.interpreter.tools["identify"](table)
        if address not in self._numbers:
            self._numbers[address] = IDENTITY_STEP * (len(self._numbers) + 1) + flags, table
        return self._numbers[address][0]

    def meet(self, numbers: Any, tables: Any) -> None:
        """Is told of a list of tables whose numbers have been read."""

    def names(self, records: Any) -> list[bytes]:
        """Gives the strings that are keys in any of a list's tables."""
        return list({key for record in records.values() for key in record if type(key) is bytes})

    def read_field(self, records: Any, count: int, key: bytes) -> tuple[Any, Any]:
        """Gives two buffers, with a `Tag` and 64 bits for one field of each record."""
        return self._read(self.interpreter.tools["column"](records, key), count)

    def read_rows(self, rows: Any, count: int, length: int) -> tuple[Any, Any] | None:
        """The same for `count` lists in turn, or None unless each has just `length` entries."""
        tools = self.interpreter.tools
        if not tools["have_entries"](rows, length):
            return None
        return self._read(tools["flatten"](rows, length), count * length)

    def _read(self, values: Any, length: int) -> tuple[bytes, bytes]:
        cells = [self._cell(values[index]) for index in range(1, length + 1)]
        return bytes(tag for tag, _ in cells), b"".join(bits for _, bits in cells)

    def _cell(self, value: Any) -> tuple[Tag, bytes]:
        if isinstance(value, float):
            return Tag.FLOAT, struct.pack("d", value)
        if isinstance(value, int):
            return Tag.BOOLEAN if isinstance(value, bool) else Tag.INTEGER, struct.pack("q", value)
        if self.interpreter.kind(value) == "table":
            return Tag.TABLE, struct.pack("q", self.of(value))
        return Tag.NIL if value is None else Tag.OTHER, bytes(8)
