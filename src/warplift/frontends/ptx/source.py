"""Finds the functions and variables of a PTX module. A body is parsed only when it is lifted."""

import io
import re
from dataclasses import dataclass
from functools import cached_property

from warplift.frontends.ptx import declarations
from warplift.frontends.ptx.declarations import Signature, Variable, parse_parameters
from warplift.frontends.ptx.errors import Malformed, unreadable
from warplift.frontends.ptx.expressions import MOST_NESTING, NAME

STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT_OR_STRING = re.compile(rf"//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)|{STRING}")
_STATEMENT = re.compile(
    rf"""\s*+(?:
        \.version\s++(?P<version>\d++\.\d++)
      | \.target\s++(?P<target>\w++(?:\s*+,\s*+\w++)*+)
      | \.address_size\s++(?P<address_size>\d++)
      | \.file\s++(?P<file>\d{{1,9}}\s*+{STRING})(?:\s*+,\s*+\w++)*+
      | \.section\s++(?P<section>[\w.]++)\s*+(?=\{{)
      | \.pragma(?P<pragma>(?:\s*+{STRING}\s*+,?)++);
      | \.alias\s++(?P<alias>{NAME}\s*+,\s*+{NAME})\s*+;
      | (?:\.(?:visible|extern|weak)\s*+)*+\.(?P<kind>entry|func)\b
        \s*+(?:\.attribute\s*+\((?:[^()]++|\([^()]*+\))*+\)\s*+)?
        (?:\((?P<results>[^()]*+)\)\s*+)?(?P<name>{NAME})\s*+(?:\((?P<parameters>[^()]*+)\))?
        (?P<directives>(?:\.pragma(?:\s*+{STRING}\s*+,?)++;|[\w\s,]|\.)*+)(?:;|(?=\{{))
      | (?P<variables>\.(?:visible|extern|weak|common|global|const|shared|local|tex)\b[^;]*+);
      | (?P<end>;|\Z)
    )""",
    re.VERBOSE | re.ASCII,
)
_TO_NEXT_BRACE = re.compile(rf'(?:[^{{}}"]++|\{{[^{{}}"]*+\}}|{STRING})*+([{{}}]?)')
_CLUSTER_WORDS = ("::cluster", "mapa", "getctarank", "cta_group::2", ".async.mbarrier::")
_CONSTANT_POINTER = re.compile(r"\.ptr\s*+\.const\b")
_IN_BODY = "reg|param|local|shared|const|global|pragma|callprototype|calltargets|branchtargets"
_DIRECTIVE = re.compile(rf"\.(?<![\w.]\.)(?:{_IN_BODY})\b[^;]*+")


@dataclass(eq=False)
class Routine:
    """A kernel or a device function."""

    file: str
    number: int  # of its place among the module's
    heading: re.Match[str]
    line: int
    body: slice | None = None  # of the module's text, within the braces
    body_line: int = 0

    @property
    def name(self) -> str:
        return self.heading["name"]

    @property
    def is_kernel(self) -> bool:
        return self.heading["kind"] == "entry"

    @property
    def text(self) -> str:
        return self.heading.string[self.body] if self.body else ""

    @cached_property
    def signature(self) -> Signature:
        try:
            groups = self.heading.group("results", "parameters")
            return Signature(*(parse_parameters(group, self.line) for group in groups))
        except Malformed as problem:
            raise problem.at(self.file, self.line) from None

    @property
    def knows_clusters(self) -> bool:
        """Whether an address in it may lead to another block's shared memory."""
        return any(word in self.text for word in _CLUSTER_WORDS)

    def directives(self) -> dict[str, list[str]]:
        """The directives before its body, as {"maxntid": ["128", "1", "1"]}."""
        text = re.sub(rf"{STRING}|[;,]", " ", self.heading["directives"])
        words = [part.split() for part in text.split(".")]
        return {found[0]: found[1:] for found in words if found}

    def parameter_offsets(self) -> list[int]:
        offsets, end = [], 0
        for parameter in self.signature.parameters:
            offsets.append(end + -end % parameter.align)
            end = offsets[-1] + parameter.size
        return offsets

    def count_instructions(self) -> int:
        """Counts the instructions without parsing them."""
        text = self.text
        return text.count(";") - len(_DIRECTIVE.findall(text))


Symbol = Variable | Routine


class Source:
    def __init__(self, name: str, content: bytes) -> None:
        self.name = name
        self.symbols: dict[str, Symbol] = {}
        self.files: dict[int, str] = {}  # that .loc names by number
        self.headers: set[int] = set()  # those of them that lie in a folder named include
        self.settings: dict[str, str] = {}  # .version, .target and .address_size
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read()
        self.text = _COMMENT_OR_STRING.sub(_without_comment, text)
        self._line, self._counted = 1, 0
        try:
            self._scan()
        except Malformed as problem:
            raise problem.at(name, self._line) from None

    @property
    def version(self) -> int:
        """The number of the target architecture, as 90."""
        found = re.search(r"(?:sm|compute)_(\d{2,4})", self.settings["target"])
        return int(found[1]) if found else 0

    @cached_property
    def passes_constants(self) -> bool:
        """Whether a kernel takes a .ptr.const. Then any constant's address is a generic one."""
        headings = (each.heading["parameters"] or "" for each in self.routines() if each.is_kernel)
        return any(map(_CONSTANT_POINTER.search, headings))

    @cached_property
    def functions_know_clusters(self) -> bool:
        return any(each.knows_clusters for each in self.routines() if not each.is_kernel)

    def routines(self) -> list[Routine]:
        found = (symbol for symbol in self.symbols.values() if isinstance(symbol, Routine))
        return list(dict.fromkeys(found))

    def variables(self) -> list[Variable]:
        return [symbol for symbol in self.symbols.values() if isinstance(symbol, Variable)]

    def _line_at(self, position: int) -> int:
        self._line += self.text.count("\n", self._counted, position)
        self._counted = position
        return self._line

    def _scan(self) -> None:
        text, position, aliases = self.text, 0, []
        while position < len(text):
            found = _STATEMENT.match(text, position)
            if found is None:
                rest = text[position:].lstrip()
                self._line_at(len(text) - len(rest))
                raise unreadable("statement", rest[:1000].partition("\n")[0])
            kind, position = str(found.lastgroup), found.end()
            line = self._line_at(found.start("kind" if found["kind"] else kind))
            if kind == "directives":
                position = self._add_routine(Routine(self.name, len(self.symbols), found, line))
            elif kind == "variables":
                for variable, _ in declarations.parse_declaration(found[kind], line):
                    self._add(variable.name, variable, not variable.extern)
            elif kind == "section":
                position = _after_braces(text, position)
            elif kind == "file":
                number, _, path = found[kind].partition('"')
                *folders, self.files[int(number)] = re.split(r"[/\\]", path.removesuffix('"'))
                self.headers.update([int(number)] * ("include" in folders))
            elif kind == "alias":
                aliases.append(found[kind].replace(",", " ").split())
            elif kind in ("version", "target", "address_size"):
                self.settings[kind] = found[kind]
        self._finish(aliases)

    def _finish(self, aliases: list[list[str]]) -> None:
        for needed in ("version", "target"):
            if needed not in self.settings:
                raise Malformed(f"it has no .{needed} directive")
        for alias, name in aliases:
            if not isinstance(self.symbols.get(name), Routine):
                raise Malformed(f"{alias} is an alias of {name}, which is no function")
            self.symbols[alias] = self.symbols[name]

    def _add_routine(self, routine: Routine) -> int:
        """Adds a function, and returns the position after it."""
        end = routine.heading.end()
        if self.text.startswith("{", routine.heading.end("directives")):
            start, end = end + 1, _after_braces(self.text, end)
            routine.body, routine.body_line = slice(start, end - 1), self._line_at(start)
        if earlier := self.symbols.get(routine.name):
            routine.number = earlier.number if isinstance(earlier, Routine) else routine.number
        self._add(routine.name, routine, routine.body is not None)
        return end

    def _add(self, name: str, symbol: Symbol, defines: bool) -> None:
        earlier = self.symbols.setdefault(name, symbol)
        if earlier is not symbol and defines:
            if earlier.body if isinstance(earlier, Routine) else not earlier.extern:
                raise Malformed(f"{name} is defined twice")
            self.symbols[name] = symbol


def _without_comment(found: re.Match[str]) -> str:
    """Blanks a comment, but keeps its line breaks. An unclosed one is left to fail parsing."""
    text = found[0]
    if text[0] == '"':
        return text
    if text[1] == "/":
        return ""
    return " " + "\n" * text.count("\n") if text[2:].endswith("*/") else "/* with no end"


def _after_braces(text: str, opening: int) -> int:
    depth, position = 1, opening + 1
    while depth:
        found = _TO_NEXT_BRACE.match(text, position)
        if not found or not found[1]:
            raise Malformed("the file ends before the closing brace: it may have been cut")
        depth, position = depth + (1 if found[1] == "{" else -1), found.end()
        if depth > MOST_NESTING:
            raise Malformed(f"braces are nested more than {MOST_NESTING} deep")
    return position
