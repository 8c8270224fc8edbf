"""Finds the 64-bit loads, stores and parameters that are really two separate words."""

from __future__ import annotations

from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import Function, Module, Value
from warplift.ir.identities import IDENTITIES, Rules
from warplift.ir.types import I32, I64, vector
from warplift.passes.rewrite import rewrite

_PAIR = vector(I32, 2)


def split_words(module: Module) -> None:
    for function in module.functions:
        _split(function, function is module.kernel)


def _source(value: Value) -> Value:
    return value.args[0] if value.op is ops.EXTRACT else value


def _split(function: Function, is_kernel: bool) -> None:
    words: dict[Value, list[Value]] = {}
    whole, floats, has_packs = set(), [], False
    for value in function.values():
        op = value.op
        has_packs |= op is ops.PACK
        if op is ops.BITCAST and value.args[0].type is I32:
            floats.append(value.args[0])
        elif (op is ops.TRUNC or op is ops.HIGH) and value.args[0].type is I64:
            words.setdefault(_source(value.args[0]), []).append(value)
        elif op is not ops.STORE and op is not ops.VECTOR:
            whole.update([_source(arg) for arg in value.args if arg.type is I64])
    separate = {
        source
        for source, parts in words.items()
        if source not in whole
        and (source.op is ops.READ or (source.op is ops.LOAD and len(parts) > 1))
    }
    # The words of a 64-bit integer parameter are often used apart too, but not as floats.
    arguments = [a for a in function.arguments if is_kernel and a in words and a not in whole]
    floating = _moved_into(floats) if arguments else set()
    arguments = [argument for argument in arguments if not floating.isdisjoint(words[argument])]
    if not (separate or arguments or has_packs):
        return

    b = Builder(function.blocks[0])
    body, b.block.body = b.block.body, []
    for argument in arguments:
        pair = Value(ops.ARGUMENT, _PAIR, (), argument.attr)
        function.arguments[function.arguments.index(argument)] = pair
        argument.forward = b.pack(*b.elements(pair))
    b.block.body += body

    def split_source(b: Builder, value: Value) -> Value | None:
        if value not in separate:
            return None
        if value.op is ops.READ:
            return b.pack(*(b.emit(ops.READ, I32, b.offset(value.args[0], n)) for n in (0, 4)))
        loaded = b.elements(
            b.emit(ops.LOAD, vector(I32, value.type.size // 4), *value.args, attr=value.attr)
        )
        pairs = [b.pack(*loaded[n : n + 2]) for n in range(0, len(loaded), 2)]
        return b.vector(pairs) if len(pairs) > 1 else pairs[0]

    rules = Rules(
        {ops.LOAD: (split_source,), ops.READ: (split_source,), ops.STORE: (_split_store,)}
    )
    rewrite(function, IDENTITIES.then(rules))


def _moved_into(values: list[Value]) -> set[Value]:
    found = set(values)
    for value in values:
        if value.op is ops.PHI or value.op is ops.SELECT:
            values += [arg for arg in value.args if arg not in found]
            found.update(value.args)
    return found


def _split_store(b: Builder, store: Value) -> Value | None:
    address, data, guard = store.args
    pairs = data.args if data.op is ops.VECTOR else [data]
    if pairs[0].type is I64 and any(pair.op is ops.PACK for pair in pairs):
        store.args = (address, b.vector([w for p in pairs for w in (b.low(p), b.high(p))]), guard)
    return None
