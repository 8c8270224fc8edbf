"""Finds the handler of one of cuBLAS's functions, and turns its errors into statuses."""

from __future__ import annotations

import re
from collections.abc import Callable
from struct import Struct

from warplift.shim.blas import (  # noqa: F401  (they fill the tables)
    descriptors,
    factorisations,
    helpers,
    level1,
    level2,
    level3,
    matmul,
)
from warplift.shim.blas.call import FUNCTIONS, ROUTINES, Call, Function, Handler, Session
from warplift.shim.caller import Caller
from warplift.shim.headers import BlasApi, Declaration
from warplift.shim.native.protocol import REQUEST
from warplift.shim.status import CudaError, NotSupported

_TYPES = "[SDCZH]|HS[HS]|TS[TS]|Sc|Dz|Cs|Zd|I[sdcz]?"
_ROUTINE = re.compile(f"(?:{_TYPES})?((?i:{'|'.join(ROUTINES)}))(?:(?:Strided)?Batched)?(?:Ex)?")
_SYNONYMS = {"batchsize": "batchcount", "lighthandle": "handle", "lda_inv": "ldainv"}
_SYNONYMS |= {f"{name}array": name for name in ("a", "b", "c", "x", "y", "tau")}
_WORDS = {"i32": "i4x", "u32": "I4x", "i64": "q"}  # any other is a whole word with no sign
_STATUSES = {  # by CUDA's errors; any other means that the work cannot be done
    "INVALID_VALUE": "INVALID_VALUE",
    "NOT_SUPPORTED": "NOT_SUPPORTED",
    "NOT_INITIALIZED": "NOT_INITIALIZED",
    "NO_DEVICE": "NOT_INITIALIZED",
    "OUT_OF_MEMORY": "ALLOC_FAILED",
}


def find(declared: Declaration) -> tuple[str, Handler] | None:
    """Its handler, and the name that that has. The legacy interface's names are like the others."""
    name = declared.symbol.removeprefix("cublas").removesuffix("_64").removesuffix("_v2")
    if declared.api.signatures[declared.symbol] is None:
        return None
    if name in FUNCTIONS:
        return name, FUNCTIONS[name]
    found = _ROUTINE.fullmatch(name)
    return found and (found[1].lower(), ROUTINES[found[1].lower()])


def handler_for(declared: Declaration) -> Callable[[Caller], int]:
    assert isinstance(declared.api, BlasApi)
    routine, handler = find(declared) or ("", _refuse)
    given = declared.api.parameter_names.get(declared.symbol, "").split()
    types = {_SYNONYMS.get(name, name): type for name, type in zip(given, declared.parameters)}
    function = Function(declared.symbol, routine, types)
    words = Struct("<32x" + "".join(_WORDS.get(type, "Q") for type in types.values()))
    has_session = routine and types.get("handle") == "ptr" and routine != "GetVersion"

    def answer(c: Caller) -> int:
        call = Call(c, function, dict(zip(types, words.unpack_from(REQUEST.pack(*c.request)))))
        if c.driver.tracer:
            c.driver.journal.say("cuBLAS runs no kernels here, so its work is not in the trace")
        try:
            if has_session:
                call.session = Session.at(c, call.handle)
            return handler(call) or 0
        except CudaError as error:
            if error.why and c.driver.journal.say(error.why) and isinstance(error, NotSupported):
                c.driver.journal.unsupported(error.what)
            status = _STATUSES.get(error.name, "EXECUTION_FAILED")
            return declared.api.constants[f"CUBLAS_STATUS_{status}"]

    return answer


def _refuse(call: Call) -> None:
    raise NotSupported(call.function.symbol)
