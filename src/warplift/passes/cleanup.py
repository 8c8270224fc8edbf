"""Removes what has no effect: unused values, arguments and results, and needless blocks."""

from __future__ import annotations

from collections import defaultdict

from warplift.ir import cfg, ops
from warplift.ir.core import Block, Function, Module, Value
from warplift.ir.identities import complement_of
from warplift.passes.rewrite import forward_if_trivial


def clean_up(module: Module) -> None:
    for function in module.functions:
        _simplify_flow(function)
    if len(module.functions) > 1:
        _bypass_unchanged_results(module)
    _remove_unused(module)


def _simplify_flow(function: Function) -> None:
    for block in function.blocks:
        _fold_branch(block)
    cfg.sort_blocks(function)
    replaced = False
    while _remove_trivial_phis(function):
        replaced = True
    if replaced:
        function.resolve_operands()
    gone = set()
    for block in function.blocks:
        if block in gone:
            continue
        while block.terminator.op is ops.JUMP and len((successor := block.succs[0]).preds) == 1:
            gone.add(successor)
            for value in successor.body:
                value.block = block
            block.body[-1:] = successor.body
            cfg.move_successors(successor, block)
        if _skip_empty(block):
            gone.add(block)
    function.blocks = [block for block in function.blocks if block not in gone]


def _fold_branch(block: Block) -> None:
    end = block.terminator
    if end.op is not ops.BRANCH and end.op is not ops.SWITCH:
        return
    (selector,) = end.args
    if selector.op is ops.CONST or selector.op is ops.UNDEF:
        bits = selector.attr or 0
        taken = block.succs[1 - bits if end.op is ops.BRANCH else dict(end.attr).get(bits, 0)]
        for successor in block.succs:
            if successor is not taken:
                cfg.remove_predecessor(successor, block)
        end.op, end.args, end.attr, block.succs = ops.JUMP, (), None, [taken]
    elif end.op is ops.BRANCH and (inverse := complement_of(selector)):
        end.args = (inverse,)
        block.succs.reverse()


def _remove_trivial_phis(function: Function) -> bool:
    removed = False
    for block in function.blocks:
        if block.phis:
            kept = [phi for phi in block.phis if not forward_if_trivial(phi)]
            removed |= len(kept) < len(block.phis)
            block.phis = kept
    return removed


def _skip_empty(block: Block) -> bool:
    """Lead the only edge into a block that just jumps straight to where it jumps."""
    if len(block.body) > 1 or block.terminator.op is not ops.JUMP or len(block.preds) != 1:
        return False
    (source,), (target,) = block.preds, block.succs
    if source in target.preds:
        return False
    source.succs[source.succs.index(block)] = target
    target.preds[target.preds.index(block)] = source
    return True


def returns(function: Function) -> list[Value]:
    return [block.terminator for block in function.blocks if block.terminator.op is ops.RETURN]


def _bypass_unchanged_results(module: Module) -> None:
    """A result that is always one of the arguments is already at hand in the caller."""
    echoes: dict[tuple[Function, int], int] = {}
    for function in module.functions[1:]:
        position = {argument: index for index, argument in enumerate(function.arguments)}
        for index, values in enumerate(zip(*(end.args for end in returns(function)))):
            if values[0] in position and len(set(values)) == 1:
                echoes[function, index] = position[values[0]]
    for function in module.functions if echoes else ():
        for value in function.values():
            if value.op is ops.RESULT and (key := (value.args[0].attr, value.attr)) in echoes:
                value.forward = value.args[0].args[echoes[key]]
        function.resolve_operands()


def _remove_unused(module: Module) -> None:
    """Mark from the effects. An argument is live if its callee uses it; a result, if a caller."""
    live: set[Value] = set()
    work: list[Value] = []
    calls: dict[Function, list[Value]] = defaultdict(list)
    owners: dict[Value, tuple[Function, int]] = {}
    used_results: dict[Function, set[int]] = defaultdict(set)
    reached = [module.kernel]
    for function in reached:
        owners.update({arg: (function, index) for index, arg in enumerate(function.arguments)})
        for block in function.blocks:
            for value in block.body:
                if value.op.removable:
                    continue
                live.add(value)
                if value.op is ops.CALL:
                    if value.attr not in calls:
                        reached.append(value.attr)
                    calls[value.attr].append(value)
                elif value.op is not ops.RETURN:
                    work += value.args
    while work:
        value = work.pop()
        if value in live:
            continue
        live.add(value)
        if value.op is ops.RESULT:
            callee = value.args[0].attr
            if value.attr not in used_results[callee]:
                used_results[callee].add(value.attr)
                work += [end.args[value.attr] for end in returns(callee)]
        elif value.op is ops.ARGUMENT:
            owner, index = owners[value]
            work += [call.args[index] for call in calls.get(owner, ())]
        else:
            work += value.args

    module.functions = reached
    for function in reached:
        for block in function.blocks:
            block.body = [value for value in block.body if value in live]
            if block.phis:
                block.phis = [phi for phi in block.phis if phi in live]
    if calls:
        _trim_signatures(module, calls, live, used_results)


def _trim_signatures(
    module: Module,
    calls: dict[Function, list[Value]],
    live: set[Value],
    used_results: dict[Function, set[int]],
) -> None:
    kept_results = {function: sorted(used_results[function]) for function in calls}
    for function, sites in calls.items():
        kept = [index for index, argument in enumerate(function.arguments) if argument in live]
        function.arguments = [function.arguments[index] for index in kept]
        for call in sites:
            call.args = [call.args[index] for index in kept]
        function.results = [function.results[index] for index in kept_results[function]]
        for end in returns(function):
            end.args = [end.args[index] for index in kept_results[function]]
    for function in module.functions:
        for block in function.blocks:
            for value in block.body:
                if value.op is ops.RESULT:
                    value.attr = kept_results[value.args[0].attr].index(value.attr)
