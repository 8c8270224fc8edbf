"""What CUDA's headers declare, as `tools/cuda_headers.py` has written it down in `generated/`."""

from __future__ import annotations

import ctypes
import json
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

CUDA_APIS, BLAS_APIS = ("driver", "runtime12", "runtime13"), ("cublas12", "cublas13")
APIS = (*CUDA_APIS, *BLAS_APIS)
_SCALARS: dict[str, Any] = {
    **{f"i{bits}": getattr(ctypes, f"c_int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": getattr(ctypes, f"c_uint{bits}") for bits in (8, 16, 32, 64)},
    "f32": ctypes.c_float, "f64": ctypes.c_double, "char": ctypes.c_char,
    "ptr": ctypes.c_uint64, "address32": ctypes.c_uint32,
}  # fmt: skip


class Declaration(NamedTuple):
    api: Api
    symbol: str
    result: str
    parameters: list[str]

    @property
    def per_thread(self) -> bool:
        """Whether stream 0 is the calling thread's own."""
        return self.symbol.endswith(("_ptds", "_ptsz"))

    @property
    def name(self) -> str:
        return self.symbol[:-5] if self.per_thread else self.symbol


class Api:
    """The driver's interface, or that of one major version of the runtime."""

    def __init__(self, name: str) -> None:
        tables = self._tables(name)
        self.name, self.is_runtime = name, name != "driver"
        self.version: int = tables["version"]
        self.signatures: dict[str, list[str] | None] = tables["functions"]
        self.symbols = list(self.signatures)
        self.versions: dict[str, list[tuple[int, str]]] = tables["versions"]
        self.records: dict[str, list[Any]] = tables["records"]
        self.enums: dict[str, dict[str, int]] = tables["enums"]
        self._types = dict(_SCALARS)

    def _tables(self, name: str) -> Any:
        return json.loads((Path(__file__).parent / "generated" / f"{name}.json").read_bytes())

    @property
    def library(self) -> str:
        return f"libcudart.so.{self.version // 1000}" if self.is_runtime else "libcuda.so.1"

    @property
    def libraries(self) -> dict[str, list[str]]:
        """Each one's symbols."""
        return {self.library: self.symbols}

    @cached_property
    def constants(self) -> dict[str, int]:
        return {name: value for members in self.enums.values() for name, value in members.items()}

    def declaration(self, symbol: str) -> Declaration:
        result, *parameters = self.signatures[symbol] or ["i32"]
        return Declaration(self, symbol, result, parameters)

    def type(self, name: str) -> Any:
        """The ctypes class. A pointer is an integer, as it points into another process."""
        if name.endswith("*"):
            return ctypes.c_uint64
        if name not in self._types:
            element, _, count = name.removesuffix("]").rpartition("[")
            self._types[name] = self.type(element) * int(count) if element else self._record(name)
        return self._types[name]

    def _record(self, name: str) -> Any:
        kind, *declared = self.records[name]
        fields = [(x[0] or f"_{n}", self.type(x[1]), *x[2:]) for n, x in enumerate(declared)]
        anonymous = [f"_{n}" for n, field in enumerate(declared) if not field[0]]
        base = ctypes.Union if kind == "union" else ctypes.Structure
        return type(name, (base,), {"_anonymous_": anonymous, "_fields_": fields})


class BlasApi(Api):
    """One major version of cuBLAS and cuBLASLt. Like the runtime, it takes the primary context."""

    def _tables(self, name: str) -> Any:
        tables = super()._tables("cublas")
        self.parameter_names: dict[str, str] = {}
        functions: dict[str, list[str] | None] = dict.fromkeys(tables["names"]["others"].split())
        for parameters, family in tables["families"].items():
            self.parameter_names |= dict.fromkeys(family, parameters)
            functions |= {symbol: types.split() for symbol, types in family.items()}
        version = tables["releases"][name[-2:]]
        return tables | {"version": version, "functions": functions, "versions": {}}

    @property
    def libraries(self) -> dict[str, list[str]]:
        return {
            f"lib{name}.so.{self.name[-2:]}": [
                each for each in self.symbols if each.startswith("cublasLt") == (name == "cublasLt")
            ]
            for name in ("cublas", "cublasLt")
        }


@cache
def api(name: str) -> Api:
    return BlasApi(name) if name in BLAS_APIS else Api(name)


def is_declared(symbol: str) -> bool:
    return any(symbol in api(name).signatures for name in CUDA_APIS)


@cache
def names(enum: str, prefix: str) -> dict[int, str]:
    """The members of one of the driver's enums by value, less their common start."""
    members = reversed(api("driver").enums[enum].items())
    return {value: name.removeprefix(prefix) for name, value in members}
