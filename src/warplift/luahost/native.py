"""Loads the native*.ll files into a Lua interpreter, as a module in C would be loaded.

A call from Lua to Python takes as long as hundreds of Lua's own stores, and one to C about two.
"""

import ctypes
import re
from functools import cache
from pathlib import Path
from typing import Any

from lupa import lua54

from warplift.cache import remember
from warplift.errors import UnsupportedError
from warplift.frontends.lua.interpreter import Interpreter
from warplift.targets.backend import binding

KINDS = ("i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "f32", "f64", "boolean")
MOST_RECORD_BYTES = 256
_FILES = "native.ll", "native_tables.ll"
_IMPORTED = re.compile(r"^declare .*@(\w+)", re.M)
_EXPORTED = re.compile(r"^define i32 @warplift_(\w+)", re.M)
_UNUSUAL_BUILD = "`warplift lua` cannot work with this build of lupa; install the one from PyPI"
_CHECK_OF_LAYOUTS = b"""
local native, I64, F64 = ..., 3, 10
local buffer, at = native.buffer(64)
native.read({ 7, 0.5, false, true }, 4, at + 32, at)
local made = native.list(4, at + 32, at)
return made[1] == 7 and made[2] == 0.5 and made[3] == false and made[4] == true
  and native.store(at, F64, 3) and native.load(at, F64) == 3 and not native.store(at, I64, 0.5)
  and native.has_more({ 1, key = 2 }, 1) and not native.has_more({ 1, 2 }, 2)
  and native.next_unlike({ { x = 1 }, { x = 2 }, { y = 3 } }, 1, 3) == 3
"""


def native_functions(interpreter: Interpreter) -> Any:
    """Gives a Lua table of the functions. The interpreter must not be running."""
    library, addresses, lua = _library(), _loaded(), interpreter.lua
    main_thread = lua.eval(b"string.format('%p', coroutine.running())")
    state, variables, functions = ctypes.c_void_p(int(main_thread, 16)), lua.globals(), lua.table()
    for name, address in addresses.items():
        library.lua_pushcclosure(state, ctypes.c_void_p(address), 0)
        library.lua_setglobal(state, b"native")
        functions[name.encode()], variables[b"native"] = variables[b"native"], None
    if lua.lua_version != (5, 4) or not lua.execute(_CHECK_OF_LAYOUTS, functions):
        raise UnsupportedError(_UNUSUAL_BUILD)
    return functions


@cache
def _library() -> Any:
    library = ctypes.PyDLL(lua54.__file__)
    if not hasattr(library, "lua_pushcclosure"):
        raise UnsupportedError(_UNUSUAL_BUILD)
    return library


@cache
def _loaded() -> dict[str, int]:
    """Gives the functions' addresses."""
    llvm = binding()
    text = "".join(Path(__file__).with_name(name).read_text() for name in _FILES)
    key = "lua functions", llvm.get_process_triple(), llvm.llvm_version_info, text
    code = remember(key, lambda: _compiled(text), ("luahost/native.py",))
    for name in _IMPORTED.findall(text):
        llvm.add_symbol(name, ctypes.cast(getattr(_library(), name), ctypes.c_void_p).value)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(), use_lmm=True)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    found = {x: engine.get_function_address(f"warplift_{x}") for x in _EXPORTED.findall(text)}
    engine.detach()  # it is never freed, as Lua's finalizers may use arrays while Python exits
    return found


def _machine() -> Any:
    """For any CPU, as the device may be another, and for calls to a library at any distance."""
    target = binding().Target.from_triple(binding().get_process_triple())
    return target.create_target_machine(reloc="static", codemodel="large", jit=True)


def _compiled(text: str) -> bytes:
    llvm, machine = binding(), _machine()
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    builder.getModulePassManager().run(module, builder)
    return bytes(machine.emit_object(module))
