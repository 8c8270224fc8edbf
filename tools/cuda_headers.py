"""Writes `src/warplift/shim/generated/` from CUDA's headers: signatures, records and enums.

    python -m tools.cuda_headers CUDA13_INCLUDE CUDA12_INCLUDE

A type is written as `u32`, `ptr` (to something opaque), a record's name, `T*` or `T[n]`.
"""

import json
import operator
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from pycparser import CParser, c_ast

GENERATED = Path(__file__).parents[1] / "src/warplift/shim/generated"
# Graphics needs other projects' headers, and none of it is implemented: only its names are taken.
_GRAPHICS = {
    "driver": ("cudaGL.h", "cudaEGL.h", "cudaVDPAU.h"),
    "runtime": ("cuda_gl_interop.h", "cuda_egl_interop.h", "cuda_vdpau_interop.h"),
}
_SOURCES = {
    # The profiler's two calls have their header in another package.
    "driver": "#include <cuda.h>\n#include <cudaTypedefs.h>\n"
    "CUresult cuProfilerStart(void), cuProfilerStop(void);"
    "typedef CUresult (*PFN_cuProfilerStart_v4000)(void), (*PFN_cuProfilerStop_v4000)(void);",
    "runtime": "#include <cuda_runtime_api.h>\n"
    "cudaError_t cudaProfilerStart(void); cudaError_t cudaProfilerStop(void);",
}
_FOR_NVCC = re.compile(
    r"^extern (?:\"C\" +)?(?:__host__ +|__device__ +)*([\w*]+) +(?:CUDARTAPI +)?"
    r"(__cuda(?:Register|Unregister|InitModule|P\w+CallConf|GetKernel|LaunchKernel)\w*)(\([^;{]*);",
    re.M,
)
_PLAIN_C = ["__attribute__(x)=", "__extension__=", "__restrict=", "__asm__(x)=", "_Alignas(x)="]
_OPERATORS = {"<<": operator.lshift, "|": operator.or_, "+": operator.add, "-": operator.sub}
_OPERATORS["*"] = operator.mul
_POINTER_TYPE = re.compile(r"PFN_(\w+)_v(\d+)(_pt..)?")


class Declarations:
    def __init__(self, source: str, include: Path) -> None:
        self.functions: dict[str, list | None] = {}
        self.parameter_names: dict[str, list[str]] = {}
        self.records: dict[str, list] = {}
        self.enums: dict[str, dict[str, int]] = {}
        self.pointer_types: dict[str, list] = {}
        self._typedefs: dict[str, c_ast.Node] = {}
        self._bodies: dict[str, c_ast.Node] = {}
        self._values: dict[str, int] = {}
        for node in CParser().parse(_preprocessed(source, include)).ext:
            self._declare(node)

    def _declare(self, node: c_ast.Node) -> None:
        if isinstance(node, c_ast.FuncDef | c_ast.Pragma):
            return
        self._note_bodies(node.type, node.name)
        if isinstance(node, c_ast.Typedef):
            self._typedefs[node.name] = node.type
            if node.name.startswith("PFN_"):
                self.pointer_types[node.name] = self._signature(node.type.type)
        elif isinstance(node.type, c_ast.FuncDecl) and node.name.startswith(("cu", "__cuda")):
            self.functions[node.name] = self._signature(node.type)
            parameters = node.type.args.params if node.type.args else []
            self.parameter_names[node.name] = [each.name for each in parameters if each.name]

    def _note_bodies(self, node: c_ast.Node, name: str | None) -> None:
        if isinstance(node, c_ast.Enum) and node.values:
            value, members = -1, {}
            for each in node.values.enumerators:
                value = self._evaluate(each.value) if each.value else value + 1
                members[each.name] = self._values[each.name] = value
            if (title := name or node.name or "").lower().startswith("cu"):
                self.enums[title] = members
        elif isinstance(node, c_ast.Struct | c_ast.Union) and node.decls:
            node.name = node.name or name
            self._bodies[node.name] = node
            for number, field in enumerate(node.decls):
                self._note_bodies(field.type, f"{node.name}.{field.name or number}")
        elif isinstance(node, c_ast.TypeDecl | c_ast.ArrayDecl | c_ast.PtrDecl):
            self._note_bodies(node.type, name)

    def _evaluate(self, node: c_ast.Node) -> int:
        match node:
            case c_ast.Constant():
                return int(node.value.rstrip("uUlL"), 0 if node.value[1:2] in "xX" else 10)
            case c_ast.ID():
                return self._values[node.name]
            case c_ast.UnaryOp(op="-"):
                return -self._evaluate(node.expr)
            case c_ast.UnaryOp(op="sizeof"):
                type = self._type(node.expr.type)
                return 8 if type == "ptr" or type.endswith("*") else int(type[1:]) // 8
            case c_ast.Cast():
                return self._evaluate(node.expr)
        return _OPERATORS[node.op](self._evaluate(node.left), self._evaluate(node.right))

    def _signature(self, node: c_ast.FuncDecl) -> list[str]:
        """The result's type, and then the parameters'."""
        given = [self._type(each.type) for each in node.args.params] if node.args else []
        return [self._type(node.type), *(type for type in given if type != "void")]

    def _type(self, node: c_ast.Node) -> str:
        match node:
            case c_ast.TypeDecl():
                return self._type(node.type)
            case c_ast.PtrDecl() | c_ast.ArrayDecl(dim=None):
                target = self._type(node.type)
                return "ptr" if target == "void" else target + "*"
            case c_ast.ArrayDecl():
                return f"{self._type(node.type)}[{self._evaluate(node.dim)}]"
            case c_ast.Enum():
                return "i32"
            case c_ast.FuncDecl():
                return "void"
            case c_ast.Struct() | c_ast.Union():
                return self._record(node.name) if node.name in self._bodies else "void"
        if node.names[0] == "CUdeviceptr_v1":
            return "address32"
        if node.names[0] in self._typedefs:
            return self._type(self._typedefs[node.names[0]])
        return _scalar(node.names)

    def _record(self, name: str) -> str:
        if name not in self.records:
            body = self._bodies[name]
            self.records[name] = fields = ["union" if isinstance(body, c_ast.Union) else "struct"]
            for field in body.decls:
                bits = [self._evaluate(field.bitsize)] if field.bitsize else []
                fields.append([field.name or "", self._type(field.type), *bits])
        return name

    def add_unused_records(self) -> None:
        """Some are reached only through a `void *`."""
        for name in self._bodies:
            if name.lower().startswith("cu"):
                self._record(name)

    def versions(self) -> dict[str, list[tuple[int, str]]]:
        """For `cuGetProcAddress`: each name's symbols, with the version that brought each."""
        found = defaultdict(list)
        for name, signature in self.pointer_types.items():
            if match := _POINTER_TYPE.fullmatch(name):
                found[match[1], match[3] or ""].append((int(match[2]), signature))
        table = {}
        for (name, suffix), editions in sorted(found.items()):
            spelling = re.compile(rf"{name}(_v\d)?{suffix}")
            symbols = sorted(filter(spelling.fullmatch, self.functions), key=lambda s: (len(s), s))
            # Both come in order, and a signature tells which symbol a version means.
            pairs = []
            for version, signature in sorted(editions, reverse=True):
                while symbols and self.functions[symbols[-1]] != signature:
                    symbols.pop()
                if symbols:
                    pairs.insert(0, (version, symbols.pop()))
            if len(pairs) < len(editions):
                print(f"not every version of {name}{suffix} has a symbol", file=sys.stderr)
            table[name + "_per_thread" * bool(suffix)] = pairs
        return table


def _scalar(words: list[str]) -> str:
    if words[-1] in ("void", "float", "double") or words == ["char"]:
        return {"float": "f32", "double": "f64"}.get(words[-1], words[-1])
    bits = next(
        (n for word, n in {"char": 8, "short": 16, "long": 64}.items() if word in words), 32
    )
    return f"{'u' if 'unsigned' in words else 'i'}{bits}"


def _source(include: Path, api: str) -> str:
    source = _SOURCES[api]
    if api == "runtime":  # the calls that nvcc generates are declared for C++ alone
        for name in ("host_runtime.h", "device_functions.h"):
            for result, function, rest in _FOR_NVCC.findall((include / "crt" / name).read_text()):
                if not function.endswith(("Texture", "Surface")):
                    source += f"\n{result} {function}{re.sub(r' = [01]', '', rest)};"
    return source


def _preprocessed(source: str, include: Path) -> str:
    defines = [f"-D{text}" for text in ("__CUDA_API_VERSION_INTERNAL", *_PLAIN_C)]
    command = ["gcc", "-E", "-P", "-w", "-std=c99", "-I", include, *defines, "-"]
    return subprocess.check_output(command, input=source, text=True)


def describe(include: Path, api: str) -> dict:
    found = Declarations(_source(include, api), include)
    for name in _GRAPHICS[api]:
        text = (include / name).read_text(errors="replace")
        for function in re.findall(r"(?:CUDAAPI|CUDARTAPI) (cu\w+)\(", text):
            found.functions.setdefault(function, None)
    found.add_unused_records()
    version = re.search(r"#define CUDA_VERSION (\d+)", (include / "cuda.h").read_text())[1]
    versions = found.versions() if api == "driver" else {}
    tables = {"functions": found.functions, "versions": versions}
    tables |= {"records": found.records, "enums": found.enums}
    return {"version": int(version), **{key: dict(sorted(x.items())) for key, x in tables.items()}}


def as_text(description: dict) -> str:
    """JSON with a line for each declaration, so that a new toolkit makes a small diff."""

    def lines(value: object) -> str:
        if not isinstance(value, dict):
            return json.dumps(value)
        entries = (f'"{key}":{json.dumps(x, separators=(",", ":"))}' for key, x in value.items())
        return "{\n" + ",\n".join(entries) + "\n}"

    return "{" + ",\n".join(f'"{key}":{lines(x)}' for key, x in description.items()) + "}\n"


if __name__ == "__main__":
    newer, older = map(Path, sys.argv[1:])
    for name, folder in {"driver": newer, "runtime13": newer, "runtime12": older}.items():
        (GENERATED / f"{name}.json").write_text(as_text(describe(folder, name.rstrip("123"))))
