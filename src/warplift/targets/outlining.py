"""Rewrites a kernel's LLVM IR so that it compiles several times as fast, and runs slower.

Most of LLVM's time goes on splitting vectors of 32 lanes to fit registers, at any level of
optimisation. Here vectors stay in memory, and each *form* of instruction, which is its text less
its operands, becomes a function. So each form is compiled once, and what is left of the kernel is
calls and scalar code, which LLVM's fast instruction selector takes.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

_VECTOR = r"<\d+ x \w+>"
_TYPE = re.compile(rf"{{ <[^}}]*}}|{_VECTOR}|\b(?:i\d+|half|bfloat|float|double|ptr|void)(?![\w.])")
_OPERAND = re.compile(r"(%[\w.]+|splat \([^)]*\)|<[a-z][^>]*>|zeroinitializer)", re.ASCII)
_PHI = re.compile(rf"  (%[\w.]+) = phi ({_VECTOR}) ")
_INCOMING = re.compile(r"\[ (.*?), %([\w.]+) \]")
# The fast selector would hand these to the slow one, some with the rest of their block.
_SLOW_OPCODES = ("sitofp", "uitofp", "fpto", "fence")
_HALF = re.compile(r"\bhalf\b")
_ONLY_NAME_TYPES = ("alloca ", "getelementptr ")


class _Form(NamedTuple):
    function: str
    operands: list[str]  # their types
    result: str


def outlined(text: str) -> str:
    """The module's first function is the kernel. No vector's name is live round a loop there."""
    # The fast selector knows no other convention.
    kernel, end, rest = text.replace(" preserve_mostcc", "").partition("\n}\n")
    signature, entry, body = kernel.partition("entry:\n")
    outliner = _Outliner()
    lines = outliner.rewrite(_without_phis(body.split("\n")))
    return "\n".join([signature + entry, *outliner.slots, *lines, end, rest, *outliner.definitions])


def _without_phis(lines: list[str]) -> list[str]:
    """Each phi of vectors becomes a variable."""
    variables, stores = [], defaultdict(list)
    for number, line in enumerate(lines):
        if " phi <" in line and (phi := _PHI.match(line)):
            name, type = phi.groups()
            variables.append(f"  {name}.phi = alloca {type}")
            lines[number] = f"  {name} = load {type}, ptr {name}.phi"
            for value, label in _INCOMING.findall(line):
                stores[label + ":"].append(f"  store {type} {value}, ptr {name}.phi")
    rewritten, label = variables, "entry:"
    for line in lines:
        if line.endswith(":"):
            label = line
        elif line.startswith(("  br ", "  switch ")):
            rewritten += stores.get(label, ())
        rewritten.append(line)
    return rewritten


class _Outliner:
    def __init__(self) -> None:
        self.slots: list[str] = []
        self.definitions: list[str] = []
        self._forms: dict[tuple[str, ...], _Form] = {}
        self._constants: dict[tuple[str, str], str] = {}
        self._places: dict[str, str] = {}  # the slot of each vector that is live
        self._free: dict[str, list[str]] = defaultdict(list)  # slots, by type

    def rewrite(self, lines: list[str]) -> list[str]:
        parsed = list(_slow_instructions(lines))
        last_uses = {operand: n for n, _, _, operands in parsed for operand in operands}
        places = self._places
        for n, name, pieces, operands in parsed:
            form = self._forms.get(pieces) or self._define(pieces)
            arguments = [
                f"ptr {places[operand]}" if operand in places else self._argument(type, operand)
                for type, operand in zip(form.operands, operands)
            ]
            for type, operand in zip(form.operands, operands):
                if operand in places and last_uses[operand] == n:
                    self._free[type].append(places.pop(operand))
            if _is_vector(form.result):
                places[name] = slot = self._slot(form.result)
                arguments.append(f"ptr {slot}")
                lines[n] = f"  call void {form.function}({', '.join(arguments)})"
            else:
                call = f"call {form.result} {form.function}({', '.join(arguments)})"
                lines[n] = f"  {name} = {call}" if name else f"  {call}"
        return lines

    def _slot(self, type: str) -> str:
        if self._free[type]:
            return self._free[type].pop()
        slot = f"%slot{len(self.slots)}"
        self.slots.append(f"  {slot} = alloca {_stored(type)}, align 32")
        return slot

    def _argument(self, type: str, operand: str) -> str:
        """For a scalar, or a constant vector."""
        if not _is_vector(type):
            return f"{type} {operand}"
        if (type, operand) not in self._constants:
            name = self._constants[type, operand] = f"@vector{len(self._constants)}"
            value = operand.replace("i1 true", "i8 -1").replace("i1 false", "i8 0")
            self.definitions.append(f"{name} = private constant {_stored(type)} {value}, align 32")
        return f"ptr {self._constants[type, operand]}"

    def _define(self, pieces: tuple[str, ...]) -> _Form:
        """A function loads all its operands before it stores, so its result may replace one."""
        types: list[str] = []
        for piece in pieces[:-1]:  # the second operand of arithmetic has the type of the first
            types.append((_TYPE.findall(piece) or types)[-1])
        operation = "".join(f"{piece}%x{n}" for n, piece in enumerate(pieces[:-1])) + pieces[-1]
        form = _Form(f"@form{len(self._forms)}", types, _result_type(operation))
        parameters, lines, result = [], [], form.result
        for n, type in enumerate(types):
            parameters.append(f"ptr %at{n}" if _is_vector(type) else f"{type} %x{n}")
            lines += _load(f"%x{n}", type, f"%at{n}") if _is_vector(type) else []
        lines.append(operation if result == "void" else f"%y = {operation}")
        if _is_vector(result):
            parameters.append("ptr %to")
            lines += _store("%y", result, "%to")
            result = "void"
        lines.append("ret void" if result == "void" else f"ret {result} %y")
        head = f"define private {result} {form.function}({', '.join(parameters)}) #0 {{"
        self.definitions.append("\n  ".join([head, *lines]) + "\n}")
        self._forms[pieces] = form
        return form


def _slow_instructions(lines: list[str]) -> Iterator[tuple[int, str, tuple[str, ...], list[str]]]:
    """For each, the number of its line, its name, the text around its operands, and those."""
    for n, line in enumerate(lines):
        name, _, operation = line.strip().rpartition(" = ")
        if operation.startswith(_ONLY_NAME_TYPES) or not (
            " x " in operation
            or "@llvm." in operation
            or (operation.startswith(_SLOW_OPCODES) and not operation.endswith(":"))
            or ("half" in line and _HALF.search(line))
        ):
            continue
        parts = _OPERAND.split(operation)
        if operation.startswith("shufflevector"):  # its picks must be a constant
            parts[-3:] = ["".join(parts[-3:])]
        yield n, name, tuple(parts[::2]), parts[1::2]


def _result_type(operation: str) -> str:
    opcode, types = operation.partition(" ")[0], _TYPE.findall(operation)
    if opcode in ("store", "fence"):
        return "void"
    if opcode in ("icmp", "fcmp"):
        return re.sub(r"\w+(?=>|$)", "i1", types[0])
    if opcode == "extractvalue":
        return str(re.findall(_VECTOR, operation)[int(operation.rpartition(" ")[2])])
    if opcode == "extractelement":
        return str(types[0].split()[-1][:-1])
    if opcode == "shufflevector":
        return " x ".join([re.findall(_VECTOR, operation)[2].split()[0], types[0].split()[-1]])
    return str(types[1 if opcode == "select" else -1 if " to " in operation else 0])


def _is_vector(type: str) -> bool:
    """Or a struct of them."""
    return type[0] in "<{"


def _stored(type: str) -> str:
    """A mask is kept as bytes, which are cheaper to convert than bits."""
    return type.replace(" i1>", " i8>") if type[0] == "<" else type


def _load(name: str, type: str, pointer: str) -> list[str]:
    if (stored := _stored(type)) == type:
        return [f"{name} = load {type}, ptr {pointer}, align 32"]
    bytes = f"{name}.bytes"
    return [*_load(bytes, stored, pointer), f"{name} = icmp slt {stored} {bytes}, zeroinitializer"]


def _store(name: str, type: str, pointer: str) -> list[str]:
    if (stored := _stored(type)) == type:
        return [f"store {type} {name}, ptr {pointer}, align 32"]
    bytes = f"{name}.bytes"
    return [f"{bytes} = sext {type} {name} to {stored}", *_store(bytes, stored, pointer)]
